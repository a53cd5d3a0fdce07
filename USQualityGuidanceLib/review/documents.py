"""The versioned JSON files of a review folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core import documents

FORMAT_VERSION = documents.RATING.version
read_document, write_document = documents.REVIEW.read, documents.REVIEW.write


def require_known_version(document: Mapping[str, Any], path: Path) -> None:
    documents.RATING.migrated(document, path)
