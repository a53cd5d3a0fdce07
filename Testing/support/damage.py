"""Damages a file of each format in seeded ways, reads each, and prints as JSON those that were not handled.

Usage: python -m support.damage FOLDER [TRIES]. It caps its own memory and CPU time.
"""

import json
import re
import resource
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import uid

from support.recordings import (
    as_rgb,
    as_run_lengths,
    frame_fields,
    moving_frames,
    write_dicom,
    write_mha,
    write_nrrd,
    write_video,
)
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.readers import open_recording

MOST_BYTES, MOST_CPU_S = 2 << 30, 300
FRAMES = moving_frames(20, 96, 128)
FIELDS = frame_fields(20, ImageToReference=np.diag([0.2, 0.2, 0.2, 1]))
NRRD_FIELDS = [f"{key}:={value}" for key, value in FIELDS.items()]
H264 = {"crf": "10", "g": "5", "threads": "1"}
WILD = ("0", "-1", "1", "7", "65535", "4294967297", "1.79769e+308", "nan", "9" * 5000)
WILD_IN_DICOM = {
    "Rows": (0, 1, 95, 65535),
    "Columns": (0, 64, 129, 8192),
    "NumberOfFrames": (0, -1, 7, 21, 2**31 - 1),
    "SamplesPerPixel": (0, 2, 3, 65535),
    "BitsAllocated": (0, 1, 16, 65535),
    "BitsStored": (0, 9, 65535),
    "FrameTime": (0, -1, 1e-9, 1e12),
}
DICOM = {
    "plain.dcm": lambda path, **wild: write_dicom(path, FRAMES, **wild),
    "jpeg.dcm": lambda path, **wild: write_dicom(path, as_rgb(FRAMES), "YBR_FULL_422", **wild),
    "rle.dcm": lambda path, **wild: write_dicom(
        path, FRAMES, syntax=uid.RLELossless, fragments=list(map(as_run_lengths, FRAMES)), **wild
    ),
}
WRITERS = {
    "raw.mha": lambda path: write_mha(path, FRAMES, FIELDS),
    "zlib.mha": lambda path: write_mha(path, FRAMES, FIELDS, compress=True),
    "gzip.nrrd": lambda path: write_nrrd(path, FRAMES, "domain domain list", *NRRD_FIELDS),
    **{name: lambda path, write=write: write(path, FrameTime=40) for name, write in DICOM.items()},
    "a.mp4": lambda path: write_video(path, FRAMES, "libx264", options=H264),
    "a.mts": lambda path: write_video(path, FRAMES, "libx264", options=H264),
    "a.mpg": lambda path: write_video(path, FRAMES, "mpeg2video"),
    "a.wmv": lambda path: write_video(path, FRAMES, "wmv2"),
    "sound.mkv": lambda path: write_video(path, FRAMES, sound="aac"),
    "a.avi": lambda path: write_video(path, FRAMES, "mjpeg", "yuvj420p"),
    "a.png": lambda path: Image.fromarray(FRAMES[0]).save(path),
    "a.jpg": lambda path: Image.fromarray(np.hstack(FRAMES)).save(path),
}
SLACK_FRAMES = 6
"""Sound files of these two containers misstate their length by up to a quarter of a second."""
HIDE_A_HOLE = ("raw.mha", "plain.dcm", "a.wmv")
"""Zeros can pass for their pixels."""


def damaged(path, rng, tries):
    """Each kind of damage with the file's bytes after it."""
    data = path.read_bytes()
    for at in rng.integers(len(data) // 10, len(data) * 9 // 10, tries).tolist():
        yield f"cut at {at}", data[:at]
        if path.name not in HIDE_A_HOLE and at + 4096 < len(data):
            yield f"hole at {at}", data[:at] + bytes(4096) + data[at + 4096 :]
    if path.suffix in (".mha", ".nrrd"):
        header = data[: re.search(rb"LOCAL\n|\n\n", data).start()]
        for at in rng.integers(0, len(header) - 512, tries).tolist():
            yield f"hole at {at}", data[:at] + bytes(512) + data[at + 512 :]
        numbers = [found for found in re.finditer(rb"(?<=[ =])[\d.]+", header) if b"Transform" not in _line(found)]
        for found in [*numbers[:6], numbers[-1]]:
            for wild in WILD:
                yield f"{_line(found)} with {wild[:20]}", data[: found.start()] + wild.encode() + data[found.end() :]
    for keyword, values in WILD_IN_DICOM.items() if path.name in DICOM else ():
        for wild in values:
            written = DICOM[path.name](path.with_name("wild.dcm"), **{"FrameTime": 40, keyword: wild})
            yield f"{keyword} {wild}", written.read_bytes()


def _line(found):
    return found.string[found.string.rfind(b"\n", 0, found.start()) + 1 : found.end()]


def outcome(path, sound):
    try:
        recording = open_recording(path, threads=1)
        frames = list(recording.frames())
    except InputError:
        return "refused"
    if (recording.info.duration_s or 0) > 600:
        return "lasts too long"
    if not all(any(np.array_equal(frame.pixels, pixels) for pixels in sound) for frame in frames):
        return "wrong pixels"
    if recording.info.problems:
        return "listed"
    pixels = [frame.pixels for frame in frames]
    is_an_end = np.array_equal(pixels, sound[: len(pixels)]) or np.array_equal(pixels, sound[-len(pixels) :])
    most_lost = SLACK_FRAMES if path.suffix in (".avi", ".mkv") else 0
    return "right" if is_an_end and len(sound) - len(frames) <= most_lost else "frames lost in silence"


def main(folder, tries=4):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_S, MOST_CPU_S))
    warnings.simplefilter("ignore")
    counts, failures = Counter(), []
    for name, write in WRITERS.items():
        path = Path(folder, name)
        write(path)
        sound = [frame.pixels for frame in open_recording(path).frames()]
        for damage, data in damaged(path, np.random.default_rng(0), int(tries)):
            path.with_stem("damaged").write_bytes(data)
            counts[found := outcome(path.with_stem("damaged"), sound)] += 1
            if found not in ("right", "refused", "listed"):
                failures.append(f"{name}, {damage}: {found}")
    print(json.dumps({"counts": counts, "failures": failures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
