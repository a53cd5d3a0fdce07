"""Images with the region that a finder is to learn: from masks, from a table of ellipses, or from another finder."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import AnyPath, GreyImage, Points, Progress
from USQualityGuidanceLib.io.manifest import ManifestRow, is_manifest, read_manifest
from USQualityGuidanceLib.io.readers import find_recordings, open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.reader import read_pictures
from USQualityGuidanceLib.picture.region import FINDER_SIZE, shrink
from USQualityGuidanceLib.pipeline.quality.good_examples import GoodExample
from USQualityGuidanceLib.pipeline.quality.subjects import assign_subjects

STORED_SIZE = (2 * FINDER_SIZE[0], 2 * FINDER_SIZE[1])
MOST_IMAGES = 20_000

_ELLIPSE = ("centrex", "centrey", "width", "height", "angledeg")
_MASK_ENDINGS = ("_mask", "-mask", ".mask")
_MASK_FOLDER = "masks"
_PROPOSED_PER_EXAMPLE = 4
# A finder's answer is taken only if it is this round and this large, so thin and small anatomy gets a margin.
_LONGEST = 1.7
_LEAST_AREA = 0.04


@dataclass(frozen=True, eq=False)
class Outline:
    pixels: GreyImage
    """At `STORED_SIZE`."""
    theta: Points | None
    """(2, 3): the unit circle to the region, where the frame spans -1 to 1. None if the anatomy is not there."""
    subject: str = ""


def outline_of(pixels: GreyImage, roi: Roi | None, subject: str = "") -> Outline:
    theta = None
    if roi is not None:
        least = max(roi.half_width, roi.half_height) / _LONGEST
        across, down = max(roi.half_width, least), max(roi.half_height, least)
        grown = max(math.sqrt(_LEAST_AREA * pixels.size / (math.pi * across * down)), 1)
        to_image = replace(roi, half_width=across * grown, half_height=down * grown).unit_to_image()
        theta = (to_image + np.array([0, 0, 0.5])) * 2 / np.array(pixels.shape[::-1])[:, None] - [0, 0, 1]
    return Outline(shrink(pixels, STORED_SIZE), theta, subject)


def mask_ellipse(mask: GreyImage) -> Roi | None:
    """The ellipse with the centre and spread of the convex hull of every label; None for an empty mask."""
    points = cv2.findNonZero((mask > mask.max() // 16).astype(np.uint8))
    if points is None:
        return None
    hull = cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(points), 1)
    moments = cv2.moments(hull, binaryImage=True)
    x, y, xx, xy, yy = (moments[name] / moments["m00"] for name in ("m10", "m01", "mu20", "mu11", "mu02"))
    short, long = 2 * np.sqrt(np.linalg.eigvalsh([[xx, xy], [xy, yy]]) + 1 / 12)
    return Roi(x, y, float(long), float(short), math.degrees(math.atan2(2 * xy, xx - yy) / 2))


def proposed_outlines(examples: Sequence[GoodExample], finder_path: Path) -> list[Outline]:
    finder, outlines = RoiFinder(finder_path), []
    for example in examples:
        count = min(example.stop or math.inf, example.recording.info.frames) - example.start
        step = max(math.ceil(count / _PROPOSED_PER_EXAMPLE), 1)
        for picture in read_pictures(islice(example.recording.frames(example.start, example.stop), 0, None, step)):
            if (roi := finder(picture.pixels)) is not None:
                outlines.append(outline_of(picture.pixels, roi))
    return outlines


def read_outlines(paths: Sequence[AnyPath], progress: Progress) -> tuple[list[Outline], int, list[str]]:
    """The outlines in folders and tables, the number of files that have none, and the files that could not be used."""
    rows = [row for path in map(Path, paths) for row in (_table_rows if is_manifest(path) else _folder_rows)(path)]
    labelled = [row for row in rows if any(row.other.get(column) for column in ("mask", *_ELLIPSE[:2]))]
    found: list[tuple[ManifestRow, str | None, list[Outline]]] = []
    problems, count = [], 0
    for number, row in enumerate(labelled):
        progress(number / len(labelled), "reading outlines")
        try:
            recording = open_recording(row.path)
            found.append((row, recording.subject, list(islice(_outlines(row, recording), MOST_IMAGES + 1))))
        except InputError as error:
            problems.append(str(error))
            continue
        if (count := count + len(found[-1][2])) > MOST_IMAGES:
            raise UsageError(f"there are more than {MOST_IMAGES:,} outlined images: a few hundred are enough")
    subjects = assign_subjects([f[0].path for f in found], [f[0].subject for f in found], [f[1] for f in found])
    outlines = [replace(one, subject=s.key) for (*_, group), s in zip(found, subjects, strict=True) for one in group]
    return outlines, len(rows) - len(labelled), problems


def _table_rows(table: Path) -> list[ManifestRow]:
    rows = read_manifest(table)
    for number, row in enumerate(rows):
        if mask := row.other.get("mask"):
            rows[number] = replace(row, other={"mask": str(table.parent / mask.replace("\\", "/"))})
    return rows


def _folder_rows(folder: Path) -> list[ManifestRow]:
    """The mask of `a/x.png` is `a/x_mask.png`, `a/masks/x.png` or `masks/x.png`, in any format and letter case."""
    images, masks = [], {}
    for path in find_recordings(folder):
        parent, stem = path.parent, _stem(path)
        if stem.endswith(_MASK_ENDINGS) or parent.name.lower() == _MASK_FOLDER:
            stem = stem[: -len(_MASK_ENDINGS[0])] if stem.endswith(_MASK_ENDINGS) else stem
            masks[parent.with_name(parent.name.lower()) if parent.name.lower() == _MASK_FOLDER else parent, stem] = path
        else:
            images.append(path)
    rows = []
    for path in images:
        places = (path.parent, path.parent / _MASK_FOLDER, path.parent.parent / _MASK_FOLDER)
        mask = next((masks[key] for place in places if (key := (place, _stem(path))) in masks), "")
        rows.append(ManifestRow(path, other={"mask": str(mask)}))
    return rows


def _stem(path: Path) -> str:
    return path.stem.lower().removesuffix(".seq").removesuffix(".seg")


def _outlines(row: ManifestRow, recording: Recording) -> Iterator[Outline]:
    info, pictures = recording.info, read_pictures(recording.frames(row.start, row.stop))
    if not info.frames:
        raise InputError(row.path, "holds no images")
    if not row.other.get("mask"):
        try:
            x, y, width, height, angle = (float((row.other.get(key) or "0").replace(",", ".")) for key in _ELLIPSE)
        except ValueError:
            x = y = width = height = angle = math.nan
        if not (
            0 <= x <= info.width
            and 0 <= y <= info.height
            and min(width, height) > 1
            and math.isfinite(width + height + angle)
        ):
            raise InputError(
                row.path, "its ellipse needs centre_x and centre_y in the image, width and height, in pixels"
            )
        for picture in pictures:
            yield outline_of(picture.pixels, picture.layout.roi_in_picture(Roi(x, y, width / 2, height / 2, angle)))
        return
    masks = open_recording(row.other["mask"])
    shapes = [f"{one.frames} frames of {one.width}x{one.height}" for one in (masks.info, info)]
    if shapes[0] != shapes[1]:
        raise InputError(masks.info.source, f"has {shapes[0]}, and its image has {shapes[1]}")
    for picture, mask in zip(pictures, masks.frames(row.start, row.stop), strict=False):
        # An empty mask of a still says that the anatomy is absent. In a sequence, nobody outlined that frame.
        if (roi := mask_ellipse(mask.pixels)) is not None or info.frames == 1:
            yield outline_of(picture.pixels, roi and picture.layout.roi_in_picture(roi))
