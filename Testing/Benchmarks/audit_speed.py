"""Times `usqg score` on simulated 1008x784 recordings and on folders of stills, and times refusals of bad files."""

import argparse
import contextlib
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import av
import psutil

from USQualityGuidanceLib.benchmarking.inputs import FPS, USQG, there_and_back, write_recording, write_stills
from USQualityGuidanceLib.core.frame import Frame

WIDTH, HEIGHT = 1008, 784
CODECS = {
    "h264.mp4": ("libx264", "yuv420p", {"preset": "veryfast", "crf": "23"}),
    "mpeg4.mp4": ("mpeg4", "yuv420p", {"qmin": "4", "qmax": "4"}),
    "mjpeg.avi": ("mjpeg", "yuvj420p", {"qmin": "4", "qmax": "4"}),
}


def write_video(path: Path, frames: Sequence[Frame], seconds: float) -> Path:
    """Encodes `frames` once, and repeats the packets."""
    codec, pixel_format, options = CODECS[path.name]
    once = path.with_name(f"once.{path.name}")
    with av.open(str(once), "w") as container:
        stream = container.add_stream(
            codec, rate=FPS, options=options, width=WIDTH, height=HEIGHT, pix_fmt=pixel_format
        )
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.pixels, "gray")))
        container.mux(stream.encode())
    with av.open(str(path), "w") as container:
        for repeat in range(round(seconds * FPS / len(frames))):
            with av.open(str(once)) as source:
                if not repeat:
                    stream = container.add_stream_from_template(source.streams.video[0])
                for packet in source.demux():
                    if packet.dts is not None:
                        shift = round(repeat * len(frames) / FPS / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        container.mux(packet)
    return path


def usqg(*words: object) -> tuple[float, float, float]:
    """Seconds from a cold start, CPU seconds, and the peak megabytes of the command with its workers."""
    command = [*USQG, *map(str, words)]
    before, start, peak = psutil.Process().cpu_times(), time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
                process.wait(0.1)
        if bool(process.returncode) != (words[0] == "info"):
            raise RuntimeError(process.stderr.read().decode())
    wall_s, after = time.perf_counter() - start, psutil.Process().cpu_times()
    return wall_s, sum(after[2:4]) - sum(before[2:4]), peak / 1e6


def time_recording(path: Path, seconds: float) -> None:
    wall_s, cpu_s, megabytes = usqg("score", path, "--out", f"{path}.out")
    print(
        f"{path.name:>12}, {seconds:g} s: {seconds / wall_s:4.1f}x real time with start-up, "
        f"{1000 * cpu_s / seconds:3.0f} CPU ms a second, {megabytes:.0f} MB",
        flush=True,
    )


def time_stills(folder: Path, frames: Sequence[Frame], count: int) -> None:
    write_stills(folder, frames, count)
    wall_s, cpu_s, megabytes = usqg("score", folder, "--out", f"{folder}.out")
    print(f"{count:5} stills: {wall_s:.2f} s, {cpu_s:.2f} CPU s, {megabytes:.0f} MB", flush=True)


def time_refusal(path: Path) -> None:
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size // 2)
    wall_s, _, megabytes = usqg("info", path)
    print(f"{path.name:>12}, cut in half: refused in {wall_s:.2f} s with start-up, {megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of each video; 1800 checks memory")
    parser.add_argument("--plus-seconds", type=float, default=20, help="of each PLUS file, at 24 MB a second")
    parser.add_argument("--stills", type=int, nargs="*", default=[1, 100, 1000], help="sizes of the folders")
    args = parser.parse_args()
    frames = there_and_back(WIDTH, HEIGHT, 31 / FPS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in CODECS if args.seconds else ():
            time_recording(write_video(folder / name, frames, args.seconds), args.seconds)
            time_refusal(folder / name)
        for name in ("raw.mhd", "zlib.mha") if args.plus_seconds else ():
            path = write_recording(folder / name, frames, args.plus_seconds, compress=name == "zlib.mha")
            time_recording(path, args.plus_seconds)
            time_refusal(path)
        for count in args.stills:
            time_stills(folder / f"stills{count}", frames, count)


if __name__ == "__main__":
    main()
