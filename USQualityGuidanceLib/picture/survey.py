"""The learned step: where a screen's live ultrasound is, which way up it is, and whether it is a scan at all."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from USQualityGuidanceLib.core.layout import SMALLEST_CROP_PX, Box
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import Chroma, Floats, GreyImage
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.picture.region import shrink

SHIPPED = "screen"
SURVEY_TASK = "screen survey"
SURVEY_FILE = "survey.onnx"
SURVEY_SIZE = (128, 96)
"""(width, height)."""

_SMALLEST_SCREEN_PX = 200
"""A smaller frame is an upright scan: it has no room for a screen, and the network has learned from none."""
_CLOSER_LOOK_BELOW = 0.7
_CLOSER_LOOK_MARGIN = 0.1
_LEAST_AREA = 0.025
_MOST_ELONGATION = 3.5
_FILLS_FRAME = 0.8
_AT_EDGE = 0.025
_SURELY_UPRIGHT = -3.0


class Content(IntEnum):
    SCAN = 0
    MENU = 1
    LIFTED_PROBE = 2
    TRACE = 3


class ProbeSide(IntEnum):
    """TOP is also the answer for a picture that cannot show it, such as a linear probe's."""

    TOP = 0
    BOTTOM = 1
    LEFT = 2
    RIGHT = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """All evidence is in logits."""

    box: Box
    content: Floats
    """One for each `Content`, less that of SCAN."""
    side: Floats
    """One for each `ProbeSide`, less that of TOP."""
    flow: float


def survey_planes(pixels: GreyImage, chroma: Chroma | None, earlier: GreyImage | None, box: Box) -> GreyImage:
    """What the network sees of `box`: grey, Cb, Cr, and the change since an `earlier` frame. (4, rows, columns)."""
    planes = np.zeros((4, *SURVEY_SIZE[::-1]), np.uint8)
    planes[0] = shrink(pixels[box.slices], SURVEY_SIZE)
    planes[1:3] = 128
    if chroma is not None:
        planes[1:3] = [shrink(part_of(plane, box, pixels.shape), SURVEY_SIZE) for plane in chroma]
    if earlier is not None:
        planes[3] = cv2.absdiff(planes[0], shrink(earlier[box.slices], SURVEY_SIZE))
    return planes


def part_of(plane: GreyImage, box: Box, frame_shape: tuple[int, ...]) -> GreyImage:
    """The part of a coarser plane that lies under a box of the frame."""
    down, across = plane.shape[0] / frame_shape[0], plane.shape[1] / frame_shape[1]
    top, left = int(box.top * down), int(box.left * across)
    return plane[top : max(round(box.bottom * down), top + 1), left : max(round(box.right * across), left + 1)]


class Surveyor:
    def __init__(self, network_path: Path) -> None:
        self._network = OnnxNetwork(network_path, threads=1)

    def __call__(self, pixels: GreyImage, chroma: Chroma | None, earlier: GreyImage | None, within: Box) -> Survey:
        """Looks at all of `within` and then, if the ultrasound is a small part of that, at the ultrasound alone."""
        planes = survey_planes(pixels, chroma, earlier, within)
        survey = self._look(planes, within)
        if max(pixels.shape) < _SMALLEST_SCREEN_PX:
            as_it_is = np.array([0, -np.inf, -np.inf, -np.inf], np.float32)
            return Survey(within, as_it_is, as_it_is, survey.flow)
        if survey.box.area < _CLOSER_LOOK_BELOW * within.area and survey.content.argmax() == Content.SCAN:
            around = _grown(survey.box, _CLOSER_LOOK_MARGIN).within(within)
            planes = survey_planes(pixels, chroma, earlier, around)
            closer = self._look(planes, around)
            survey = Survey(closer.box, (survey.content + closer.content) / 2, closer.side, closer.flow)
        side = survey.side
        if side[1:].max() > _SURELY_UPRIGHT:
            side = (side + self._side_seen_mirrored(planes)) / 2
        return Survey(_snapped(survey.box, within), survey.content, side, survey.flow)

    def _look(self, planes: GreyImage, seen: Box) -> Survey:
        (area,), (content,), (side,), ((flow,),) = self._network(planes[None].astype(np.float32))
        return Survey(_box_of(area[0], seen), content - content[0], side - side[0], float(flow))

    def _side_seen_mirrored(self, planes: GreyImage) -> Floats:
        side = self._look(planes[:, :, ::-1], Box(0, 0, *SURVEY_SIZE)).side
        return side[[ProbeSide.TOP, ProbeSide.BOTTOM, ProbeSide.RIGHT, ProbeSide.LEFT]]


@cache
def shipped_surveyor() -> Surveyor:
    return Surveyor(resource_path("Models", SHIPPED, "models", SURVEY_FILE))


def _box_of(logits: Floats, seen: Box) -> Box:
    """The largest patch of the network's map, as a rectangle. Each edge is where the patch's rows or columns end."""
    inside = cv2.resize(logits, None, fx=4, fy=4, interpolation=cv2.INTER_LINEAR) > 0
    _, labels, parts, _ = cv2.connectedComponentsWithStats(inside.astype(np.uint8))
    if len(parts) < 2 or parts[1:, cv2.CC_STAT_AREA].max() < _LEAST_AREA * inside.size:
        return seen
    patch = labels == 1 + parts[1:, cv2.CC_STAT_AREA].argmax()
    columns, rows = (np.flatnonzero(counts > counts.max() / 2) for counts in (patch.sum(axis=0), patch.sum(axis=1)))
    across, down = seen.width / inside.shape[1], seen.height / inside.shape[0]
    left, right = seen.left + across * columns[0], seen.left + across * (columns[-1] + 1)
    top, bottom = seen.top + down * rows[0], seen.top + down * (rows[-1] + 1)
    found = Box.between(left, top, right, bottom)
    short, long = sorted((found.width, found.height))
    return found if short >= max(SMALLEST_CROP_PX, long / _MOST_ELONGATION) else seen


def _grown(box: Box, share: float) -> Box:
    across, down = share * box.width, share * box.height
    return Box.between(box.left - across, box.top - down, box.right + across, box.bottom + down)


def _snapped(box: Box, within: Box) -> Box:
    """Trimming a sliver gains nothing, and would make a clean picture's result depend on the network's rounding."""
    if box.area >= _FILLS_FRAME * within.area:
        return within
    across, down = _AT_EDGE * within.width, _AT_EDGE * within.height
    return Box.between(
        within.left if box.left - within.left < across else box.left,
        within.top if box.top - within.top < down else box.top,
        within.right if within.right - box.right < across else box.right,
        within.bottom if within.bottom - box.bottom < down else box.bottom,
    )
