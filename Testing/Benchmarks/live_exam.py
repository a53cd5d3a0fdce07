"""Whether the live checklist ticks off real planes that are held, and nothing in a sweep that only passes one.

Held-out stills of a head, an abdomen and a femur are each moved as by a steady hand for 4 s, on one screen. The sweeps
go through the real head volumes at a steady speed. Each stream goes over a real socket.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from USQualityGuidanceLib import live
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.io.live_summary import PlaneRecord
from USQualityGuidanceLib.io.protocol import AUTO
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.pipeline.live.replay import replaying
from USQualityGuidanceLib.pipeline.live.types import LiveImage
from USQualityGuidanceLib.simulation.paths import Phase, ProbePath, offset_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scan import NOISE, SimulatedScan
from USQualityGuidanceLib.simulation.scanner import Look
from USQualityGuidanceTraining.quality.moved_stills import moved_frames
from USQualityGuidanceTraining.quality.stills import Still, fetal_planes

PLANES = ("transventricular", "abdomen", "femur")
HOLD_S, FPS, SHAPE = 4.0, 15, (480, 640)
SWEEP_MM = 60


def checklist_of(recording: Recording, model: str) -> dict[str, PlaneRecord]:
    images = []
    with tempfile.TemporaryDirectory() as folder, replaying(recording) as port:
        return live(
            folder,
            port,
            model=model,
            on_event=lambda event: images.append(event.arrived_s) if isinstance(event, LiveImage) else None,
            stop=lambda: len(images) == recording.info.frames,
            patience_s=600,  # Nothing is dropped, so the result does not depend on the machine's speed.
        ).planes


def held_in_turn(stills: Sequence[Still], seed: int) -> Recording:
    screens = (np.asarray(ImageOps.pad(Image.fromarray(still.pixels), SHAPE[::-1])) for still in stills)
    frames = [frame for screen in screens for frame in moved_frames(screen, seed, fps=FPS, duration_s=HOLD_S)]
    return ArrayRecording(frames, fps=FPS, simulated=True)


def sweep(path: Path) -> Recording:
    volume, count = Volume.load(path), round(HOLD_S * FPS)
    offsets = np.outer(np.linspace(-0.5, 0.5, count), [0, 0, SWEEP_MM, 0, 0, 0])
    poses = offset_poses(volume.central_plane(SHAPE), SHAPE, offsets)
    return SimulatedScan(
        volume, ProbePath(np.arange(count) / FPS, poses, (Phase.SEARCH,) * count), SHAPE, Look(noise=NOISE)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds fetal_planes and fetal_head_volumes")
    parser.add_argument("--model", default=AUTO)
    parser.add_argument("--part", choices=("validation", "test"), default="test")
    parser.add_argument("--exams", type=int, default=20)
    args = parser.parse_args()
    random, held_out = np.random.default_rng(0), [still for still in fetal_planes(args.data) if still.part == args.part]
    drawn = [random.permutation([n for n, still in enumerate(held_out) if still.plane == plane]) for plane in PLANES]
    exams = list(zip(*drawn, strict=False))[: args.exams]
    in_time, wrong = dict.fromkeys(PLANES, 0), 0
    for seed, numbers in enumerate(exams):
        records = checklist_of(held_in_turn([held_out[number] for number in numbers], seed), args.model)
        ticked = {plane: record.reached_s for plane, record in records.items() if record.reached_s is not None}
        print(f"exam {seed + 1}: {ticked}", flush=True)
        for plane, reached_s in ticked.items():
            if plane == PLANES[int(reached_s // HOLD_S)]:
                in_time[plane] += 1
            else:
                wrong += 1
    print(f"Of {len(exams)} exams, ticked off within the plane's own {HOLD_S:g} s: {in_time}; other ticks: {wrong}")
    for path in sorted((args.data / "fetal_head_volumes").glob("*.nrrd")):
        ticked_planes = [plane for plane, record in checklist_of(sweep(path), args.model).items() if record.best]
        print(f"A sweep of {SWEEP_MM} mm through {path.name} ticks off: {', '.join(ticked_planes) or 'nothing'}")


if __name__ == "__main__":
    main()
