"""Fetal ultrasound clip quality and probe guidance. Each verb is imported on first use."""

import importlib
import os
from typing import Any

# ONNX Runtime reads this once, when it is first imported, and reports usage by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"

_VERBS = {
    "benchmark": "benchmarking.run",
    "demo": "pipeline.demo.run",
    "audit": "pipeline.audit.run",
    "info": "pipeline.info",
    "overlay_gaze": "pipeline.quality.gaze_overlay",
    "score": "pipeline.quality.scoring",
    "train_quality": "pipeline.quality.fitting",
    "simulate": "pipeline.simulating",
    "landmarks": "pipeline.guidance.landmarks",
    "place_landmarks": "pipeline.guidance.landmarks",
    "locate": "pipeline.guidance.locating",
    "live": "pipeline.live.verbs",
    "preflight": "pipeline.live.verbs",
    "replay": "pipeline.live.replay",
    "debrief": "pipeline.live.debrief",
    "compare": "pipeline.compare.verbs",
    "review_queue": "pipeline.review.verbs",
    "review_find": "pipeline.review.verbs",
    "review_merge": "pipeline.review.verbs",
    "review_agreement": "pipeline.review.verbs",
    "review_export": "pipeline.review.verbs",
    "review_retrain": "pipeline.review.retraining",
}

__all__ = ["__version__", *_VERBS]


def __dir__() -> list[str]:
    return sorted({*globals(), *_VERBS})


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_VERBS[name]}"), name)
