"""Simulated recordings, stills and streams to time."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.geometry import probe_to_model, rotation_about
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

FPS = 30
USQG = (sys.executable, "-m", "USQualityGuidanceLib.cli")


def there_and_back(width: int, height: int, seconds: float = 2, seed: int = 0) -> list[Frame]:
    """A wandering scan, forwards and then backwards, so that it can be repeated with no jump."""
    settings = ScanSettings(seed, motion="wander", duration_s=seconds, fps=FPS, width=width, height=height)
    frames = list(simulated_scan(settings).frames())
    return frames + frames[-2:0:-1]


def write_recording(path: Path, frames: Sequence[Frame], seconds: float, *, compress: bool = False) -> Path:
    """As PLUS records it: a probe, a reference and a calibration."""
    with PlusWriter(path, simulated=True, compress=compress) as writer:
        for index, frame in zip(range(round(seconds * FPS)), cycle(frames)):
            assert frame.image_to_reference is not None
            probe_to_reference = probe_to_model(frame.image_to_reference, frame.pixels.shape)
            reference_to_tracker = rotation_about([1, 2, 3], 40 + 0.01 * np.sin(index), [200, 0, 0])
            transforms: dict[str, Any] = {
                "ProbeToTracker": reference_to_tracker @ probe_to_reference,
                "ReferenceToTracker": reference_to_tracker,
                "ImageToProbe": np.linalg.solve(probe_to_reference, frame.image_to_reference),
            }
            writer.append(frame.pixels, index / FPS, transforms)
    return path


def write_stills(folder: Path, frames: Sequence[Frame], count: int) -> Path:
    """No two are the same file, since copies would be scored once."""
    folder.mkdir()
    for index, frame in zip(range(count), cycle(frames)):
        Image.fromarray(np.roll(frame.pixels, 2 * index // len(frames), axis=1)).save(folder / f"{index}.jpg")
    return folder


@contextmanager
def served(recording: Path) -> Iterator[int]:
    """`usqg replay` in a process of its own. Gives its loopback port."""
    command = [*USQG, "replay", str(recording), "--port", "0", "--loop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield int(server.stdout.readline().rpartition(":")[2])
        finally:
            server.terminate()


def stream(folder: Path) -> AbstractContextManager[int]:
    """An endless 1008x784 scan with two tools."""
    frames = there_and_back(1008, 784, 4)
    return served(write_recording(folder / "scan.mhd", frames, len(frames) / FPS))
