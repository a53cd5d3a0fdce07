"""Scores clips as their frames arrive."""

from dataclasses import replace

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.planes import OTHER
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.picture.picture import gaze_in_frame, layout_of
from USQualityGuidanceLib.picture.region import is_blank
from USQualityGuidanceLib.pipeline.quality.windows import Window, WindowCutter
from USQualityGuidanceLib.quality.clip import CLIP_S, HOP_S
from USQualityGuidanceLib.quality.model import Assessment, QualityModel

_CAUSES = {
    State.BLANK: "the picture is blank",
    State.DOPPLER: "the picture shows Doppler",
    State.TRACE: "the picture shows a spectral trace or M-mode",
    State.NO_SCAN: "the screen shows no live scan, as in a menu or a report",
    State.NO_CONTACT: "the probe is off the skin",
    State.OTHER_VIEW: "the view is none of the protocol's planes",
    State.FROZEN: "the picture is frozen",
    State.TOO_SHORT: f"a clip needs {CLIP_S:g} s of live video",
}


class ClipScorer:
    """One source's frames in, in time order; its clips out. It keeps the arrays it is given for a few seconds."""

    def __init__(
        self, model: QualityModel, source: str, *, hop_s: float = HOP_S, simulated: bool = False, roi: Roi | None = None
    ) -> None:
        self._model, self._source, self._simulated = model, source, simulated
        self._cutter = WindowCutter(hop_s, roi, whole_frames=model.reads_whole_frame)

    @property
    def frozen(self) -> bool:
        """Whether the picture is frozen now. The stretch gets its one row when it ends."""
        return self._cutter.frozen

    def push(self, frame: Frame) -> list[ClipScore]:
        """The clips that this frame completes. A frame with no time is a still."""
        return [self._score(window) for window in self._cutter.push(frame)]

    def finish(self) -> list[ClipScore]:
        return [self._score(window) for window in self._cutter.finish()]

    def restart(self) -> None:
        self._cutter.restart()

    def _score(self, window: Window) -> ClipScore:
        model, first, last = self._model, window.samples[0].frame, window.samples[-1].frame
        layout = layout_of(last)
        row = ClipScore(
            self._source,
            first.index,
            last.index,
            first.time_s,
            last.time_s,
            State.OK,
            model.name,
            before_freeze=window.before_freeze,
            simulated=self._simulated,
            picture=layout.describe(),
        )
        if window.state is State.OK:
            result = model.assess(window.samples, window.clock_s)
        else:
            result = State.BLANK if is_blank(last.pixels) else window.state
        if isinstance(result, State):
            plane = OTHER if result is State.OTHER_VIEW else ""
            return replace(row, state=result, detail=_CAUSES[result], plane=plane)
        gaze = tuple(gaze_in_frame(one, layout) for one in result.gaze)
        return _judged(replace(row, gaze=gaze), result, model.model_of(result.plane))


def _judged(row: ClipScore, result: Assessment, model: QualityModel) -> ClipScore:
    calibration = model.calibration
    row = replace(
        row,
        anomaly=result.anomaly,
        quality=calibration.quality(result.anomaly),
        flagged=calibration.flags(result.anomaly),
        nearest_example=result.nearest_example,
        plane=result.plane or next(iter(model.planes), ""),
        between=result.between,
    )
    if not row.flagged:
        return row
    return replace(
        row,
        detail=result.cause,
        failed=tuple(dict.fromkeys(miss.criterion for miss in result.misses)) or (result.cause,),
        shortfall=calibration.shortfall(result.anomaly),
        advice=" ".join(miss.advice for miss in result.misses),
    )
