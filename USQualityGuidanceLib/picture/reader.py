"""The one step from a source's frames to the pictures that quality, plane, pose and fitting start from."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box, Flip, Layout, stated_aspect
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.picture.levels import Levels, measure_levels
from USQualityGuidanceLib.picture.picture import Picture
from USQualityGuidanceLib.picture.region import is_blank
from USQualityGuidanceLib.picture.steadiness import Steady
from USQualityGuidanceLib.picture.survey import Content, ProbeSide, Survey, shipped_surveyor

LOOK_EVERY_S = 0.5
_LOOK_AT_COLOUR_EVERY_S = 0.25
"""Flow comes and goes with the heartbeat."""
_GLANCE_SIZE = (32, 24)
_SUDDEN_SHARE = 0.12
_SUDDEN_LEVELS = 48
_SAME_BOX = 0.8
_DARKEST_SHARE = 0.45
_LEAD_TO_TURN = np.array([0.0, 1.5, 3.0, 3.0])
"""The lead in logits that each `ProbeSide` needs. A picture on its side is the rarer."""
_LEAD_OVER_SCAN = np.array([0.0, 2.0, 0.5, -0.3])
"""The lead that each `Content` needs. A sparse phantom comes close to a menu, and a wide linear view to a trace."""
_FLOW = -1.0
"""The logit above which there is flow. Real flow scores lower than the generated flow that the network learned."""
_CALIBRATION_SLACK = 0.12

_STATES = {Content.MENU: State.NO_SCAN, Content.LIFTED_PROBE: State.NO_CONTACT, Content.TRACE: State.TRACE}
_TO_TOP: dict[ProbeSide, tuple[bool, Flip]] = {
    ProbeSide.TOP: (False, "none"),
    ProbeSide.BOTTOM: (False, "ud"),
    ProbeSide.LEFT: (True, "lr"),
    ProbeSide.RIGHT: (True, "ud"),
}


class PictureReader:
    """One source's frames in, in order; their pictures out. It never looks ahead, so files and streams read alike.

    The network looks a few times a second, and at once when the screen changes. What it finds is held between
    looks, and changes only when several agree.
    """

    def __init__(self) -> None:
        self._looked_at: Frame | None = None
        self._glance: GreyImage = np.zeros(_GLANCE_SIZE[::-1], np.uint8)

    def read(self, frame: Frame) -> Picture:
        if isinstance(frame, Picture):
            return frame
        last = self._looked_at
        if last is None or (last.pixels.shape, last.stated) != (frame.pixels.shape, frame.stated):
            self._begin(frame)
            self._look(frame)
        elif self._has_jumped(frame) or self._is_due(frame, last):
            self._look(frame)
        return Picture.of(frame, self._layout, State.DOPPLER if frame.doppler else self._state)

    def _begin(self, frame: Frame) -> None:
        shape, stated = frame.pixels.shape, frame.stated
        if stated.crop is not None and not stated.crop.fits(shape):
            raise UsageError(f"the crop {stated.crop} reaches outside the frame's {shape[1]}x{shape[0]} pixels")
        self._looked_at, self._changing = None, False
        self._within = stated.crop or stated.region or Box.whole(shape)
        self._box: Steady[Box] = Steady(self._within, _is_same_box)
        self._side: Steady[ProbeSide] = Steady(ProbeSide.TOP, ProbeSide.__eq__)
        self._levels: Steady[Levels] = Steady(Levels(), Levels.is_near)
        self._pixel_aspect = stated.pixel_aspect

    def _is_due(self, frame: Frame, last: Frame) -> bool:
        if frame.time_s is None or last.time_s is None:
            return True
        waited_s = abs(frame.time_s - last.time_s) + 0.002
        settling = self._box.in_doubt or self._side.in_doubt or self._levels.in_doubt
        if frame.chroma is not None or settling or self._state is not State.OK:
            interval_s = _LOOK_AT_COLOUR_EVERY_S
        else:
            interval_s = LOOK_EVERY_S
        return waited_s >= interval_s

    def _has_jumped(self, frame: Frame) -> bool:
        """Whether the screen changed all at once. A probe on the move changes it in frame after frame."""
        glance, was_changing = self._glance_at(frame), self._changing
        changed = np.count_nonzero(cv2.absdiff(glance, self._glance) > _SUDDEN_LEVELS)
        self._glance, self._changing = glance, bool(changed > _SUDDEN_SHARE * glance.size)
        return self._changing and not was_changing

    def _glance_at(self, frame: Frame) -> GreyImage:
        return np.asarray(cv2.resize(frame.pixels[self._box.value.slices], _GLANCE_SIZE), np.uint8)

    def _look(self, frame: Frame) -> None:
        last = self._looked_at
        earlier = None if last is None or frame.time_s is None else last.pixels
        survey = shipped_surveyor()(frame.pixels, frame.chroma, earlier, self._within)
        self._state = _state_of(survey, in_colour=frame.chroma is not None)
        if self._state in _STATES.values() and is_blank(frame.pixels):
            self._state = State.BLANK
        if self._state in (State.OK, State.DOPPLER):
            # A stack of pictures with neither times nor poses may be of as many screens.
            alone = frame.time_s is None and frame.image_to_reference is None
            self._box.see(frame.stated.crop or survey.box, at_once=alone)
            self._side.see(_side_of(survey), at_once=alone)
            self._levels.see(measure_levels(frame.pixels, frame.chroma, self._box.value), at_once=alone)
        if self._pixel_aspect == 1:
            self._pixel_aspect = _calibrated_aspect(frame)
        transposed, flip = _TO_TOP[self._side.value] if frame.stated.flip is None else (False, frame.stated.flip)
        (rows, columns), levels = frame.pixels.shape, self._levels.value
        self._layout = Layout((rows, columns), self._box.value, self._pixel_aspect, transposed, flip, *levels)
        self._looked_at, self._glance = frame, self._glance_at(frame)


def read_picture(frame: Frame) -> Picture:
    """Of a frame on its own."""
    return PictureReader().read(frame)


def read_pictures(frames: Iterable[Frame]) -> Iterator[Picture]:
    return map(PictureReader().read, frames)


def _is_same_box(held: Box, found: Box) -> bool:
    """A picture seems to shrink when part of it goes dark, as behind a bone."""
    has_shrunk = found.within(held).area > 0.95 * found.area and found.area > _DARKEST_SHARE * held.area
    return has_shrunk or held.overlap(found) > _SAME_BOX


def _side_of(survey: Survey) -> ProbeSide:
    runner_up, leader = np.sort(survey.side)[-2:]
    side = ProbeSide(int(survey.side.argmax()))
    return side if leader - runner_up > _LEAD_TO_TURN[side] else ProbeSide.TOP


def _state_of(survey: Survey, in_colour: bool) -> State:
    shown = [content for content in _STATES if survey.content[content] > _LEAD_OVER_SCAN[content]]
    if shown:
        return _STATES[max(shown, key=lambda content: survey.content[content])]
    return State.DOPPLER if in_colour and survey.flow > _FLOW else State.OK


def _calibrated_aspect(frame: Frame) -> float:
    """From a tracked frame's calibration, whose two scales differ a little even where pixels are square."""
    if frame.image_to_reference is None:
        return 1.0
    aspect = stated_aspect(*np.linalg.norm(frame.image_to_reference[:3, :2], axis=0))
    return aspect if abs(np.log(aspect)) > _CALIBRATION_SLACK else 1.0
