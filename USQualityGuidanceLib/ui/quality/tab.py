"""Scores the open recording, and shows its clips."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.output import check_single_file
from USQualityGuidanceLib.core.results import ClipScore, GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.scores import write_scores
from USQualityGuidanceLib.pipeline.quality.corrections import Corrected, Correction, with_correction
from USQualityGuidanceLib.scene.stage import Layout
from USQualityGuidanceLib.scene.storage.stored_scores import Provenance, load_provenance
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import choose_path
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import button, check_box, column, form, label, row
from USQualityGuidanceLib.ui.frame_results import FrameResults
from USQualityGuidanceLib.ui.quality.example_view import ExampleView
from USQualityGuidanceLib.ui.quality.model_picker import ModelPicker
from USQualityGuidanceLib.ui.quality.recorded_gaze import RecordedGazeSection
from USQualityGuidanceLib.ui.quality.score_table import ScoreTable
from USQualityGuidanceLib.ui.quality.timeline import Timeline
from USQualityGuidanceLib.ui.workspace import Workspace, source_of

_REDRAW_EVERY_S = 0.3


class QualityTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._provenance: Provenance | None = None
        self._in_view = False
        self.results = FrameResults(workspace)
        self.bar = JobBar(workspace.worker)
        self.model = ModelPicker(workspace)
        self.score_button = button("Score", self.score, "Scores every 2 s clip of the recording", primary=True)
        self.summary = label()
        self.timeline = Timeline(workspace.show_frame)
        self.gaze_box = check_box("Gaze map", True, self._apply_boxes)
        self.outline_box = check_box("Outline", True, self._apply_boxes)
        self.outline_box.setToolTip("The region that is scored. Drag its points to correct it.")
        self.recorded = RecordedGazeSection(workspace)
        self.undo_button = button("Undo corrections", lambda: self._run(()), "Scores again with the model's outlines")
        self.save_button = button("Export…", self._save, "Writes these scores as scores.csv")
        self.clip_button = button("This clip", lambda: self._correct(whole=False))
        self.all_button = button("All frames", lambda: self._correct(whole=True))
        discard = button("Discard", lambda: self.results.set_editing(False))
        self._correcting = column(
            label("Score again with your outline:"), row(self.clip_button, self.all_button, discard)
        )
        self.example = ExampleView(workspace.worker)
        self.table = ScoreTable(lambda clip: workspace.show_frame(clip.last_frame or 0))
        self.widget = column(
            form(("Model", row(self.model.widget, self.score_button))),
            self.bar.widget,
            self.summary,
            self.timeline,
            row(self.gaze_box, self.outline_box, self.recorded.box, None, self.save_button),
            self.recorded.widget,
            self._correcting,
            self.undo_button,
            self.table.widget,
            self.example.widget,
        )
        self.widget.layout().setStretchFactor(self.table.widget, 1)
        workspace.recording_changed.connect(self._take_recording)
        workspace.scores_changed.connect(self._show_stored)
        workspace.frame_changed.connect(lambda: self.timeline.show_frame(workspace.frame))
        self.results.changed.connect(self._show_clip)
        self.bar.changed.connect(self._enable)
        self._show_stored()

    def enter(self) -> None:
        self._in_view = True
        if self.workspace.recording is not None:
            self.workspace.stage.set_layout(Layout.SLICE)
            if not self.workspace.showing:
                self.workspace.show_recording()

    def leave(self) -> None:
        self._in_view = False

    def reset(self) -> None:
        self.bar.abandon()
        self.results.show((), None)
        self.results.outline.forget()
        self.example.forget()

    def score(self) -> None:
        """With the chosen model, keeping the outlines that the user has corrected."""
        self._run(self._provenance.corrections if self._provenance else ())

    def save_scores(self, path: str | Path) -> None:
        try:
            check_single_file(path)
            write_scores(path, self.workspace.scores)
        except (UsqgError, OSError) as error:
            self.bar.notice.warn(str(error))
        else:
            self.bar.notice.say(f"Wrote {path}")

    def _correct(self, *, whole: bool) -> None:
        clip, outline, earlier = self.results.clip, self.results.outline.points(), self._provenance
        if whole or clip is None:
            new = Correction(outline)
        else:
            new = Correction(outline, clip.first_frame or 0, clip.last_frame, clip.before_freeze)
        self._run(with_correction(earlier.corrections if earlier else (), new), earlier)

    def _run(self, corrections: Sequence[Correction], earlier: Provenance | None = None) -> None:
        """With `earlier`, only the last correction is scored, by the model that made the scores now shown."""
        workspace, recording = self.workspace, self.workspace.recording
        if recording is None:
            return
        model = earlier.model if earlier else workspace.model
        clips = list(workspace.scores) if earlier else []
        maps: dict[tuple[int, Roi], GazeMap] = {}
        drawn_at = 0.0

        def take(item: ClipScore | Corrected) -> None:
            nonlocal clips, drawn_at
            if isinstance(item, Corrected):
                clips = item.applied_to(clips)
                return
            # Overlapping clips each bring their own copy of a map.
            shared = tuple(maps.setdefault((gaze.frame, gaze.roi), gaze) for gaze in item.gaze)
            clips.append(replace(item, gaze=shared))
            if time.monotonic() - drawn_at > _REDRAW_EVERY_S:
                self._show(clips, None)
                drawn_at = time.monotonic()

        def done(digest: str) -> None:
            workspace.set_scores(clips, Provenance(model, digest, tuple(corrections)))

        def failed(_: UsqgError) -> None:
            if drawn_at:  # a part must not pass for the whole, nor take the place of earlier results
                self._show_stored()

        arguments = {
            "source": source_of(recording),
            "model": model,
            "corrections": corrections[-1:] if earlier else corrections,
            "digest": earlier.digest if earlier else None,
        }
        self.bar.start("score", arguments, lent=[recording], on_item=take, on_done=done, on_failed=failed)

    def _take_recording(self) -> None:
        self.bar.abandon()
        self.results.show((), None)
        if self._in_view and self.workspace.recording is not None:
            self.workspace.stage.set_layout(Layout.SLICE)

    def _show_stored(self) -> None:
        recording = self.workspace.recording
        self.example.forget()
        self._show(self.workspace.scores, load_provenance(recording.sequence) if recording else None)

    def _show(self, clips: Sequence[ClipScore], provenance: Provenance | None) -> None:
        recording, self._provenance = self.workspace.recording, provenance
        self.table.show(clips)
        self.timeline.show_scores(recording.info if recording else None, clips)
        self.results.show(clips, provenance)
        self.summary.setText(_summary(clips) if recording else "Open a recording, or pick a sequence of the scene.")

    def _show_clip(self) -> None:
        self.table.select(self.results.clip)
        self.example.show(self.results.clip, self._provenance.model if self._provenance else "")
        self._enable()

    def _enable(self) -> None:
        idle, clip = not self.bar.running, self.results.clip
        self.score_button.setEnabled(idle and self.workspace.recording is not None)
        self.save_button.setEnabled(idle and bool(self.workspace.scores))
        self.undo_button.setVisible(idle and bool(self._provenance and self._provenance.corrections))
        self._correcting.setVisible(idle and self.results.editing)
        self.clip_button.setEnabled(bool(self._provenance) and clip is not None and clip.state is State.OK)

    def _apply_boxes(self) -> None:
        self.results.with_gaze, self.results.with_outline = self.gaze_box.isChecked(), self.outline_box.isChecked()
        self.results.draw()

    def _save(self) -> None:
        if path := choose_path(self.widget, "Save the scores", "save", "CSV (*.csv)", "scores.csv"):
            self.save_scores(path)


def _summary(clips: Sequence[ClipScore]) -> str:
    if not clips:
        return "Not scored yet."
    qualities = [clip.quality for clip in clips if clip.quality is not None]
    if not qualities:
        return f"No clip could be scored: {clips[0].detail or clips[0].state}."
    flagged, unscored = sum(bool(clip.flagged) for clip in clips), len(clips) - len(qualities)
    facts = [f"{flagged:,} of {len(qualities):,} clips flagged", f"median quality {median(qualities):.0f}"]
    facts += [f"{unscored:,} with no score"] if unscored else []
    return f"{'Simulated scan, scored' if clips[0].simulated else 'Scored'} by {clips[0].model}:\n{', '.join(facts)}."
