"""Makes a landmark set from the open recording, and names target planes in a set."""

from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.qt import get, qt
from USQualityGuidanceLib.ui.common.widgets import PathField, button, form, group, row
from USQualityGuidanceLib.ui.guidance.session import GuidanceSession
from USQualityGuidanceLib.ui.workspace import Workspace, source_of

_MOST_LANDMARKS = 50_000


class SetMaker:
    def __init__(self, workspace: Workspace, session: GuidanceSession) -> None:
        self._workspace, self._session = workspace, session
        self.bar = JobBar(workspace.worker)
        self.folder = PathField("A folder for the new landmark set", "folder", hint="a new folder")
        self.count = qt.QSpinBox()
        self.count.setRange(0, _MOST_LANDMARKS)
        self.count.setSpecialValueText("as needed")
        self.make_button = button("Make set", self._make, "From the tracked frames of the open recording")
        self.name = qt.QLineEdit()
        self.name.setPlaceholderText("a name for this frame's plane")
        self.name_button = button("Add target", self._name_target, "Saves this frame's plane in the chosen set")
        fields = form(
            ("Save in", self.folder.widget),
            ("Landmarks", row(self.count, self.make_button)),
            ("Target", row(self.name, self.name_button)),
        )
        self.widget = group("Your own landmark set", fields, self.bar.widget)

    def _make(self) -> None:
        recording, folder = self._workspace.recording, self.folder.path
        if recording is None or not recording.info.tracked_frames:
            self.bar.notice.warn(
                "Open a tracked recording first. One that lacks its calibration takes it under Options."
            )
        elif folder is None:
            self.bar.notice.warn("Choose a folder to save the set in.")
        else:
            count = get(self.count, "value") or None
            arguments = {"source": source_of(recording), "out": str(folder.resolve()), "count": count}
            self.bar.start("guidance.make_set", arguments, lent=[recording], on_done=self._adopt)

    def _name_target(self) -> None:
        session, name, folder = self._session, get(self.name, "text").strip(), self.folder.path
        pose, shape = session.image_to_set, self._workspace.display.follower.shape
        if not name:
            self.bar.notice.warn("Type a name for the plane.")
        elif pose is None or shape is None:
            self.bar.notice.warn("Locate the recording, and go to a frame that has a pose.")
        elif session.is_shipped and folder is None:
            self.bar.notice.warn("A shipped set stays as it is: choose a folder to save your copy in.")
        else:

            def done(written: str) -> None:
                session.choose_target(name)
                self._adopt(written)

            out = str(folder.resolve()) if session.is_shipped and folder else session.landmarks
            picture_to_set, picture_shape = (
                session.estimate.of_picture(pose, shape) if session.estimate else (pose, shape)
            )
            arguments = {
                "landmarks": session.landmarks,
                "name": name,
                "image_to_model": picture_to_set,
                "shape": tuple(picture_shape),
            }
            self.bar.start("guidance.name_target", {**arguments, "out": out}, on_done=done)

    def _adopt(self, folder: str) -> None:
        self._session.choose_set(folder)
        self.bar.notice.say(f"Saved in {folder}")
