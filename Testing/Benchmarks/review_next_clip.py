"""Time from a verdict key to the next clip drawn in the slice view, through the real panel.

The time includes writing the rating to the disk and drawing the view. The scans are made-up speckle at 30 frames a
second, with invented flags, and every clip is as long as a clip can be.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import av
import numpy as np

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import USQualityGuidanceLib as usqg
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.scores import write_scores
from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
from USQualityGuidanceLib.ui.viewer.window import ViewerWindow

FPS, FRAMES, WIDTH, HEIGHT = 30, 180, 1008, 784


def write_results(folder: Path, count: int) -> None:
    coarse = np.random.default_rng(0).integers(0, 160, (HEIGHT // 4, WIDTH // 4), np.uint8)
    texture, first = coarse.repeat(4, 0).repeat(4, 1), folder / "0.mp4"
    with av.open(str(first), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for number in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(texture, number, 1), "gray")))
        container.mux(stream.encode())
    scores = []
    for number in range(count):
        path = folder / f"{number}.mp4"
        path.write_bytes(first.read_bytes() + bytes(number))  # Another length makes another recording.
        for start in range(0, FRAMES - 59, 15):
            place = (start, start + 59, start / FPS, (start + 59) / FPS)
            scores.append(ClipScore(str(path), *place, State.OK, "transventricular", 1.0, 1.0, True))
    write_scores(folder / "scores.csv", scores)


def run_events(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=8, help="verdicts at each pace")
    count = parser.parse_args().clips
    application = QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        write_results(Path(scratch), 2 * count + 1)
        usqg.review_queue(scratch)
        window = ViewerWindow(OffscreenStage())
        window.show()
        window.activateWindow()
        application.processEvents()
        tab = window.panel.show_tab("Review")
        tab.open(scratch)
        tab.rater.setText("benchmark")

        def drawn_ms(began_s: float) -> float:
            while not tab.page.viewing.ready:
                if tab.page.viewing.error:
                    raise SystemExit(tab.page.viewing.error)
                run_events(0.002)
            window.stage.slice_view.capture()
            return 1000 * (time.perf_counter() - began_s)

        began_s = time.perf_counter()
        tab.start()
        print(f"First clip, with the worker's start: {drawn_ms(began_s):.0f} ms")
        print(f"Each clip is {FRAMES} frames of {WIDTH}x{HEIGHT} H.264.")
        for watch_s in (2.0, 0.5):
            times_ms = []
            for _ in range(count):
                run_events(watch_s)
                began_s = time.perf_counter()
                QTest.keyClick(tab.page.widget, Qt.Key_A)
                times_ms.append(drawn_ms(began_s))
            print(f"Next clip after {watch_s:g} s: median {np.median(times_ms):.0f} ms, worst {max(times_ms):.0f} ms")
        print(f"{tab.page.sitting.done} ratings saved. Target: under 200 ms.")
        window.close()


if __name__ == "__main__":
    main()
