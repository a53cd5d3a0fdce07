"""What the Guidance tab's parts share: the chosen set and target, and the open recording's poses."""

from pathlib import Path
from typing import TYPE_CHECKING

from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.pipeline.guidance.pose_table import PoseTable
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.storage.stored_poses import Located, load_poses, store_poses
from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.workspace import Workspace, source_of

if TYPE_CHECKING:
    from USQualityGuidanceLib.guidance.target import Target

SHIPPED_SETS = {"head": "Real fetal heads (shipped)", "phantom": "The simulator's phantom (shipped)"}


class GuidanceSession:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.bar = JobBar(workspace.worker)
        self.overview: SetOverview | None = None
        """Of the chosen set; None until the worker has read it."""
        self.located: Located | None = None
        """The open recording's stored poses, whichever set they were found with."""
        self.changed = Signal()
        self._asked_for: str | None = None
        workspace.recording_changed.connect(self._adopt_recording)

    @property
    def landmarks(self) -> str:
        """The set's name or folder. Until the user chooses, it is the shipped one that fits the recording."""
        recording = self._workspace.recording
        fitting = "phantom" if recording is not None and recording.info.simulated else "head"
        return str(self._workspace.settings.get("landmarks") or fitting)

    @property
    def is_shipped(self) -> bool:
        return self.landmarks in SHIPPED_SETS or resource_path("Landmarks") in Path(self.landmarks).parents

    @property
    def target(self) -> "Target | None":
        """The chosen one if the set has it, or else its first. An empty name chooses none."""
        name = self._workspace.settings.get("target")
        if self.overview is None or name == "":
            return None
        return self.overview.targets.get(name) or next(iter(self.overview.targets.values()), None)

    @property
    def poses(self) -> PoseTable | None:
        """Only if they are in the chosen set's frame. A saved scene shows them even when the set is gone."""
        located, overview = self.located, self.overview
        if located is None:
            return None
        same = located.landmarks == self.landmarks if overview is None else located.digest == overview.digest
        return located.poses if same else None

    @property
    def estimate(self) -> PoseEstimate | None:
        """Of the frame that the slice view shows."""
        poses, workspace = self.poses, self._workspace
        return None if poses is None or workspace.frame is None or not workspace.showing else poses.at(workspace.frame)

    @property
    def image_to_set(self) -> Matrix | None:
        """The best pose of that frame: the tracker's, once it is registered."""
        if (estimate := self.estimate) is None:
            return None
        return estimate.image_to_model if estimate.tracked_image_to_model is None else estimate.tracked_image_to_model

    def choose_set(self, landmarks: str) -> None:
        """Reads it afresh, since its folder may have changed."""
        self._workspace.settings.set("landmarks", landmarks)
        self._drop_set()
        self.load()

    def choose_target(self, name: str) -> None:
        self._workspace.settings.set("target", name)
        self.changed.emit()

    def load(self) -> None:
        """Has the chosen set read, unless that has been done or tried."""
        if self._asked_for != self.landmarks:
            self._asked_for, self.overview = self.landmarks, None
            self.bar.start("guidance.overview", {"landmarks": self.landmarks}, on_done=self._take_set)
            self.changed.emit()

    def locate(self) -> None:
        recording, landmarks = self._workspace.recording, self.landmarks
        if recording is None:
            return

        def done(result: tuple[SetOverview, PoseTable]) -> None:
            self.located = Located(result[1], landmarks, result[0].digest)
            store_poses(recording.sequence, self.located)
            self._take_set(result[0])

        self._asked_for = landmarks
        arguments = {"source": source_of(recording), "landmarks": landmarks}
        self.bar.start("guidance.locate", arguments, lent=[recording], on_done=done)

    def reset(self) -> None:
        self.located = None
        self._drop_set()

    def _drop_set(self) -> None:
        self.bar.abandon()
        self._asked_for = self.overview = None

    def _take_set(self, overview: SetOverview) -> None:
        self.overview = overview
        self.changed.emit()

    def _adopt_recording(self) -> None:
        recording = self._workspace.recording
        self.bar.abandon()
        if self.overview is None or self._asked_for != self.landmarks:
            self._drop_set()
        self.located = None if recording is None else load_poses(recording.sequence)
        self.changed.emit()
