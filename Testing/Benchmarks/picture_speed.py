"""Processor time that reading the picture, and watching it for a freeze, add to a frame of simulated video."""

import time
from dataclasses import replace
from statistics import median

import cv2
import numpy as np

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.picture.freeze import ChangeWatch
from USQualityGuidanceLib.picture.reader import PictureReader
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan
from USQualityGuidanceTraining.picture.presentations import PRESENTATIONS

KINDS = ("a scanner's screen", "wide black margins", "upside down on a screen", "non-square pixels", "an amber tint")
_RUNS = 5


def ms_a_frame(frames: list[Frame]) -> float:
    reader, changes, began_s = PictureReader(), ChangeWatch(), time.process_time()
    for frame in frames:
        changes.is_new(reader.read(frame).pixels, frame.time_s or 0.0)
    return 1000 * (time.process_time() - began_s) / len(frames)


def main() -> None:
    cv2.setNumThreads(1)
    scan = simulated_scan(ScanSettings(motion="wander", duration_s=4, width=1008, height=784))
    clean = [replace(frame, image_to_reference=None) for frame in scan.frames()]
    print("| Video at 30 frames a second | Size | ms a frame |\n|---|---|---|")
    for kind in ("a clean picture", *KINDS):
        frames = clean
        if kind in PRESENTATIONS:
            shown = (PRESENTATIONS[kind](frame.pixels, np.random.default_rng(0)) for frame in clean)
            frames = [one.frame(frame.index, frame.time_s) for one, frame in zip(shown, clean, strict=True)]
        rows, columns = frames[0].pixels.shape
        print(f"| {kind} | {columns}x{rows} | {median(ms_a_frame(frames) for _ in range(_RUNS)):.2f} |")


if __name__ == "__main__":
    main()
