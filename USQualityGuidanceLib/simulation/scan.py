"""A simulated scan: a recording that renders its frames as they are asked for, and knows the truth about each."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import AnyPath, Matrix, Points
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.simulation.anatomy import DEFAULT_AGE_WEEKS, Fetus
from USQualityGuidanceLib.simulation.gaze import simulate_gaze
from USQualityGuidanceLib.simulation.paths import Phase, ProbePath, Timing, ease, hand_path, wandering_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, LINEAR, Look, Shape, Sliceable

PROBES = {"curvilinear": CURVILINEAR, "linear": LINEAR}
MOTIONS = ("hand", "wander")
NOISE = 0.04

_MOVE_S = 0.5
_FOLLOW_S = 2.5
"""How long the fetus takes to move, and how long the hand takes to follow it."""


@dataclass(frozen=True)
class ScanSettings:
    seed: int = 0
    """Picks the fetus, the path and the speckle."""
    volume: AnyPath | None = None
    """A real 3D volume to scan in place of the phantom."""
    age_weeks: float | None = None
    """The phantom's; 24 by default."""
    plane: str | None = None
    """The phantom's plane to look for; transventricular by default. In a volume it is the central one."""
    motion: str = "hand"
    """`hand` searches, approaches, settles and freezes; `wander` roams around the plane."""
    duration_s: float = 14.0
    fps: float = 30.0
    width: int = 640
    height: int = 480
    probe: str = "curvilinear"
    unknown_reference: bool = False
    """Whether the tracker's Reference frame is somewhere at random, instead of being the model frame."""
    fetus_move_mm: float = 0.0
    """How far the fetus moves, halfway through."""

    def __post_init__(self) -> None:
        for name, value, least, most in (
            ("seed", self.seed, 0, 2**31),
            ("duration in seconds", self.duration_s, 1, 3600),
            ("frame rate", self.fps, 1, 120),
            ("width in pixels", self.width, 32, 4096),
            ("height in pixels", self.height, 32, 4096),
            ("fetus's move in mm", self.fetus_move_mm, 0, 100),
            ("ratio of width to height", self.width / max(self.height, 1), 0.25, 4),
        ):
            if not least <= value <= most:
                raise UsageError(f"the {name} must be from {least} to {most}, not {value:g}")
        for name, word, words in (("probe", self.probe, PROBES), ("motion", self.motion, MOTIONS)):
            if word not in words:
                raise UsageError(f'the {name} must be {" or ".join(words)}, not "{word}"')
        if self.volume is not None and (self.plane is not None or self.age_weeks is not None):
            raise UsageError("a plane and an age belong to the phantom: a volume is scanned around its central plane")

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    def fetus(self) -> Fetus:
        return Fetus(self.seed, DEFAULT_AGE_WEEKS if self.age_weeks is None else self.age_weeks)


class SimulatedScan(Recording):
    """`path` holds the true poses. Any frame is the same however often, and in whatever order, it is asked for."""

    def __init__(
        self,
        scanned: Sliceable,
        path: ProbePath,
        shape: Shape,
        look: Look,
        *,
        source: str = "simulated scan",
        image_to_reference: Matrix | None = None,
        gaze: Points | None = None,
    ) -> None:
        self.path, self.gaze = path, gaze
        self.image_to_reference = path.image_to_model if image_to_reference is None else image_to_reference
        self._scanned, self._shape, self._look = scanned, shape, look
        self._last_live = path.phases.index(Phase.FROZEN) - 1 if Phase.FROZEN in path.phases else len(path)
        duration_s = float(path.times_s[-1])
        self.info = RecordingInfo(source, len(path), shape[1], shape[0], duration_s, len(path), simulated=True)

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        for index in range(len(self.path))[max(start, 0) : stop]:
            shown = min(index, max(self._last_live, 0))
            rng = np.random.default_rng([self._look.texture_seed, shown])
            pixels = self._scanned.render(self.path.image_to_model[shown], self._shape, self._look, rng)
            yield Frame(index, float(self.path.times_s[index]), pixels, self.image_to_reference[index])


def simulated_scan(settings: ScanSettings | None = None) -> SimulatedScan:
    settings = settings or ScanSettings()
    rng, shape = np.random.default_rng([settings.seed, 3]), settings.shape
    scanned, target, structures_mm = _subject(settings)
    if settings.motion == "hand":
        timing = Timing().lasting(settings.duration_s)
        aimed = hand_path(target, shape, rng, timing, fps=settings.fps)
    else:
        aimed = wandering_path(target, shape, settings.duration_s, rng, fps=settings.fps)

    direction = rng.standard_normal(3)
    move_mm = settings.fetus_move_mm * direction / np.linalg.norm(direction)
    since_s = aimed.times_s[:, None] - settings.duration_s / 2
    in_womb = _shifts(ease(since_s / _FOLLOW_S) * move_mm) @ aimed.image_to_model
    path = ProbePath(aimed.times_s, _shifts(-ease(since_s / _MOVE_S) * move_mm) @ in_womb, aimed.phases)
    somewhere = geometry.rigid(Rotation.from_quat(rng.standard_normal(4)).as_matrix(), rng.uniform(-300, 300, 3))
    return SimulatedScan(
        scanned,
        path,
        shape,
        Look(PROBES[settings.probe], noise=NOISE, texture_seed=settings.seed),
        image_to_reference=somewhere @ in_womb if settings.unknown_reference else in_womb,
        gaze=simulate_gaze(path, shape, structures_mm, rng),
    )


def _subject(settings: ScanSettings) -> tuple[Sliceable, Matrix, Points]:
    """What is scanned, the plane looked for, and the points that draw the eye."""
    if settings.volume is None:
        fetus = settings.fetus()
        # The field of view fits the anatomy in its narrower direction, whatever the frame's proportions.
        width_mm = fetus.scale * max(120.0, 90.0 * settings.width / settings.height)
        target = fetus.plane(settings.plane or "transventricular", settings.shape, width_mm)
        return Phantom(fetus.seed, fetus.age_weeks), target, np.array(list(fetus.structures_mm.values()))
    volume = Volume.load(settings.volume)
    small = (48, 64)
    pose = volume.central_plane(small)
    corners = cv2.goodFeaturesToTrack(volume.render(pose, small, Look(fill_grey=0.0)), 8, 0.05, 6)
    pixels = np.zeros((0, 3)) if corners is None else np.pad(corners.reshape(-1, 2), [(0, 0), (0, 1)])
    return volume, volume.central_plane(settings.shape), geometry.transform_points(pose, pixels)


def _shifts(translations_mm: Points) -> Matrix:
    return geometry.rigid(np.broadcast_to(np.eye(3), (len(translations_mm), 3, 3)), translations_mm)
