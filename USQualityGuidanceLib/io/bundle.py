"""Model bundles in MONAI's layout. Reading one never unpickles or evaluates anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.staging import settle
from USQualityGuidanceLib.core.types import AnyPath

_METADATA = Path("configs", "metadata.json")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    metadata: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    def model_path(self, filename: str) -> Path:
        return self.folder / "models" / filename

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        # Imported late: the panel lists bundles in a Slicer that has no dependency installed yet.
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        path = self.model_path(f"{name}.safetensors")
        try:
            return load_file(path)
        except (OSError, SafetensorError) as error:
            raise InputError(path, f"the bundle's arrays cannot be read ({error})") from error


def shipped_names(task: str) -> list[str]:
    folders = sorted(path.parents[1] for path in resource_path("Models").glob(f"*/{_METADATA.as_posix()}"))
    return [folder.name for folder in folders if _read_metadata(folder).get("task") == task]


def open_bundle(name_or_folder: AnyPath, task: str) -> Bundle:
    """A bundle's folder, or the name of a shipped one, checked to serve `task`."""
    settle(name_or_folder)
    candidates = (Path(name_or_folder), resource_path("Models", str(name_or_folder).lower()))
    folder = next((path for path in candidates if (path / _METADATA).is_file()), None)
    if folder is None:
        shipped = ", ".join(shipped_names(task))
        raise UsageError(f"{name_or_folder}: neither a bundle's folder nor a shipped {task} model ({shipped})")
    metadata = _read_metadata(folder)
    if metadata.get("task") != task:
        raise UsageError(f"{name_or_folder}: this is a {metadata.get('task')} model, and a {task} model is needed")
    return Bundle(folder.resolve(), metadata)


def write_bundle(
    folder: AnyPath, task: str, metadata: Mapping[str, Any], arrays: Mapping[str, Mapping[str, NDArray[Any]]]
) -> Bundle:
    """Writes each group of `arrays` as `models/<group>.safetensors`, then the metadata that makes it a bundle."""
    from safetensors.numpy import save

    stamped = documents.BUNDLE.stamped({"version": __version__, "task": task, **metadata})
    bundle = Bundle(Path(folder).resolve(), stamped)
    for name, group in arrays.items():
        with replacing(bundle.model_path(f"{name}.safetensors")) as path:
            path.write_bytes(save({key: value.copy(order="C") for key, value in group.items()}))
    documents.BUNDLE.write(bundle.folder / _METADATA, stamped)
    return bundle


def _read_metadata(folder: Path) -> dict[str, Any]:
    path = folder / _METADATA
    try:
        return documents.BUNDLE.read(path, dict)
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})") from error
