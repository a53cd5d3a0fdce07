"""The kinds of result that commands write, and how to know a folder that has no record of its own."""

import re
from dataclasses import dataclass
from pathlib import Path

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Kind:
    key: str
    """Stored in the folder's record, so it never changes."""
    words: str
    signs: tuple[tuple[str, str], ...] = ()
    """Pairs of a file's name and a pattern that its start matches. Any one shows that a folder is of this kind."""
    files: tuple[str, ...] = ()
    """Patterns of the files that release 0.1.0 wrote. Later releases list theirs in the folder's record."""
    replaceable: bool = True
    """False where there is no `overwrite`, as for ratings and recordings, which cannot be made again."""

    def shows_in(self, folder: Path) -> bool:
        return any(starts_like(folder / name, pattern) for name, pattern in self.signs)


def starts_like(path: Path, pattern: str) -> bool:
    try:
        with path.open("rb") as file:
            return re.search(pattern.encode(), file.read(_HEAD_BYTES), re.DOTALL) is not None
    except OSError:
        return False


def _bundle(task: str) -> Kind:
    sign = ("configs/metadata.json", f'"format_version".*"task": "{task}"')
    files = ("configs/metadata.json", "models/*.onnx", "models/*.safetensors")
    return Kind(f"{task} model", f"a {'region-of-interest' if task == 'roi' else task} model", (sign,), files)


_VERSIONED = r'^\{\s*"format_version"'

LIVE_RUN = Kind(
    "live run",
    "a live run",
    (("summary.json", _VERSIONED + '.*"frames_received"'), ("recording.igs.mhd", "USQGFormatVersion")),
    replaceable=False,
)
DEMO = Kind(
    "demo",
    "the demo",
    (("demo.json", _VERSIONED + '.*"simulated"'),),
    (
        *("demo.json", "scan.mha", "scan_config.xml", "scan_gaze.csv", "scan_truth.csv", "scores.csv", "poses.csv"),
        *("report.html", "scene.mrb", "slice_view.png", "3d_view.png", "quality_model.examples.json"),
        *("quality_model/configs/metadata.json", "quality_model/models/*"),
    ),
)
REVIEW = Kind(
    "review",
    "a review",
    (("queue.json", _VERSIONED), ("locations.json", _VERSIONED), ("checklist.json", _VERSIONED)),
    replaceable=False,
)
AUDIT = Kind(
    "audit",
    "an audit",
    ((".audit-journal", ""), ("audit.json", _VERSIONED + '.*"model_digest"')),
    ("audit.json", "scores.csv", "files.csv", "report.html"),
)
LANDMARK_SET = Kind(
    "landmark set",
    "a landmark set",
    (("set.json", _VERSIONED + '.*"stamp"'),),
    ("set.json", "landmarks.csv", "descriptors.safetensors", "coverage.png", "model/configs/*", "model/models/*"),
)
RETRAINED_MODEL = Kind(
    "retrained model", "a model retrained from a review", (("comparison.json", _VERSIONED),), replaceable=False
)
QUALITY_MODEL, GUIDANCE_MODEL, ROI_MODEL = _bundle("quality"), _bundle("guidance"), _bundle("roi")
EXPORT = Kind(
    "export",
    "a review's export",
    (("review.json", _VERSIONED + '.*"has_free_text"'),),
    ("review.json", "clips.csv", "ratings.csv", "criteria.csv", "markups.csv", "agreement.csv", "dictionary.csv"),
)
QUALITY_EVALUATION = Kind(
    "quality evaluation",
    "an evaluation of quality models",
    (("metrics.csv", "table,model,metric,value,low,high,format_version"),),
    ("metrics.csv", "clips.csv", "report.html", "roc.png", "by-class.png", "reconstructions-*.png", "memory-*.png"),
)
GUIDANCE_EVALUATION = Kind(
    "guidance evaluation",
    "an evaluation of guidance models",
    (("recall.csv", "model,search,recall_at_1,"),),
    ("summary.csv", "recall.csv", "recall.png"),
)
GAZE_CHECK = Kind(
    "gaze check",
    "a gaze overlay",
    (("gaze_overlay.png", "^.PNG"),),
    ("gaze_points.csv", "gaze_overlay.png", "gaze_overlay.mp4"),
)
POSES = Kind(
    "poses",
    "a table of poses",
    (("poses.csv", "frame,time_s,state,confidence,landmarks,image_to_model,tracked_image_to_model"),),
    ("poses.csv", "directions.csv"),
)
PEERS = Kind(
    "peers",
    "the benchmark's fitted peers",
    (("peers.json", _VERSIONED), ("transventricular whole frame/images.npz", "")),
)
COMPARISON = Kind("comparison", "a comparison of live runs", (("comparison.csv", "^trainee,expert,run,"),))
SCAN = Kind("simulated scan", "a simulated scan")

KINDS = (
    *(LIVE_RUN, DEMO, REVIEW, AUDIT, LANDMARK_SET, RETRAINED_MODEL, QUALITY_MODEL, GUIDANCE_MODEL, ROI_MODEL, EXPORT),
    *(QUALITY_EVALUATION, GUIDANCE_EVALUATION, GAZE_CHECK, POSES, PEERS, COMPARISON, SCAN),
)
_PARTS = {POSES: (LIVE_RUN, DEMO), QUALITY_MODEL: (RETRAINED_MODEL,)}
"""Kinds whose signs are also among the files of others."""


def kinds_shown(folder: Path) -> list[Kind]:
    """Release 0.1.0 let several commands write to one folder, so there can be more than one."""
    shown = [kind for kind in KINDS if kind.shows_in(folder)]
    return [kind for kind in shown if not set(_PARTS.get(kind, ())) & set(shown)]
