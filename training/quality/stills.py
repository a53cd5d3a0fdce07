"""The public stills, what is outlined in them, and their one split by patient."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from USQualityGuidanceLib.core.planes import HEAD_PLANES, OTHER
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.picture.region import fit_ellipse
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.subjects import MANIFEST

PLANES = (*HEAD_PLANES, "abdomen")
"""Those that a model's mean AUC is taken over."""
HEAD = "head"
"""The plane of a head that has no finer label."""
SKULL, CAVUM, VENTRICLE = 1, 2, 3
THORAX, HEART = 1, 2
"""The values of a head's mask, and of a thorax's."""

_PARTS = {0: "test", 3: "validation", 5: "test", 10: "test", 12: "validation"}
"""By a patient's place in each 15. The others are for training."""


@dataclass(frozen=True)
class Still:
    path: Path
    subject: str
    plane: str
    part: str
    """train, validation or test."""
    mask_path: Path | None = None
    given_skull: Roi | None = None
    country: str = ""
    """Of the stills of `africa`."""
    model_labelled: Mapping[str, Roi] = field(default_factory=dict, compare=False)
    """Ellipses around parts that the data sets do not outline, from `outlines.csv`."""

    @cached_property
    def pixels(self) -> GreyImage:
        return _read_grey(self.path)

    @cached_property
    def mask(self) -> GreyImage | None:
        return None if self.mask_path is None else _read_grey(self.mask_path)

    @cached_property
    def skull(self) -> Roi | None:
        """As its data set gives it."""
        if self.mask is None or self.plane not in HEAD_PLANES or not (self.mask == SKULL).any():
            return self.given_skull
        return _ellipse_of(self.mask > 0)

    @cached_property
    def outlines(self) -> dict[str, Roi]:
        """An ellipse for each part that is outlined, by the data set or else model-labelled."""
        given = {"skull": self.skull}
        if self.mask is not None and self.plane == "thorax":
            given |= {"trunk": _ellipse_of(self.mask >= THORAX), "heart": _ellipse_of(self.mask == HEART)}
        elif self.mask is not None:
            given |= {"cavum": _ellipse_of(self.mask == CAVUM), "ventricle": _ellipse_of(self.mask == VENTRICLE)}
        return {**self.model_labelled, **{part: roi for part, roi in given.items() if roi is not None}}


def fetal_planes(data: Path) -> list[Still]:
    """FETAL_PLANES_DB. Of every 15 patients, 2 are for validation and 3 for test, stratified by their rarest plane."""
    folder = data / "fetal_planes"
    rows = _read_rows(folder / "index.csv")
    parts: dict[str, str] = {}
    rng = np.random.default_rng(1)
    for plane in ("transcerebellar", OTHER, "transthalamic", "femur", "abdomen", "thorax", "transventricular"):
        subjects = sorted({row["subject"] for row in rows if row["plane"] == plane} - parts.keys())
        parts |= {str(subject): _part(place) for place, subject in enumerate(rng.permutation(subjects))}
    return [
        Still(
            folder / row["path"],
            row["subject"],
            row["plane"],
            parts[row["subject"]],
            folder / row["mask"] if row["mask"] else None,
            model_labelled=_model_labelled().get(f"fetal_planes/{row['path']}", {}),
        )
        for row in rows
    ]


def hc18(data: Path) -> list[Still]:
    """HC18: heads with their skulls and no plane label, all for training."""
    folder = data / "hc18"
    stills = []
    for row in _read_rows(folder / "index.csv"):
        x, y, width, height, angle = (float(row[k]) for k in ("centre_x", "centre_y", "width", "height", "angle_deg"))
        skull = fit_ellipse(Roi(x, y, width / 2, height / 2, angle).outline(32))
        stills.append(Still(folder / row["path"], f"hc18-{row['exam']}", HEAD, "train", given_skull=skull))
    return stills


def africa(data: Path) -> list[Still]:
    """Algeria and Malawi, all for training. To measure on one, leave the whole country out."""
    return [
        Still(
            data / "africa" / row["path"],
            row["subject"],
            row["plane"],
            "train",
            country=row["country"],
            model_labelled=_model_labelled().get(f"africa/{row['path']}", {}),
        )
        for row in _read_rows(data / "africa" / "index.csv")
    ]


def four_chamber(data: Path) -> list[Still]:
    """FOCUS, which is drawn from FETAL_PLANES_DB. A still follows its patient, and trains where that is unknown."""
    folder = data / "four_chamber"
    parts = {still.subject: still.part for still in fetal_planes(data)}
    return [
        Still(
            folder / row["path"],
            row["subject"] or f"focus-{Path(row['path']).stem}",
            "thorax",
            parts.get(row["subject"], "train"),
            folder / row["mask"],
        )
        for row in _read_rows(folder / "index.csv")
    ]


def profiles(data: Path) -> list[Still]:
    """First-trimester sagittal views. They have no patient numbers, so neighbouring files stay together, in fives."""
    paths = sorted((data / "profiles").glob("*.jpg"))
    return [Still(path, f"profile-{number // 5}", OTHER, _part(number // 5)) for number, path in enumerate(paths)]


def all_stills(data: Path) -> list[Still]:
    return [still for source in (fetal_planes, hc18, africa, four_chamber, profiles) for still in source(data)]


def good_examples(stills: Sequence[Still]) -> list[GoodExample]:
    return [GoodExample(open_recording(still.path), still.subject, subject_basis=MANIFEST) for still in stills]


def _part(place: int) -> str:
    return _PARTS.get(place % 15, "train")


@cache
def _model_labelled() -> dict[str, dict[str, Roi]]:
    """Skulls are as an earlier finder drew them. A vision model placed the other parts, on contact sheets."""
    outlines: dict[str, dict[str, Roi]] = defaultdict(dict)
    for row in _read_rows(Path(__file__).with_name("outlines.csv")):
        x, y, half_width, half_height, angle_deg = (
            float(row[key]) for key in ("centre_x", "centre_y", "half_width", "half_height", "angle_deg")
        )
        outlines[row["path"]][row["part"]] = Roi(x, y, half_width, half_height, angle_deg)
    return dict(outlines)


def _ellipse_of(inside: np.ndarray) -> Roi | None:
    contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(contours, key=len, default=np.empty((0, 1, 2), np.int32))
    return fit_ellipse(outline[:, 0].astype(float)) if len(outline) >= 5 else None


def _read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def _read_grey(path: Path) -> GreyImage:
    return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)
