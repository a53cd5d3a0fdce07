"""The sender of the live benchmarks: `usqg replay`, in a process of its own, of a 1008x784 scan with two tools."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.geometry import probe_to_model, rotation_about
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

SCAN = ScanSettings(motion="wander", duration_s=4, fps=30, width=1008, height=784)


@contextmanager
def sender(folder: Path) -> Iterator[int]:
    """Gives the loopback port. The scan runs forwards and backwards, so that its loop has no jump."""
    frames = list(simulated_scan(SCAN).frames())
    with PlusWriter(folder / "scan.mhd", simulated=True) as writer:
        for index, frame in enumerate(frames + frames[-2:0:-1]):
            probe_to_reference = probe_to_model(frame.image_to_reference, SCAN.shape)
            reference_to_tracker = rotation_about([1, 2, 3], 40 + 0.01 * np.sin(index), [200, 0, 0])
            tools = {
                "ProbeToTracker": reference_to_tracker @ probe_to_reference,
                "ReferenceToTracker": reference_to_tracker,
            }
            calibration = {"ImageToProbe": np.linalg.solve(probe_to_reference, frame.image_to_reference)}
            writer.append(frame.pixels, index / SCAN.fps, tools | calibration)
    del frames
    command = [sys.executable, "-m", "USQualityGuidanceLib.cli", "replay", str(writer.path), "--port", "0", "--loop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline().rpartition(":")[2])
        finally:
            server.terminate()
