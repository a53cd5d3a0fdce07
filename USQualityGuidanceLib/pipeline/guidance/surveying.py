"""Finds the frames of tracked recordings that can serve as landmarks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.layout import Box, Layout, Stated
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage, Matrix, Progress, no_progress
from USQualityGuidanceLib.guidance.descriptor import is_blank, shrink
from USQualityGuidanceLib.guidance.planes import find_wild, plane_of
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.picture.freeze import ChangeWatch
from USQualityGuidanceLib.picture.picture import Picture
from USQualityGuidanceLib.picture.reader import read_pictures

type Screen = tuple[tuple[int, ...], Stated]

_GLANCE = (48, 64)
_SAMPLES = 16
_MOST_LISTED = 20
_NOT_A_SCAN = (State.TRACE, State.NO_SCAN)


class _Entry(NamedTuple):
    place: tuple[int, int]
    time_s: float | None
    frame_to_reference: Matrix
    screen: Screen
    layout: Layout
    state: State


@dataclass(frozen=True, eq=False)
class Survey:
    """Where the usable frames of some tracked recordings are."""

    recordings: Sequence[Recording]
    places: Sequence[tuple[int, int]]
    """The recording's number and the frame's."""
    planes: Numbers
    """Of their pictures."""
    times_s: Sequence[float | None]
    layouts: dict[Screen, Layout]
    """One for all frames of a size, so that the same tissue always lies at the same place in the picture."""
    samples: Sequence[GreyImage]
    """A few of the pictures, spread over all."""
    problems: Sequence[str]

    def images(self, chosen: Sequence[int]) -> Iterator[tuple[GreyImage, Matrix]]:
        """The pictures and poses of these entries of `places`, in that list's order."""
        wanted = {self.places[entry] for entry in chosen}
        for number in sorted({number for number, _ in wanted}):
            for frame in self.recordings[number].frames():
                if (number, frame.index) in wanted:
                    picture = Picture.of(frame, self.layouts[_screen_of(frame)])
                    if picture.image_to_reference is not None:
                        yield picture.pixels, picture.image_to_reference


def _screen_of(frame: Frame) -> Screen:
    return frame.pixels.shape, frame.stated


def _usable_pictures(recording: Recording) -> Iterator[tuple[Picture, Matrix]]:
    watch, last = ChangeWatch(), None
    for picture in read_pictures(recording.frames()):
        frame = picture.source
        repeated, last = last is not None and np.array_equal(frame.pixels, last), frame.pixels
        frozen = repeated or (frame.time_s is not None and not watch.is_new(picture.pixels, frame.time_s))
        pose = frame.image_to_reference
        if pose is None or frozen or picture.doppler or is_blank(shrink(picture.pixels, _GLANCE)):
            continue
        if np.cross(pose[:3, 0], pose[:3, 1]).any():
            yield picture, pose


def usable_frames(recording: Recording) -> Iterator[tuple[Frame, Matrix]]:
    """Those with a pose and a live B-mode image. A frozen image would be filed under wherever the probe went next."""
    return ((picture.source, pose) for picture, pose in _usable_pictures(recording))


def survey(recordings: Sequence[Recording], progress: Progress = no_progress) -> Survey:
    entries: list[_Entry] = []
    samples: list[GreyImage] = []
    problems, total = [], sum(recording.info.frames for recording in recordings)
    for number, recording in enumerate(recordings):
        own: list[_Entry] = []
        for picture, pose in _usable_pictures(recording):
            done, screen = (len(entries) + len(own)) / total, _screen_of(picture.source)
            if len(samples) <= done * _SAMPLES:
                samples.append(picture.pixels)
            own.append(_Entry((number, picture.index), picture.time_s, pose, screen, picture.layout, picture.state))
            progress(done, "reading poses")
        if not own:
            continue
        wild = find_wild(np.array([plane_of(entry.frame_to_reference, entry.screen[0]) for entry in own]))
        if wild.any():
            problems.append(_wild_poses(recording, [entry.place[1] for entry in compress(own, wild)]))
        entries += compress(own, ~wild)
    if not entries:
        raise InputError(recordings[0].info.source, "every tracked frame is blank, frozen or Doppler")
    scans = [entry for entry in entries if entry.state not in _NOT_A_SCAN]
    # Nobody sweeps a tracked probe for long over a menu or a trace. The layers of a muscle can look like one.
    entries = scans if len(scans) > 0.8 * len(entries) else entries

    by_screen = defaultdict(list)
    for entry in entries:
        by_screen[entry.screen].append(entry.layout)
    layouts = {screen: _usual(found) for screen, found in by_screen.items()}
    to_frame = {screen: layout.picture_to_frame for screen, layout in layouts.items()}
    planes = [plane_of(each.frame_to_reference @ to_frame[each.screen], layouts[each.screen].shape) for each in entries]
    places, times_s = [entry.place for entry in entries], [entry.time_s for entry in entries]
    return Survey(recordings, places, np.array(planes), times_s, layouts, samples, problems)


def _usual(layouts: Sequence[Layout]) -> Layout:
    """The commonest, with a box that holds nearly all of the boxes."""
    edges = np.array([(each.box.left, each.box.top, each.box.right, each.box.bottom) for each in layouts])
    box = Box.between(*np.quantile(edges[:, :2], 0.15, axis=0), *np.quantile(edges[:, 2:], 0.85, axis=0))
    return Counter(replace(layout, box=box) for layout in layouts).most_common(1)[0][0]


def _wild_poses(recording: Recording, frames: Sequence[int]) -> str:
    listed = ", ".join(map(str, frames[:_MOST_LISTED])) + (" and more" if len(frames) > _MOST_LISTED else "")
    name = Path(recording.info.source).name
    return f"{name}: {len(frames)} left out, with a pose far from those around it: frames {listed}"
