"""The versioned JSON files of a review folder."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import replacing

FORMAT_VERSION = 1


def require_known_version(document: Mapping[str, Any], path: Path) -> None:
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(path, f"review format {document['format_version']} needs a newer USQualityGuidance")


def read_document[Parsed](path: Path, parse: Callable[[Any], Parsed]) -> Parsed:
    try:
        document = json.loads(path.read_bytes())
        require_known_version(document, path)
        return parse(document)
    except KeyError as error:
        raise InputError(path, f"the field {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(path, f"damaged, or not a file of a review ({error})") from error


def write_document(path: Path, fields: Mapping[str, Any]) -> None:
    with replacing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1, ensure_ascii=False) + "\n")
        file.flush()
        os.fsync(file.fileno())
