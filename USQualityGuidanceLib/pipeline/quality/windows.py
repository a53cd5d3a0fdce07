"""Cuts a stream of frames into clips by time. It never looks ahead, so a file and its stream are cut alike."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.picture.freeze import FREEZE_S, ChangeWatch
from USQualityGuidanceLib.picture.picture import layout_of
from USQualityGuidanceLib.picture.reader import PictureReader, read_picture
from USQualityGuidanceLib.quality.clip import CLIP_S, HOP_S, TIME_SLACK_S, Sample

SHORTEST_CLIP_S = 1.75
LONGEST_GAP_S = 1.05


@dataclass(frozen=True, eq=False)
class Window:
    """Pictures to score or, unless `state` is ok, the first and last of a stretch that gets no score."""

    samples: tuple[Sample, ...]
    clock_s: float = 0.0
    """The moment, just after the last frame, back from which frames are picked."""
    state: State = State.OK
    before_freeze: bool = False

    @classmethod
    def of(
        cls, samples: tuple[Sample, ...], clock_s: float = 0.0, state: State = State.OK, before_freeze: bool = False
    ) -> "Window":
        """What the screen shows, if that is no scan, takes the place of `state`."""
        shown = Counter(read_picture(sample.frame).state for sample in samples)
        if shown[State.NO_SCAN]:
            state = State.NO_SCAN
        elif shown[State.TRACE]:
            state = State.TRACE
        elif 2 * shown[State.NO_CONTACT] > len(samples):
            state = State.NO_CONTACT
        elif shown[State.DOPPLER] and state is State.OK:
            state = State.DOPPLER
        return cls(samples, clock_s, state, before_freeze)


class WindowCutter:
    """Live video is cut into windows of `CLIP_S`, one every `hop_s`. A freeze, a gap or a new layout ends the run.

    `roi` is in the frame's pixels. `whole_frames` is for a model that `reads_whole_frame`.
    """

    def __init__(self, hop_s: float = HOP_S, roi: Roi | None = None, *, whole_frames: bool = False) -> None:
        self._hop_s, self._roi, self._whole_frames = hop_s, roi, whole_frames
        self._reader = PictureReader()
        self.restart()

    def restart(self) -> None:
        """Forgets every frame so far."""
        self._samples: deque[Sample] = deque()
        self._changes = ChangeWatch()
        self.frozen = False

    def push(self, frame: Frame) -> list[Window]:
        picture = self._reader.read(frame)
        judged = picture.as_whole_frame() if self._whole_frames else picture
        sample = Sample(judged, self._roi and judged.layout.roi_in_picture(self._roi))
        if frame.time_s is None:
            return [Window.of((sample,))]
        if not self._follows(sample):
            windows = self.finish()
            self._start_s, self._cut, self._period_s = sample.time_s, 0, 0.0
            self._changes.is_new(picture.pixels, sample.time_s)
        elif not self._changes.is_new(picture.pixels, sample.time_s):
            return self._repeat(sample)
        elif self.frozen:
            return self.finish() + self.push(picture)
        else:
            # Windows wait for a new picture, since until then their last frames may be the start of a freeze.
            self._period_s = sample.time_s - self._samples[-1].time_s
            windows = self._due(sample.time_s)
        self._picture = sample
        self._samples.append(sample)
        while self._samples[0].time_s < sample.time_s - CLIP_S - self._hop_s:
            self._samples.popleft()
        return windows

    def finish(self) -> list[Window]:
        """Ends the run."""
        windows = []
        if self.frozen:
            windows = [Window.of((self._picture, self._samples[-1]), state=State.FROZEN)]
        elif self._samples:
            end_s = self._samples[-1].time_s + self._period_s
            windows = self._due(end_s)
            if not self._cut:
                windows = [self._window(end_s)]
        self.restart()
        return windows

    def _follows(self, sample: Sample) -> bool:
        if not self._samples:
            return False
        last = self._samples[-1]
        in_place = layout_of(last.frame).lies_as(layout_of(sample.frame))
        return in_place and 0 <= sample.time_s - last.time_s <= LONGEST_GAP_S

    def _repeat(self, sample: Sample) -> list[Window]:
        self._period_s = sample.time_s - self._samples[-1].time_s
        self._samples.append(sample)
        windows = []
        if not self.frozen and sample.time_s + self._period_s - self._picture.time_s >= FREEZE_S - TIME_SLACK_S:
            self.frozen = True
            if self._picture.time_s > self._start_s:
                first_repeat = self._samples[self._samples.index(self._picture) + 1]
                windows = [self._window(first_repeat.time_s, before_freeze=True)]
        if self.frozen:
            self._samples = deque([sample])
        return windows

    def _due(self, until_s: float) -> list[Window]:
        windows = []
        while (end_s := self._start_s + CLIP_S + self._cut * self._hop_s) <= until_s + TIME_SLACK_S:
            windows.append(self._window(end_s))
            self._cut += 1
        return windows

    def _window(self, end_s: float, before_freeze: bool = False) -> Window:
        samples = tuple(s for s in self._samples if -CLIP_S <= s.time_s - end_s + TIME_SLACK_S < 0)
        if end_s - self._start_s < SHORTEST_CLIP_S or len(samples) < 2:
            return Window.of(samples or tuple(self._samples), end_s, State.TOO_SHORT, before_freeze)
        return Window.of(samples, end_s, State.OK, before_freeze)


def cut_windows(frames: Iterable[Frame], roi: Roi | None = None) -> Iterator[Window]:
    cutter = WindowCutter(roi=roi)
    for frame in frames:
        yield from cutter.push(frame)
    yield from cutter.finish()
