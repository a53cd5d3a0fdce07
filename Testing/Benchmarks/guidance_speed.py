"""Times one frame of guidance, resize and search included, against the paper's full-size network in eager torch."""

import time

import numpy as np

from USQualityGuidanceLib.guidance.confidence import Calibration
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.pipeline.locating import open_locator
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan


def milliseconds(job, items):
    times = []
    for item in items:
        began = time.perf_counter()
        job(item)
        times.append(1e3 * (time.perf_counter() - began))
    return np.array(times[2:])


def main():
    slowest = 0.0
    for width, height in ((640, 480), (1008, 784)):
        frames = list(simulated_scan(ScanSettings(width=width, height=height)).frames(0, 200))
        for name in ("head", "phantom"):
            usual = open_locator(name)
            # The head set would call these frames unknown, and skip the blending that is to be timed.
            locator = Locator(usual.landmarks, usual.model, calibration=Calibration((0,) * 5, -1, -1, -1))
            times = milliseconds(locator.push, frames)
            slowest = max(slowest, times.mean())
            print(
                f"{width}x{height}, tracked, {len(usual.landmarks)} {name} landmarks: mean {times.mean():.2f} ms, "
                f"median {np.median(times):.2f} ms, 99th percentile {np.percentile(times, 99):.2f} ms"
            )

    import torch

    from USQualityGuidanceLib.networks.transformer_vlad import TransformerVlad, settings_for

    network = TransformerVlad(settings_for("transformer-vlad", "paper")).eval()
    with torch.no_grad():
        paper = np.median(milliseconds(network, torch.rand(9, 1, 1, *network.settings.input_shape)))
    print(
        f"transformer-vlad in eager torch, the network alone: {paper:.0f} ms, {paper / slowest:.0f} times the slowest"
    )


if __name__ == "__main__":
    main()
