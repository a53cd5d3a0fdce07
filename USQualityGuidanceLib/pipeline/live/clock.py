"""The time in a live run. It follows the sender's stamps for as long as they make sense."""

from USQualityGuidanceLib.pipeline.live.types import ImageArrival

_JUMP_S = 30.0
_PERIOD_GROWS_S = 0.05


class RunClock:
    def __init__(self) -> None:
        self.time_s = 0.0
        """Of the last image."""
        self.step_s = 0.0
        """From the image before it."""
        self.period_s = 0.0
        """The usual step. It allows for a slow scanner, but one long pause hardly lengthens it."""
        self.breaks = 0
        """Rises with each reconnection, and wherever the sender's clock jumps."""
        self._last: tuple[float, float] | None = None

    def advance(self, image: ImageArrival, reconnected: bool) -> None:
        if self._last is not None:
            stamp_s, arrived_s = self._last
            step_s, waited_s = image.timestamp_s - stamp_s, max(image.arrived_s - arrived_s, 1e-3)
            if reconnected or not 0 <= step_s < waited_s + _JUMP_S:
                self.breaks += 1
                step_s = waited_s
            self.step_s = step_s or waited_s
            self.period_s = min(self.step_s, self.period_s + _PERIOD_GROWS_S)
            self.time_s += self.step_s
        self._last = (image.timestamp_s, image.arrived_s)
