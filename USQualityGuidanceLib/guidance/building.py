"""Makes a landmark set from images of known pose."""

from collections.abc import Iterable, Iterator
from itertools import islice

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix, Progress, no_progress
from USQualityGuidanceLib.guidance.descriptor import HEAD, MIRRORED_HEAD, PHANTOM, GuidanceModel, shrink
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet, Views
from USQualityGuidanceLib.guidance.metric import Metric
from USQualityGuidanceLib.guidance.planes import MIRROR, half_size_mm, plane_of, spread_evenly
from USQualityGuidanceLib.guidance.window import WHOLE, Window

MAX_LANDMARKS = 50_000
DEFAULT_MAX_LANDMARKS = 12_000
_GAP = 0.01
"""By default, a frame becomes a landmark unless its corners are within this share of its width of another's."""
_VIEWS_WANTED = 10_000
_MOST_COPIES = 10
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


def build_set(
    model: GuidanceModel,
    images: Iterable[tuple[GreyImage, Matrix]],
    count: int,
    *,
    thumbnail_px: int = 160,
    copies: int | None = None,
    window: Window = WHOLE,
    progress: Progress = no_progress,
) -> LandmarkSet:
    """A landmark of each of `count` images with their `image_to_model`. `thumbnail_px=0` keeps no pictures.

    Each is also described in `copies` moves within its own plane, whose poses are exact: by default, the more the
    fewer the landmarks.
    """
    if copies is None:  # The paper's networks are too slow for them.
        copies = min(_MOST_COPIES, _VIEWS_WANTED // count) if model.bundle.metadata["method"] == "compact" else 0
    poses: list[Matrix] = []
    shapes: list[tuple[int, ...]] = []
    jpegs: list[bytes] = []
    rng = np.random.default_rng(0)

    def each_view() -> Iterator[tuple[int, GreyImage, Numbers]]:
        for landmark, (pixels, pose) in enumerate(images):
            progress(landmark / count, "describing landmarks")
            poses.append(pose)
            shapes.append(pixels.shape)
            if thumbnail_px:
                jpegs.append(_jpeg(window.crop(pixels), thumbnail_px))
            small = shrink(window.crop(pixels), model.input_shape)
            yield landmark, small, window.move
            for _ in range(copies):
                copy, move = moved_in_plane(small, half_size_mm(window.move @ plane_of(pose, pixels.shape)), rng)
                yield landmark, copy, move @ window.move

    columns, head_errors_mm, stream = [], [], each_view()
    while batch := list(islice(stream, 8)):
        ids, smalls, moves = map(np.array, zip(*batch, strict=True))
        found = model.describe(list(smalls))
        head_errors_mm.append(found.atlas_errors_mm[:, HEAD])
        columns.append((ids, moves, found.vectors, found.kinds, found.atlas_planes, np.zeros(len(ids), bool)))
        # The atlas has the face on the left. A flipped image is as true a view as the image itself.
        if (flip := found.kinds[:, MIRRORED_HEAD] > 0.5).any():
            again = model.describe(list(smalls[flip, :, ::-1]))
            columns.append(
                (ids[flip], MIRROR @ moves[flip], again.vectors, again.kinds, again.atlas_planes, flip[flip])
            )
    ids, moves, vectors, kinds, atlas_planes, flipped = map(np.concatenate, zip(*columns, strict=True))

    shares = kinds[~flipped].mean(axis=0)
    of_heads = shares[HEAD] + shares[MIRRORED_HEAD] > 0.5
    mirrored = bool(of_heads and shares[MIRRORED_HEAD] > shares[HEAD])
    # Where nearly all face left, the few that seem not to are the network's mistakes.
    kept = kinds[:, MIRRORED_HEAD] <= 0.5 if of_heads and shares[MIRRORED_HEAD] > 0.15 else ~flipped
    kept = kept if kept.any() else ~flipped
    ids, moves, vectors, kinds, atlas_planes = (column[kept] for column in (ids, moves, vectors, kinds, atlas_planes))

    has_atlas = of_heads or shares[PHANTOM] > 0.5
    image_to_model, sizes = np.array(poses), np.array(shapes)
    metric = Metric.fit(vectors, moves @ plane_of(image_to_model, sizes)[ids], _ATLAS_SIZE if has_atlas else _SIZE)
    in_atlas = atlas_planes[:, HEAD if of_heads else PHANTOM]
    views = Views(ids.astype(np.int32), moves.astype(np.float32), metric.apply(vectors)[0], in_atlas)
    source = model.bundle.name if model.shipped else str(model.bundle.folder)
    mix = tuple(kinds.mean(axis=0).tolist())
    return LandmarkSet(
        "landmarks",
        image_to_model,
        sizes,
        views,
        metric,
        mix,
        mirrored,
        source,
        model.stamp,
        {},
        tuple(jpegs),
        window=window,
        head_error_mm=round(float(np.quantile(np.concatenate(head_errors_mm), 0.95)), 1),
    )
