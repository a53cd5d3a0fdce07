"""Where the probe is on the fetus in each frame of the open recording, and the way to a plane."""

from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.output import Occupied, check_single_file
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.poses import write_poses
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.scene.stage import Layout
from USQualityGuidanceLib.scene.three_d.display import WIDEST_GAP_MM, GuidanceDisplay
from USQualityGuidanceLib.ui.common.point_picker import PointPicker
from USQualityGuidanceLib.ui.common.qt import choose_path, connect, get, qt
from USQualityGuidanceLib.ui.common.tab import Tab
from USQualityGuidanceLib.ui.common.widgets import button, check_box, column, combo, form, label, row
from USQualityGuidanceLib.ui.guidance.placing import MeshChooser, SetPlacer
from USQualityGuidanceLib.ui.guidance.readout import GuidanceReadout
from USQualityGuidanceLib.ui.guidance.session import SHIPPED_SETS, GuidanceSession
from USQualityGuidanceLib.ui.guidance.sets import SetMaker
from USQualityGuidanceLib.ui.workspace import Workspace


class GuidanceTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.session, self.display = GuidanceSession(workspace), GuidanceDisplay(workspace.stage)
        self.picker = PointPicker(workspace.stage)
        self._in_view = self._model_alone = False
        self._set_names: list[str] = []
        self._framed: str | None = None

        self.sets, self.targets = combo(), combo()
        connect(self.sets.activated, lambda: self.session.choose_set(self._set_names[get(self.sets, "currentIndex")]))
        connect(self.targets.activated, self._choose_target)
        self.locate_button = button("Locate", self.session.locate, "Finds the pose of every frame", primary=True)
        self.export_button = button("Export…", self._browse_export, "Saves poses.csv")
        self.summary, self.about_set = label(), label(quiet=True)
        self.readout = GuidanceReadout()
        self.landmarks_box, self.coverage_box = check_box("Landmarks", True), check_box("Coverage")
        self.coverage_box.setToolTip(
            f"Blue where landmarks are dense, orange where they are {WIDEST_GAP_MM:g} mm apart"
        )
        for box in (self.landmarks_box, self.coverage_box):
            connect(box.clicked, self._keep_view_options)

        self.maker = SetMaker(workspace, self.session)
        self.placer = SetPlacer(workspace, self.session, self.picker, self._show_model_alone)
        self.mesh = MeshChooser(self.display, self.picker, self._show_model_alone)
        own = column(self.maker.widget, self.placer.widget, self.mesh.widget)
        own.setVisible(False)
        self.own_button = qt.QPushButton("Your own sets, targets and model")
        self.own_button.setCheckable(True)
        connect(self.own_button.toggled, lambda: own.setVisible(self.own_button.isChecked()))

        choices = form(("Landmarks", row(self.sets, button("Open…", self._browse_set))), ("Target", self.targets))
        self.widget = column(
            choices,
            self.about_set,
            row(self.locate_button, self.export_button, None),
            self.session.bar.widget,
            self.summary,
            self.readout.widget,
            row(self.landmarks_box, self.coverage_box, None, button("Reset view", self.display.reset_view)),
            self.own_button,
            own,
            None,
        )
        for signal in (self.session.changed, workspace.display.changed, workspace.blind_changed):
            signal.connect(self._refresh)
        workspace.frame_changed.connect(self._draw_frame)
        self._fill_controls()

    def enter(self) -> None:
        self._in_view = True
        self.workspace.stage.set_layout(Layout.SLICE_AND_3D)
        self._refresh()

    def leave(self) -> None:
        self._in_view = False
        self.picker.cancel()
        if self._model_alone:
            self._show_model_alone(False)

    def reset(self) -> None:
        self._in_view = self._model_alone = False
        self._framed = None
        self.picker.cancel()
        self.maker.bar.abandon()
        self.placer.bar.abandon()
        self.session.reset()
        self.display.forget()

    def restore(self) -> None:
        self._in_view = bool(get(self.widget, "visible"))
        # A saved scene brings its own camera.
        self._framed = self.workspace.settings.get("framed set")
        self._refresh()

    def export(self, path: AnyPath) -> None:
        poses, recording = self.session.poses, self.workspace.recording
        if poses is not None and recording is not None:
            try:
                check_single_file(path)
                write_poses(path, poses, simulated=recording.info.simulated)
            except Occupied as error:
                self.session.bar.notice.warn(str(error))
            except OSError as error:
                self.session.bar.notice.warn(f"{path}: {error.strerror}")
            else:
                self.session.bar.notice.say(f"Saved {path}")

    @property
    def _owns_view(self) -> bool:
        """False while a stream or a clip under review is on show."""
        return not self.workspace.blind and (self.workspace.showing or self.workspace.display.volume is None)

    def _refresh(self) -> None:
        session = self.session
        if self._in_view or session.poses is not None:
            session.load()
        self._fill_controls()
        if self.workspace.blind:
            self.display.hide()
        elif self._owns_view and not self._model_alone:
            if session.overview is not None:
                self._draw_set(session.overview)
            elif session.poses is None:
                self.display.hide(fetus=False)
        self._draw_frame(clear=True)

    def _draw_set(self, overview: SetOverview) -> None:
        options = {"landmarks": self.landmarks_box.isChecked(), "coverage": self.coverage_box.isChecked()}
        self.display.show_set(overview, **options)
        self.display.show_target(self.session.target)
        if self._framed != overview.digest:
            self._framed = overview.digest
            self.workspace.settings.set("framed set", overview.digest)
            self.display.reset_view()

    def _draw_frame(self, *, clear: bool = False) -> None:
        """While another tab has the views, the 3D view is cleared once and then left to it."""
        session, recording, shape = self.session, self.workspace.recording, self.workspace.display.follower.shape
        estimate = session.estimate if self._owns_view and not self._model_alone else None
        if estimate is None or recording is None or shape is None:
            if clear or self._owns_view:
                self.display.show_pose(None)
            self.readout.show(None)
            return
        directions = None
        if (target := session.target) is not None:
            from USQualityGuidanceLib.guidance.directions import directions_to

            directions = directions_to(target, estimate, shape)
        pixels = next((frame.pixels for frame in recording.frames(estimate.frame, estimate.frame + 1)), None)
        self.display.show_pose(estimate, shape, pixels, directions, simulated=recording.info.simulated)
        self.readout.show(estimate, session.overview, directions, tracked=bool(recording.info.tracked_frames))

    def _fill_controls(self) -> None:
        session, overview, target = self.session, self.session.overview, self.session.target
        self._set_names = list(dict.fromkeys([*SHIPPED_SETS, *self._set_names, session.landmarks]))
        self.sets.clear()
        for name in self._set_names:
            self.sets.addItem(SHIPPED_SETS.get(name) or Path(name).name)
        self.sets.setCurrentIndex(self._set_names.index(session.landmarks))
        names = [] if overview is None else list(overview.targets)
        self.targets.clear()
        for name in ("None", *names):
            self.targets.addItem(name)
        self.targets.setCurrentIndex(0 if target is None else 1 + names.index(target.name))
        landmarks, coverage = self.workspace.settings.get("landmark view", (True, False))
        self.landmarks_box.setChecked(landmarks)
        self.coverage_box.setChecked(coverage)
        self.about_set.setText("" if overview is None else _describe(overview))
        self.locate_button.setEnabled(self.workspace.recording is not None)
        self.export_button.setEnabled(session.poses is not None)
        self.summary.setText(self._progress_so_far())

    def _progress_so_far(self) -> str:
        poses, located = self.session.poses, self.session.located
        if self.workspace.recording is None:
            return "Open a recording, then press Locate."
        if poses is None:
            return "" if located is None else "This recording was located with another set. Press Locate."
        advice = "" if poses.located else " Is the landmark set of the same anatomy?"
        return f"{poses.located:,} of {len(poses):,} frames have a pose.{advice}"

    def _show_model_alone(self, alone: bool) -> None:
        """For clicking on the model, which is hidden while the set is in another frame."""
        self._model_alone = alone
        if alone:
            self._framed = None
            self.display.hide()
            self.display.show_fetus()
            self.display.reset_view()
        self._refresh()

    def _keep_view_options(self) -> None:
        self.workspace.settings.set("landmark view", (self.landmarks_box.isChecked(), self.coverage_box.isChecked()))
        self._refresh()

    def _choose_target(self) -> None:
        self.session.choose_target(get(self.targets, "currentText") if get(self.targets, "currentIndex") else "")

    def _browse_set(self) -> None:
        if folder := choose_path(self.widget, "Open a landmark set", "folder"):
            self.session.choose_set(str(Path(folder).resolve()))

    def _browse_export(self) -> None:
        if path := choose_path(self.widget, "Export the poses", "save", "CSV (*.csv)", "poses.csv"):
            self.export(path)


def _describe(overview: SetOverview) -> str:
    facts = [f"{len(overview.positions_mm):,} {'simulated ' * overview.simulated}landmarks"]
    facts.append(f"typically {np.median(overview.gaps_mm):.1f} mm apart")
    about = ", ".join(facts) + ("." if overview.placed else ". Not yet placed on the model, which is hidden.")
    return "\n".join([about, *overview.problems])
