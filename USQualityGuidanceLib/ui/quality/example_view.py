"""What to do about the current clip's flag and, for the user's own model, the good example that is most like it."""

from USQualityGuidanceLib.core.results import FLAG_MEANING, ClipScore
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.pipeline.worker.client import Job, WorkerClient
from USQualityGuidanceLib.scene.palette import full_verdict_of
from USQualityGuidanceLib.ui.common.qt import pixmap, qt
from USQualityGuidanceLib.ui.common.widgets import label, row
from USQualityGuidanceLib.ui.quality.score_table import note_of

_SIZE = (180, 135)
_MOST_PICTURES = 200


class ExampleView:
    def __init__(self, worker: WorkerClient) -> None:
        self._worker = worker
        self._job: Job | None = None
        self._shown: tuple[ClipScore | None, str] = (None, "")
        self._pictures: dict[tuple[str, str], GreyImage | None] = {}
        self.picture = qt.QLabel()
        self.text = label()
        self.text.setAlignment(qt.Qt.AlignTop)
        self.text.setMinimumHeight(36)
        self.picture.setFixedSize(*_SIZE)
        self.widget = row(self.picture, self.text)
        self.show(None, "")

    def show(self, clip: ClipScore | None, model: str) -> None:
        self._shown = (clip, model)
        lines = []
        if clip is not None and clip.flagged:
            lines = [f"{full_verdict_of(clip)}.", _advice_of(clip)]
        elif clip is not None and (note := note_of(clip)):
            lines = [f"{note[:1].upper()}{note[1:]}."]
        if clip is not None and clip.between:
            lines.append(f"It lies between the {clip.plane} and {clip.between} planes.")
        picture = None
        if clip is not None and clip.flagged and clip.nearest_example and model:
            key = (clip.nearest_example, model)
            if key not in self._pictures:
                self._fetch(key)
            elif (picture := self._pictures[key]) is None:
                lines.append("The nearest good example is not on this computer.")
            else:
                lines.append("Left: the nearest good example.")
                self.picture.setPixmap(pixmap(picture))
        self.picture.setVisible(picture is not None)
        self.text.setText("\n".join(lines))

    def forget(self) -> None:
        if self._job is not None:
            self._job.abandon()
        self._job, self._pictures = None, {}

    def _fetch(self, key: tuple[str, str]) -> None:
        def done(picture: GreyImage | None) -> None:
            if len(self._pictures) >= _MOST_PICTURES:
                self._pictures.clear()
            self._job, self._pictures[key] = None, picture
            self.show(*self._shown)

        if self._job is None:
            arguments = {"name": key[0], "model": key[1], "size": _SIZE}
            self._job = self._worker.start("example", arguments, on_done=done, on_failed=lambda _: done(None))


def _advice_of(clip: ClipScore) -> str:
    """A sentence a line. Not every method gives advice, and scores that release 0.1.0 stored have none."""
    if clip.advice:
        return clip.advice.replace(". ", ".\n")
    return f"It is {FLAG_MEANING}." + (f"\nWhat weighs most: {clip.detail}." if clip.detail else "")
