"""Opens and scores a simulated scan through the real panel, and times what the user waits for."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from USQualityGuidanceLib import score
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.pipeline.simulating import ScanSettings, simulated_scan

FPS = 30


def write_scan(path, seconds, width, height):
    """Two rendered seconds, played forwards and backwards: rendering every frame would outlast the benchmark."""
    settings = ScanSettings(motion="wander", duration_s=2, fps=FPS, width=width, height=height)
    frames = list(simulated_scan(settings).frames())
    frames += frames[-2:0:-1]
    with PlusWriter(path, simulated=True) as writer:
        for n in range(seconds * FPS):
            frame = frames[n % len(frames)]
            writer.append(frame.pixels, n / FPS, {"ImageToReference": frame.image_to_reference})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--size", type=int, nargs=2, default=(1008, 784))
    args = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
    from USQualityGuidanceLib.ui.panel import Panel
    from USQualityGuidanceLib.ui.viewer_host import ViewerHost

    application, stage = QApplication([]), OffscreenStage()
    panel = Panel(ViewerHost(stage))
    panel.widget.show()
    application.processEvents()
    workspace = panel.workspace

    def timed(name, action):
        turns_ms, started, cpu = [], time.perf_counter(), time.process_time()
        action()
        while workspace.busy:
            turn = time.perf_counter()
            application.processEvents()
            turns_ms.append(1000 * (time.perf_counter() - turn))
            time.sleep(0.002)
        taken_s = time.perf_counter() - started
        print(
            f"{name}: {taken_s:.2f} s ({args.seconds / taken_s:.1f}x real time), {time.process_time() - cpu:.2f} s of "
            f"it in the UI process; a turn of the event loop: {np.percentile(turns_ms, 99):.1f} ms at the 99th "
            f"percentile, {max(turns_ms):.1f} ms at most"
        )

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scan.mha")
        write_scan(path, args.seconds, *args.size)
        print(f"{args.seconds} s of simulated video, {args.size[0]}x{args.size[1]} at {FPS} frames a second")
        timed("open, with the worker's start", lambda: workspace.open(path))
        tab = panel.show_tab("Quality")
        timed("score, with the model's loading", tab.score)
        timed("score again", tab.score)
        steps_ms = []
        for clip in workspace.scores:
            started = time.perf_counter()
            workspace.show_frame(clip.last_frame)
            steps_ms.append(1000 * (time.perf_counter() - started))
        print(f"go to a clip, drawing aside: {np.median(steps_ms):.1f} ms (median of {len(steps_ms)})")
        panel.close()
        started = time.perf_counter()
        score(path)
        print(f"the Python API on the same file, with the model's loading: {time.perf_counter() - started:.2f} s")
    stage.close()


if __name__ == "__main__":
    main()
