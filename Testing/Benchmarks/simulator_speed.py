"""Times the simulator and `usqg demo`. Give a 3D volume to time reslicing on it instead of on noise."""

import argparse
import subprocess
import sys
import tempfile
import time

import numpy as np

from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceLib.simulation.scanner import random_look


def frame_ms(scanned, centre, shape):
    rng, times_s = np.random.default_rng(0), []
    for pose in random_poses(centre, shape, 100, rng):
        look, start = random_look(rng), time.perf_counter()
        scanned.render(pose, shape, look, rng)
        times_s.append(time.perf_counter() - start)
    return 1000 * np.median(times_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volume", nargs="?")
    path = parser.parse_args().volume
    start = time.perf_counter()
    phantom = Phantom()
    print(f"building a phantom: {time.perf_counter() - start:.1f} s")
    noise = np.random.default_rng(0).integers(1, 255, (211, 232, 153), np.uint8)
    volume = Volume.load(path) if path else Volume(noise, np.diag([0.5, 0.5, 0.5, 1.0]))
    for shape in ((96, 128), (480, 640), (784, 1008)):
        simulated = frame_ms(phantom, phantom.fetus.plane("transventricular", shape), shape)
        resliced = frame_ms(volume, volume.central_plane(shape), shape)
        print(f"a {shape[1]}x{shape[0]} frame, median: phantom {simulated:.1f} ms, volume {resliced:.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "USQualityGuidanceLib.cli", "demo", "--out", folder], check=True)
        print(f"usqg demo: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
