"""Times a clip through the full-size reconstruction model in eager torch, through our engine, and through the default.

The reconstruction network has random weights, since its speed does not depend on them. The clip is simulated.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from USQualityGuidanceLib.networks.engine import load_network
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.reconstruction_export import build_network, export_network
from USQualityGuidanceLib.networks.reconstruction_roi import RoiTransformer
from USQualityGuidanceLib.networks.reconstruction_settings import PRESETS
from USQualityGuidanceLib.quality.clip import CLIP_S, Sample
from USQualityGuidanceLib.quality.finder import RoiFinder
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.reconstruction_input import InputModule, network_input
from USQualityGuidanceLib.quality.region import FINDER_SIZE
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--one-core", action="store_true", help="one thread and CPU time, for a busy machine")
    args = parser.parse_args()
    threads, clock = (1, time.process_time) if args.one_core else (0, time.perf_counter)
    if threads:
        torch.set_num_threads(threads)

    def median_ms(work):
        times = []
        for _ in range(args.repeats + 1):
            began = clock()
            work()
            times.append(clock() - began)
        return 1000 * statistics.median(times[1:])

    frames = list(simulated_scan(ScanSettings(fps=16)).frames(0, round(16 * CLIP_S)))
    settings, default = PRESETS["paper"], QualityModel.load(threads=threads)
    torch.manual_seed(0)
    # The exported file holds half-precision weights, so eager torch gets the same ones.
    network, unit = build_network(settings).half().float().eval(), RoiTransformer(FINDER_SIZE).eval()
    with tempfile.TemporaryDirectory() as scratch:
        export_network(network, settings, Path(scratch, "network.onnx"))
        export_onnx(unit, [torch.zeros(1, 1, *FINDER_SIZE[::-1])], ["region"], Path(scratch, "roi.onnx"))
        engine = load_network(Path(scratch, "network.onnx"), threads)
        inputs = InputModule(settings, RoiFinder(Path(scratch, "roi.onnx")))

    def prepare():
        return network_input(inputs([Sample(frame) for frame in frames], CLIP_S).pixels, settings)

    clip = prepare()
    with torch.inference_mode():
        expected = network(torch.from_numpy(clip))
        eager_ms = median_ms(lambda: network(torch.from_numpy(clip)))
    difference = max(np.abs(ours - theirs.numpy()).max() for ours, theirs in zip(engine(clip), expected, strict=True))
    engine_ms, input_ms = median_ms(lambda: engine(clip)), median_ms(prepare)
    default_ms = median_ms(lambda: default.assess([Sample(frame) for frame in frames], CLIP_S))
    print("| A fresh 640x480 clip, with region and gaze | Network, ms | Whole clip, ms | Times faster: network, clip |")
    print("|---|---|---|---|")
    eager_whole_ms, whole_ms = eager_ms + input_ms, engine_ms + input_ms
    print(f"| `paper` preset, eager torch | {eager_ms:.0f} | {eager_whole_ms:.0f} | |")
    ratios = f"{eager_ms / engine_ms:.1f}, {eager_whole_ms / whole_ms:.1f}"
    print(f"| `paper` preset, our engine | {engine_ms:.0f} | {whole_ms:.0f} | {ratios} |")
    print(f"| The default method | | {default_ms:.0f} | {eager_whole_ms / default_ms:.1f} |")
    print(f"\nThe largest difference between the engine's outputs and eager torch's is {difference:.1e}.")


if __name__ == "__main__":
    main()
