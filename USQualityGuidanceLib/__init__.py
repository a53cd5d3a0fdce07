"""Fetal ultrasound clip quality and probe guidance. Each verb is imported on first use."""

import importlib
import os
from typing import Any

# ONNX Runtime reads this once, when it is first imported, and reports usage by default.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"

_VERBS = {
    "benchmark": "benchmarking.run",
    "demo": "pipeline.demo",
    "audit": "pipeline.audit",
    "info": "pipeline.info",
    "overlay_gaze": "pipeline.gaze_overlay",
    "score": "pipeline.scoring",
    "train_quality": "pipeline.fitting",
    "simulate": "pipeline.simulating",
    "landmarks": "pipeline.landmarks",
    "place_landmarks": "pipeline.landmarks",
    "locate": "pipeline.locating",
    "live": "pipeline.live",
    "preflight": "pipeline.live",
    "replay": "pipeline.replay",
    "debrief": "pipeline.debrief",
    "review_queue": "pipeline.review_verbs",
    "review_find": "pipeline.review_verbs",
    "review_merge": "pipeline.review_verbs",
    "review_agreement": "pipeline.review_verbs",
    "review_export": "pipeline.review_verbs",
    "review_retrain": "pipeline.review_retraining",
}

__all__ = ["__version__", *_VERBS]


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_VERBS[name]}"), name)
