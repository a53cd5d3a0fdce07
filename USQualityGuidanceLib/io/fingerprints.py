"""Digests of a job's inputs, by which `core.output` knows a repeat. They follow the content, not the path."""

import hashlib
from pathlib import Path

from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.io.recording import Recording


def fingerprint(recording: Recording) -> str:
    """Of its file. One without a file may be slow to render, so its length and three of its frames stand for it."""
    info = recording.info
    if Path(info.source).is_file():
        return recording_hash(info.source)
    digest = hashlib.sha256(repr((info.frames, info.duration_s)).encode())
    for index in sorted({0, info.frames // 2, max(0, info.frames - 1)}):
        for frame in recording.frames(index, index + 1):
            digest.update(frame.pixels.tobytes())
            if frame.image_to_reference is not None:
                digest.update(frame.image_to_reference.tobytes())
    return digest.hexdigest()


def file_fingerprint(path: AnyPath | None) -> str | None:
    """Of a file that need not be given."""
    return None if path is None else content_hash(path)


def folder_fingerprint(folder: Path) -> list[str]:
    """Of a bundle or a landmark set."""
    return [content_hash(path) for path in sorted(folder.rglob("[!.]*")) if path.is_file()]
