"""What the demo found, beside what the simulator knows to be true."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.results import ClipScore, PoseEstimate
from USQualityGuidanceLib.guidance.directions import Directions, directions_to
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.simulation.paths import Phase, ProbePath

MOVING_PHASES = (Phase.SEARCH, Phase.APPROACH, Phase.SETTLED)


@dataclass(frozen=True, eq=False)
class DemoResult:
    recording: Path
    model: Path
    model_digest: str
    shape: tuple[int, int]
    truth: ProbePath
    clips: Sequence[ClipScore]
    poses: Sequence[PoseEstimate]
    """One for each frame."""
    landmarks: SetOverview
    target: Target
    home: Path
    """The demo's folder. Until the demo ends, its files lie in another."""

    @property
    def folder(self) -> Path:
        return self.recording.parent

    def at_home(self, path: Path) -> Path:
        """Where one of the demo's files lies in the end."""
        return self.home / path.relative_to(self.folder)

    def clips_in(self, phase: Phase) -> list[ClipScore]:
        """The scored clips that lie wholly within the phase."""
        phases = self.truth.phases
        scored = (clip for clip in self.clips if clip.quality is not None)
        return [clip for clip in scored if phases[clip.first_frame or 0] == phases[clip.last_frame or 0] == phase]

    def median_quality(self, phase: Phase) -> float:
        return float(np.median([clip.quality or 0.0 for clip in self.clips_in(phase)]))

    def moment(self, phase: Phase) -> ClipScore:
        """The phase's middle clip."""
        clips = self.clips_in(phase)
        return clips[len(clips) // 2]

    def directions(self, frame: int) -> Directions | None:
        return directions_to(self.target, self.poses[frame], self.shape)

    def errors_mm(self) -> Numbers:
        """How far each frame's estimated probe is from the true one; infinite where there is no pose."""
        pairs = zip((pose.image_to_model for pose in self.poses), self.truth.image_to_model, strict=True)
        return np.array(
            [np.inf if seen is None else geometry.position_error_mm(seen, true, self.shape) for seen, true in pairs]
        )

    def __str__(self) -> str:
        errors_mm = self.errors_mm()
        return (
            f"A simulated scan of {len(self.poses)} frames.\n"
            f"Quality, 0-100: {self.median_quality(Phase.SEARCH):.0f} while searching, "
            f"{self.median_quality(Phase.SETTLED):.0f} once settled on the {self.target.name} plane (medians).\n"
            f"Guidance: {np.mean(errors_mm <= 15):.0%} of frames located within 15 mm, "
            f"with a median error of {np.median(errors_mm):.1f} mm."
        )
