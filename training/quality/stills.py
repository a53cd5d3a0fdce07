"""The public stills, and their split by patient."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.picture.region import fit_ellipse
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.subjects import MANIFEST

HEAD_PLANES = ("transventricular", "transthalamic", "transcerebellar")
PLANES = (*HEAD_PLANES, "abdomen")
SKULL, CAVUM, VENTRICLE = 1, 2, 3
"""The values of a mask."""


@dataclass(frozen=True)
class Still:
    path: Path
    subject: str
    plane: str
    part: str
    """train, validation or test."""
    mask_path: Path | None = None
    given_skull: Roi | None = None

    @cached_property
    def pixels(self) -> GreyImage:
        return _read_grey(self.path)

    @cached_property
    def mask(self) -> GreyImage | None:
        return None if self.mask_path is None else _read_grey(self.mask_path)

    @cached_property
    def skull(self) -> Roi | None:
        if self.mask is None or not (self.mask == SKULL).any():
            return self.given_skull
        contours, _ = cv2.findContours((self.mask > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        return fit_ellipse(max(contours, key=len)[:, 0])


def fetal_planes(data: Path) -> list[Still]:
    """FETAL_PLANES_DB. Of every 15 patients, 2 are for validation and 2 for test, stratified by their rarest plane."""
    folder = data / "fetal_planes"
    rows = _read_index(folder)
    parts: dict[str, str] = {}
    rng = np.random.default_rng(0)
    for plane in ("transcerebellar", "transthalamic", "transventricular", "abdomen", "femur", "thorax"):
        subjects = sorted({row["subject"] for row in rows if row["plane"] == plane} - parts.keys())
        for place, subject in enumerate(rng.permutation(subjects)):
            parts[str(subject)] = {0: "validation", 1: "test", 7: "validation", 8: "test"}.get(place % 15, "train")
    return [
        Still(
            folder / row["path"],
            row["subject"],
            row["plane"],
            parts[row["subject"]],
            folder / row["mask"] if row["mask"] else None,
        )
        for row in rows
    ]


def hc18(data: Path) -> list[Still]:
    """HC18: heads with their skulls and no plane label, all for training."""
    folder = data / "hc18"
    stills = []
    for row in _read_index(folder):
        x, y, width, height, angle = (float(row[k]) for k in ("centre_x", "centre_y", "width", "height", "angle_deg"))
        skull = fit_ellipse(Roi(x, y, width / 2, height / 2, angle).outline(32))
        stills.append(Still(folder / row["path"], f"hc18-{row['exam']}", "head", "train", given_skull=skull))
    return stills


def _read_index(folder: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((folder / "index.csv").read_text(encoding="utf-8").splitlines()))


def _read_grey(path: Path) -> GreyImage:
    return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)


def good_examples(stills: Sequence[Still]) -> list[GoodExample]:
    return [GoodExample(open_recording(still.path), still.subject, subject_basis=MANIFEST) for still in stills]
