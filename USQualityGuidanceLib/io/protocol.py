"""A protocol: the planes of an exam, and the model that judges each."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.planes import OTHER, STANDARD_PLANES
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.types import AnyPath

AUTO = "auto"
"""The name of the shipped protocol."""
FORMAT_VERSION = 1
SUFFIX = ".toml"
IN_A_FOLDER = "protocol.toml"
"""A folder that holds a file of this name stands for it."""
MOST_PLANES = 100
_MOST_BYTES = 1 << 20
_PLANE_NAME = re.compile(r"\w[\w .-]{0,59}")


@dataclass(frozen=True)
class Protocol:
    name: str
    location: str
    """What loads it: `auto`, or its file or folder."""
    models: Mapping[str, str]
    """For each plane, in the exam's order: a shipped model's name, or a bundle's absolute folder."""

    @property
    def planes(self) -> tuple[str, ...]:
        return tuple(self.models)


def is_protocol(name_or_path: AnyPath) -> bool:
    """Whether what was given as a model means a protocol rather than one plane's bundle."""
    path = Path(name_or_path)
    if str(name_or_path).lower() not in STANDARD_PLANES and (path / IN_A_FOLDER).is_file():
        return True
    return str(name_or_path).lower() == AUTO or (path.suffix.lower() == SUFFIX and not path.is_dir())


def plane_name(text: str) -> str | None:
    """`text` as the name of a plane, or None if it cannot be one."""
    name = text.strip().lower()
    return name if _PLANE_NAME.fullmatch(name) and name != OTHER else None


def read_protocol(name_or_path: AnyPath = AUTO) -> Protocol:
    shipped = str(name_or_path).lower() == AUTO
    path = resource_path("Protocols", AUTO + SUFFIX) if shipped else Path(name_or_path)
    name = path.resolve().name if path.is_dir() else path.stem
    location = AUTO if shipped else str(path.resolve())
    if path.is_dir():
        path /= IN_A_FOLDER
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(path, "is over 1 MB, and so is no protocol")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(path, f"the protocol cannot be read ({error.strerror})") from error
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not TOML in UTF-8 ({error}). Write each model in 'single quotes'") from error
    models: dict[str, str] = {}
    for key, model in _listed_planes(path, {key.lower(): value for key, value in document.items()}).items():
        if (plane := plane_name(key)) is None:
            raise InputError(path, f'"{key[:60]}" cannot name a plane: use letters and digits, and not "{OTHER}"')
        if plane in models:
            raise InputError(path, f'lists the plane "{plane}" twice')
        if not (isinstance(model, str) and model.strip() and model.isprintable()):
            raise InputError(path, f"the model of \"{plane}\" must be a name or a folder, in 'single quotes'")
        models[plane] = _model_location(path.parent, model.strip())
    return Protocol(name, location, models)


def write_protocol(path: AnyPath, models: Mapping[str, AnyPath]) -> None:
    """`models` are written as given, so a relative folder is relative to the protocol's own."""
    lines = [f"format_version = {FORMAT_VERSION}", "", "[planes]"]
    # JSON's strings are TOML's too.
    lines += [" = ".join(json.dumps(str(text), ensure_ascii=False) for text in pair) for pair in models.items()]
    with replacing(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _listed_planes(path: Path, document: Mapping[str, object]) -> dict[str, object]:
    version = document.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int):
        raise InputError(path, "its format_version must be a whole number")
    if version > FORMAT_VERSION:
        raise InputError(path, f"protocol format {version} needs a newer USQualityGuidance")
    planes = document.get("planes")
    if not isinstance(planes, dict) or not planes:
        raise InputError(path, "lists no plane. Under a line [planes], write lines such as: abdomen = 'abdomen'")
    if len(planes) > MOST_PLANES:
        raise InputError(path, f"lists {len(planes)} planes, and the limit is {MOST_PLANES}")
    if stray := document.keys() - {"format_version", "planes"}:
        raise InputError(path, f'"{min(stray)[:60]}" means nothing here. Planes go under the line [planes]')
    return planes


def _model_location(folder: Path, model: str) -> str:
    """A shipped name always means the shipped model, for a folder of that name may well hold the plane's scans."""
    if model.lower() in STANDARD_PLANES:
        return model.lower()
    return str((folder / Path(model.replace("\\", "/")).expanduser()).resolve())
