"""Scoring for scripts that run inside Slicer, whose own process must not load the models."""

import os
import time
from typing import Any

from USQualityGuidanceLib.core.errors import UsqgError
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.pipeline.worker.client import WorkerClient
from USQualityGuidanceLib.pipeline.worker.source import FileSource
from USQualityGuidanceLib.scene.storage.catalogue import recording_of
from USQualityGuidanceLib.ui.hosts.host import Host
from USQualityGuidanceLib.ui.workspace import source_of


def score_and_wait(host: Host, recording: Any, model: str, fps: float | None = None) -> list[ClipScore]:
    """`recording` is a file's path or an image sequence node."""
    lent = [] if isinstance(recording, str | os.PathLike) else [recording_of(host.stage, recording, fps)]
    source = source_of(lent[0]) if lent else FileSource(os.path.abspath(recording), fps)
    clips: list[ClipScore] = []
    errors: list[UsqgError] = []
    worker = WorkerClient(host.python)
    try:
        arguments = {"source": source, "model": str(model), "corrections": ()}
        worker.start("score", arguments, lent=lent, on_item=clips.append, on_failed=errors.append)
        while worker.busy:
            worker.poll()
            time.sleep(0.002)
    finally:
        worker.stop()
    if errors:
        raise errors[0]
    return clips
