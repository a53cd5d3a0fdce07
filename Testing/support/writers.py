"""Every command that writes a folder of results, as a call on tiny inputs."""

import importlib.util
from dataclasses import replace

import nrrd
import numpy as np
from PIL import Image, ImageDraw

from support.old_release import OLD, copy_old
from support.sweeps import write_sweep
from USQualityGuidanceLib.core import output_kinds as kinds
from USQualityGuidanceLib.core.geometry import rigid
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.io.readers import open_recording

HAS_TORCH = importlib.util.find_spec("monai") is not None
KINDS = {
    "score": kinds.AUDIT,
    "train quality": kinds.QUALITY_MODEL,
    "landmarks": kinds.LANDMARK_SET,
    "locate": kinds.POSES,
    "review export": kinds.EXPORT,
    "gaze": kinds.GAZE_CHECK,
    "simulate": kinds.SCAN,
    "compare": kinds.COMPARISON,
    "demo": kinds.DEMO,
    "train reconstruction": kinds.QUALITY_MODEL,
    "train roi": kinds.ROI_MODEL,
    "train guidance": kinds.GUIDANCE_MODEL,
    "evaluate quality": kinds.QUALITY_EVALUATION,
    "evaluate guidance": kinds.GUIDANCE_EVALUATION,
}
NEED_TORCH = ("train reconstruction", "train roi", "train guidance", "evaluate quality", "evaluate guidance")


def make_inputs(folder):
    copy_old(folder, "audit")
    nrrd.write(
        str(folder / "volume.nrrd"),
        np.random.default_rng(0).integers(1, 255, (30, 30, 24), np.uint8),
        {"spacings": [3, 3, 3]},
    )
    (folder / "gaze.csv").write_text("time_s,x,y\n0,10,10\n1,20,20\n2,30,30\n")
    frames = list(open_recording(OLD / "scan" / "scan.mha").frames(0, 8))
    shifted = [
        replace(frame, image_to_reference=rigid(np.eye(3), (1, 0, 0)) @ frame.image_to_reference) for frame in frames
    ]
    write_sweep(folder / "queries.mha", shifted)
    (folder / "outlined").mkdir()
    for number in range(11):
        mask = Image.new("L", (64, 48))
        ImageDraw.Draw(mask).ellipse((10 + number, 10, 40 + number, 35), 200)
        for name in (f"{number}.png", f"{number}_mask.png"):
            mask.save(folder / "outlined" / name)
    return folder


def command(name, inputs, out):
    """The words that replace whatever this command made earlier in `out`."""
    scan, scans, model = OLD / "scan" / "scan.mha", OLD / "scans", OLD / "model"
    good = [*sorted(scans.glob("*/[ab].jpg")), "--false-flag-rate", 0.25]
    small = [f"--set={setting}" for setting in ("size=32", "widths=8 8 16 16", "code=8", "batch=4", "roi=none")]
    words = {
        "score": ["score", scans / "0", "--model", model],
        "train quality": ["train", "quality", *good],
        "landmarks": ["landmarks", OLD / "set", "--target", "another=1"],
        "locate": ["locate", scans / "0" / "a.jpg", "--landmarks", OLD / "set", "--target", "mine"],
        "review export": ["review", "export", inputs / "audit"],
        "gaze": ["gaze", scan, inputs / "gaze.csv"],
        "simulate": ["simulate", "--volume", inputs / "volume.nrrd", "--duration=1", "--width=64", "--height=48"],
        "compare": ["compare", OLD / "run"],
        "demo": ["demo", "--no-views"],
        "train reconstruction": ["train", "quality", *good, "--method=reconstruction", "--steps=1", *small],
        "train roi": ["train", "roi", inputs / "outlined", "--steps=1"],
        "train guidance": ["train", "guidance", scan, inputs / "queries.mha", "--steps=1"],
        "evaluate quality": ["evaluate", "quality", "--model", model, "--good", *good[:2], "--bad", scans / "3/c.jpg"],
        "evaluate guidance": ["evaluate", "guidance", scan, "--queries", inputs / "queries.mha", "--count=5"],
    }[name]
    return [*map(str, words), "--out", str(out), "--overwrite"]


def write_stand_in(folder, kind, names=("report.html", "scores.csv", "poses.csv", "models/memory.safetensors")):
    """A result of this kind as the rule sees one: files, and the record that names them."""
    with Output(folder, kind, {"input": "earlier"}).writing() as new:
        for name in names:
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(f"the earlier {name}")
    return folder
