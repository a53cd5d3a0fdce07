"""A whole exam of the phantom, with the protocol that judges it, for trying a live run with no scanner."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.guidance.storage import load_set
from USQualityGuidanceLib.io.protocol import IN_A_FOLDER, write_protocol
from USQualityGuidanceLib.pipeline.demo import run as demo
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.exam import Hand, simulated_exam
from USQualityGuidanceLib.simulation.scan import SimulatedScan

PROTOCOL = f"rehearsal protocol {__version__}"
"""The name of its folder, which is kept beside the runs' folders, since fitting its models takes a while."""
PLANES = {"phantom head": "transventricular", "phantom abdomen": "abdomen", "phantom femur": "femur"}
"""The protocol's names for the phantom's planes. Standard names would be left to a network that knows real fetuses."""
_FPS = 24


def rehearsal_protocol(runs: Path, progress: Progress = no_progress) -> Path:
    """Its folder within `runs`. The shipped models flag the phantom, so those that it lacks are fitted on phantoms."""

    def report(number: int, done: float, message: str) -> None:
        progress((number + done) / len(PLANES), message)

    folder = runs / PROTOCOL
    for number, (name, plane) in enumerate(PLANES.items()):
        try:
            QualityModel.load(folder / name)
        except UsqgError:
            demo.fit_phantom_model(folder / name, partial(report, number), plane=plane, name=name)
    write_protocol(folder / IN_A_FOLDER, {name: name for name in PLANES})
    return folder


def rehearsal_locator() -> Locator:
    """On the phantom's set, with a target for each of the protocol's planes."""
    landmarks = load_set(demo.LANDMARKS)
    targets = {name: replace(landmarks.target(plane), name=name) for name, plane in PLANES.items()}
    return open_locator(replace(landmarks, targets=targets), threads=1)


def rehearsal_scan(hand: Hand | None = None, fps: float = _FPS) -> SimulatedScan:
    return simulated_exam(list(PLANES.values()), hand or Hand(), replace(demo.SCAN, fps=fps))
