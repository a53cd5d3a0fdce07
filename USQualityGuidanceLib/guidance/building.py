"""Makes a landmark set from images of known pose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix, Progress, no_progress
from USQualityGuidanceLib.guidance.descriptor import (
    HEAD,
    MIRRORED_HEAD,
    PHANTOM,
    Descriptions,
    GuidanceModel,
    Reads,
    head_description,
    shrink,
)
from USQualityGuidanceLib.guidance.head.reader import Reading, move_to
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet, Views
from USQualityGuidanceLib.guidance.metric import Metric
from USQualityGuidanceLib.guidance.planes import MIRROR, half_size_mm, plane_of, spread_evenly

MAX_LANDMARKS = 50_000
DEFAULT_MAX_LANDMARKS = 12_000
_GAP = 0.01
"""By default, a frame becomes a landmark unless its corners are within this share of its width of another's."""
_VIEWS_WANTED = 4000
_MOST_COPIES = 10
_LEAST_SHARE_OF_HEADS = 0.8
_SIZE, _ATLAS_SIZE = 160, 96
"""Numbers kept of each descriptor. With an atlas to go by, fewer are as good."""


def check_count(count: int | None) -> None:
    if count is not None and not 1 <= count <= MAX_LANDMARKS:
        raise UsageError(f"the count of landmarks must be from 1 to {MAX_LANDMARKS}, not {count}")


def choose_landmarks(planes: Numbers, count: int | None = None) -> list[int]:
    """The frames to keep: `count` of them, or as many as still add to the accuracy."""
    if count is not None:
        check_count(count)
        return spread_evenly(planes, count)
    return spread_evenly(planes, DEFAULT_MAX_LANDMARKS, _GAP * 2 * float(np.median(half_size_mm(planes)[:, 0])))


def moved_in_plane(
    small: GreyImage, half_size: Numbers, rng: np.random.Generator, reach: float = 1.0
) -> tuple[GreyImage, Floats]:
    """The image after a small random slide, press and rock, and the `Views.moves` entry of that."""
    turn = Rotation.from_euler("z", reach * rng.normal(0, 5), degrees=True).as_matrix()[:2, :2]
    move = np.eye(3, dtype=np.float32)
    move[0, 1:] = reach * rng.normal(0, (0.14, 0.07))
    move[1:, 1:] = turn * half_size[:, None] / half_size
    size = np.array(small.shape[::-1])
    block = move[1:, 1:].T * size[:, None] / size
    centre = (size - 1) / 2
    warp = np.column_stack([block, centre + move[0, 1:] * size / 2 - block @ centre])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(small, warp, small.shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT), move


def _jpeg(pixels: GreyImage, longest_side: int) -> bytes:
    scale = min(1.0, longest_side / max(pixels.shape))
    small = shrink(pixels, [max(1, round(side * scale)) for side in pixels.shape])
    options = [cv2.IMWRITE_JPEG_QUALITY, 60, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", small, options)[1].tobytes()


@dataclass(frozen=True, eq=False)
class Sighting:
    """One view of a landmark."""

    landmark: int
    move: Numbers | Floats
    """Times the landmark's plane, it gives the view's."""
    description: Descriptions
    is_copy: bool = False
    flipped: bool = False


@dataclass(frozen=True, eq=False)
class Build:
    landmarks: LandmarkSet
    sightings: Sequence[Sighting]
    """One for each of its views."""


def choose_reading(model: GuidanceModel, samples: Sequence[GreyImage]) -> Reads:
    """The best way that the model has for images like these."""
    if model.can_read == {Reads.PICTURE}:
        return Reads.PICTURE
    shares = model.describe([model.shrunk(pixels) for pixels in samples]).kinds.mean(axis=0)
    if shares[PHANTOM] > 0.5:
        return Reads.PICTURE
    if Reads.HEAD in model.can_read:
        if np.mean([model.head_reader(pixels).head > 0.5 for pixels in samples]) >= _LEAST_SHARE_OF_HEADS:
            return Reads.HEAD
    elif shares[HEAD] + shares[MIRRORED_HEAD] > 0.5:
        return Reads.PICTURE
    return Reads.TISSUE if Reads.TISSUE in model.can_read else Reads.PICTURE


class _HeadSighter:
    def __init__(self, model: GuidanceModel) -> None:
        self._reader = model.head_reader
        self._last: tuple[Numbers, Reading] | None = None

    def __call__(self, landmark: int, pixels: GreyImage, plane: Numbers) -> list[Sighting]:
        near = self._last is not None and np.linalg.norm(plane - self._last[0]) < 0.3 * half_size_mm(plane)[0]
        reading = self._reader(pixels, self._last[1] if near and self._last else None)
        self._last = plane, reading
        return [Sighting(landmark, move_to(reading.view, pixels.shape), head_description(reading))]


class _LookSighter:
    """Each image is also described in `copies` moves within its own plane, whose poses are exact."""

    def __init__(self, model: GuidanceModel, reads: Reads, copies: int) -> None:
        self._model, self._reads, self._copies = model, reads, copies
        self._rng = np.random.default_rng(0)

    def __call__(self, landmark: int, pixels: GreyImage, plane: Numbers) -> list[Sighting]:
        small = self._model.shrunk(pixels, self._reads)
        copies = [moved_in_plane(small, half_size_mm(plane), self._rng) for _ in range(self._copies)]
        views = [(small, np.eye(3, dtype=np.float32)), *copies]
        found, sightings = self._model.describe([image for image, _ in views], self._reads), []
        for number, (image, move) in enumerate(views):
            sightings.append(Sighting(landmark, move, found[number], number > 0))
            # The atlas has the face on the left. A flipped image is as true a view as the image itself.
            if found.kinds[number, MIRRORED_HEAD] > 0.5:
                again = self._model.describe([image[:, ::-1]])
                sightings.append(Sighting(landmark, MIRROR @ move, again, number > 0, flipped=True))
        return sightings


def _kinds(sightings: Iterable[Sighting]) -> Floats:
    return np.concatenate([each.description.kinds for each in sightings]).mean(axis=0)


def _facing_left(sightings: list[Sighting]) -> tuple[list[Sighting], bool]:
    """The views to keep, and whether most images show a head that faces right."""
    unflipped = [each for each in sightings if not each.flipped]
    shares = _kinds(unflipped)
    of_heads = shares[HEAD] + shares[MIRRORED_HEAD] > 0.5
    # Where nearly all face left, the few that seem not to are the network's mistakes.
    if not of_heads or shares[MIRRORED_HEAD] <= 0.15:
        return unflipped, False
    kept = [each for each in sightings if each.description.kinds[0, MIRRORED_HEAD] <= 0.5]
    return kept or unflipped, bool(shares[MIRRORED_HEAD] > shares[HEAD])


def views_of(sightings: Sequence[Sighting], planes: Numbers, reads: Reads) -> tuple[Views, Metric]:
    """`planes` are the landmarks'."""
    shares = _kinds(sightings)
    of_heads = reads is Reads.HEAD or shares[HEAD] + shares[MIRRORED_HEAD] > 0.5
    ids, moves = np.array([each.landmark for each in sightings]), np.array([each.move for each in sightings])
    vectors = np.concatenate([each.description.vectors for each in sightings])
    in_atlas = np.array([each.description.atlas_planes[0, HEAD if of_heads else PHANTOM] for each in sightings])
    size = _ATLAS_SIZE if of_heads or shares[PHANTOM] > 0.5 else _SIZE
    metric = Metric.fit(vectors, moves @ planes[ids], size, tolerant=reads is Reads.TISSUE)
    return Views(ids.astype(np.int32), moves.astype(np.float32), metric.apply(vectors)[0], in_atlas), metric


def build_set(
    model: GuidanceModel,
    images: Iterable[tuple[GreyImage, Matrix]],
    count: int,
    reads: Reads,
    *,
    thumbnail_px: int = 160,
    copies: int | None = None,
    progress: Progress = no_progress,
) -> Build:
    """A landmark of each of `count` images with their `image_to_model`. `thumbnail_px=0` keeps no pictures.

    By default each image has the more `copies` the fewer the landmarks are. A head needs none, being cut out level.
    """
    if copies is None:  # The paper's networks are too slow for them.
        copies = min(_MOST_COPIES, _VIEWS_WANTED // count) if model.bundle.metadata["method"] == "compact" else 0
    sight = _HeadSighter(model) if reads is Reads.HEAD else _LookSighter(model, reads, copies)
    poses, shapes, jpegs, sightings = [], [], [], []
    for landmark, (pixels, pose) in enumerate(images):
        progress(landmark / count, "describing landmarks")
        poses.append(pose)
        shapes.append(pixels.shape)
        if thumbnail_px:
            jpegs.append(_jpeg(pixels, thumbnail_px))
        sightings += sight(landmark, pixels, plane_of(pose, pixels.shape))
    head_errors_mm = [each.description.atlas_errors_mm[0, HEAD] for each in sightings if not each.flipped]
    sightings, mirrored = _facing_left(sightings)
    image_to_model, sizes = np.array(poses), np.array(shapes, np.int64)
    views, metric = views_of(sightings, plane_of(image_to_model, sizes), reads)
    landmarks = LandmarkSet(
        name="landmarks",
        image_to_model=image_to_model,
        shapes=sizes,
        views=views,
        metric=metric,
        kinds=tuple(_kinds(sightings).tolist()),
        mirrored=mirrored,
        model=model.bundle.name if model.shipped else str(model.bundle.folder),
        stamp=model.stamp_for(reads),
        jpegs=tuple(jpegs),
        head_error_mm=round(float(np.quantile(head_errors_mm, 0.95)), 1),
        reads=reads,
    )
    return Build(landmarks, sightings)
