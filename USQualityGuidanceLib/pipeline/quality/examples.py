"""Finds the good example that a score names.

A bundle knows its examples by content hash alone. Where they lie on this computer is written beside the bundle, not
in it, so that sharing the folder shares no path.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.bundle import Bundle
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.quality.model import QualityModel

FORMAT_VERSION = 1


def write_example_index(bundle: Bundle, paths_by_hash: Mapping[str, Path]) -> None:
    index = {"format_version": FORMAT_VERSION, "paths": {key: str(path) for key, path in paths_by_hash.items()}}
    with replacing(_index_path(bundle)) as path:
        path.write_text(json.dumps(index, indent=1), encoding="utf-8")


def find_example(model: QualityModel, nearest_example: str) -> Frame | None:
    """The frame that `ClipScore.nearest_example` names; None unless its file is on this computer, unchanged."""
    digest, _, frame = nearest_example.partition(":")
    try:
        path = json.loads(_index_path(model.bundle).read_bytes())["paths"][digest]
        if recording_hash(path) != digest:
            return None
        return next(open_recording(path).frames(int(frame), int(frame) + 1), None)
    except (OSError, KeyError, ValueError, InputError):
        return None


def _index_path(bundle: Bundle) -> Path:
    return bundle.folder.with_name(f"{bundle.name}.examples.json")
