"""Finds the good example that a score names.

A bundle knows its examples by content hash alone. Where they lie on this computer is written beside the bundle, not
in it, so that sharing the folder shares no path.
"""

from collections.abc import Mapping
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.quality.model import QualityModel


def write_example_index(bundle: Path, paths_by_hash: Mapping[str, Path]) -> None:
    paths = {key: str(path) for key, path in paths_by_hash.items()}
    documents.EXAMPLE_INDEX.write(index_path(bundle), {"paths": paths})


def find_example(model: QualityModel, nearest_example: str) -> Frame | None:
    """The frame that `ClipScore.nearest_example` names; None unless its file is on this computer, unchanged."""
    found = (_find_in(model.model_of(plane).bundle.folder, nearest_example) for plane in model.planes or ("",))
    return next((frame for frame in found if frame is not None), None)


def _find_in(bundle: Path, nearest_example: str) -> Frame | None:
    digest, _, frame = nearest_example.partition(":")
    try:
        path = documents.EXAMPLE_INDEX.read(index_path(bundle), lambda index: index["paths"][digest])
        if recording_hash(path) != digest:
            return None
        return next(open_recording(path).frames(int(frame), int(frame) + 1), None)
    except (OSError, ValueError, InputError):
        return None


def index_path(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}.examples.json")
