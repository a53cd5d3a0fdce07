"""Times the default quality method on simulated scans: a fresh clip, a fit, and a cold start."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan


def seconds(job, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def command(*words):
    subprocess.run([sys.executable, "-m", "USQualityGuidanceLib.cli", *words], check=True, capture_output=True)


def main():
    model = QualityModel.load()
    for width, height in ((640, 480), (1008, 784)):
        frames = [f.pixels for f in simulated_scan(ScanSettings(width=width, height=height)).frames(0, 300)]
        fresh = seconds(lambda frames=frames: usqg.score(frames[:60], model, fps=30), 40)
        longer = seconds(lambda frames=frames: usqg.score(frames, model, fps=30), 5)
        print(
            f"{width}x{height}, 30 frames a second: a fresh clip with ROI and gaze {fresh * 1e3:.1f} ms, "
            f"each further clip {(longer - fresh) / 16 * 1e3:.1f} ms"
        )
    with tempfile.TemporaryDirectory() as name:
        good = Path(name, "good")
        good.mkdir()
        for number, pixels in enumerate(frames):
            Image.fromarray(pixels).save(good / f"{number}.jpg")
        fit = seconds(lambda: command("train", "quality", good, "--out", Path(name, "model")), 1)
        print(f"usqg train quality, {len(frames)} stills of {width}x{height}: {fit:.1f} s")
        cold = seconds(lambda: command("score", good / "0.jpg", "--out", tempfile.mkdtemp(dir=name)), 5)
        print(f"usqg score, one still, from a cold start: {cold:.2f} s")


if __name__ == "__main__":
    main()
