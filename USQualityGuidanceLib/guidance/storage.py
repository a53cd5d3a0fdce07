"""A landmark set as a folder: `landmarks.csv`, `set.json` and `descriptors.safetensors`."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError, UsageError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.layout import Box, Layout
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.core.staging import settle
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.guidance.confidence import Calibration
from USQualityGuidanceLib.guidance.descriptor import TASK, Reads, files_for
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet, Views
from USQualityGuidanceLib.guidance.metric import Metric
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.guidance.window import Window
from USQualityGuidanceLib.io.bundle import open_bundle, write_bundle
from USQualityGuidanceLib.io.poses import matrix_of
from USQualityGuidanceLib.io.tables import open_table, write_table

DEFAULT_SET = "head"
_MODEL = "model"
_LARGEST_CARRIED_BYTES = 100_000_000
_PLAIN_FACTS = ("stamp", "mirrored", "placed", "simulated", "head_error_mm", "reads_whole_frame")
_TABLE, _FACTS, _ARRAYS = "landmarks.csv", "set.json", "descriptors.safetensors"


def _with_pictures(facts: documents.Fields) -> documents.Fields:
    """Version 1 described whole frames with one network, and did not keep how it had been placed."""
    added: documents.Fields = {
        "reads": Reads.PICTURE,
        "calibration": None,
        "layouts": [],
        "coarse_planes": [],
        "problems": [],
    }
    return facts | added | {"reads_whole_frame": True, "reference_to_model": np.eye(4).ravel().tolist()}


_FORMAT = replace(documents.LANDMARK_SET, migrations=(_with_pictures,))


def is_set(folder: AnyPath) -> bool:
    settle(folder)
    return Path(folder, _FACTS).is_file()


def shipped_sets() -> list[str]:
    return sorted(path.parent.name for path in resource_path("Landmarks").glob(f"*/{_FACTS}"))


def save_set(landmarks: LandmarkSet, folder: AnyPath, *, carry_model: bool = True, home: Path | None = None) -> None:
    """Writes the files to `folder`. `home` is where they will lie, if they are to be moved.

    The model's networks are copied into the set, so that it outlives them. Only the paper's are too large for that.
    """
    folder, views = Path(folder), landmarks.views
    arrays = {
        "shapes": landmarks.shapes.astype(np.int32),
        "landmark": views.landmark,
        "moves": views.moves.astype(np.float16),
        "vectors": np.rint(views.vectors * 127 / (np.abs(views.vectors).max(axis=1, keepdims=True) + 1e-9)).astype(
            "i1"
        ),
        "atlas_planes": views.atlas_planes.astype(np.float16),
        "jpegs": np.frombuffer(b"".join(landmarks.jpegs), np.uint8),
        "jpeg_ends": np.cumsum([0, *map(len, landmarks.jpegs)]),
        **{name: values.astype(np.float16) for name, values in asdict(landmarks.metric).items()},
    }
    facts = {
        **{name: getattr(landmarks, name) for name in ("model", "kinds", "reads", "problems", *_PLAIN_FACTS)},
        "window": landmarks.window,
        "reference_to_model": landmarks.reference_to_model.ravel().tolist(),
        "calibration": landmarks.calibration and asdict(landmarks.calibration),
        "layouts": [asdict(layout) for layout in landmarks.layouts],
        "targets": _target_facts(landmarks.targets),
        "coarse_planes": _target_facts(landmarks.coarse_planes),
    }
    home_of_model = landmarks.model if os.path.isabs(landmarks.model) else resource_path("Models", landmarks.model)
    bundle = open_bundle(landmarks.model_copy or home_of_model, TASK)
    networks = files_for(bundle, landmarks.reads)
    if carry_model and sum(path.stat().st_size for path in networks) <= _LARGEST_CARRIED_BYTES:
        copy = write_bundle(folder / _MODEL, TASK, bundle.metadata, {})
        for network in networks:
            with replacing(copy.model_path(network.name)) as path:
                path.write_bytes(network.read_bytes())
        facts |= {"carries_model": True, "model": Path(landmarks.model).name}
    elif os.path.isabs(landmarks.model):
        with suppress(ValueError):  # Windows has no relative path to another drive.
            facts["model_from_here"] = Path(os.path.relpath(landmarks.model, (home or folder).resolve())).as_posix()
    # A millionth of a millimetre a pixel, and a thousandth at the origin.
    rounded = np.concatenate(
        [landmarks.image_to_model[..., :3].round(6), landmarks.image_to_model[..., 3:].round(3)], 2
    )
    write_table(folder / _TABLE, ("id", "image_to_model"), enumerate(rounded))
    (folder / _ARRAYS).write_bytes(save({name: np.ascontiguousarray(values) for name, values in arrays.items()}))
    _FORMAT.write(folder / _FACTS, facts)


def load_set(name_or_folder: AnyPath = DEFAULT_SET) -> LandmarkSet:
    """A set's folder, or the name of a shipped one."""
    folder = next(filter(is_set, (Path(name_or_folder), resource_path("Landmarks", str(name_or_folder).lower()))), None)
    if folder is None:
        shipped = ", ".join(shipped_sets())
        raise UsageError(f"{name_or_folder}: neither a landmark set's folder nor a shipped set ({shipped})")
    try:
        facts = _FORMAT.read(folder / _FACTS, dict)
        return _assemble(folder.resolve(), facts, load_file(folder / _ARRAYS))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(folder, f"the landmark set is damaged ({type(error).__name__}: {error})") from error


def _assemble(folder: Path, facts: dict[str, Any], arrays: dict[str, Any]) -> LandmarkSet:
    def floats(*names: str) -> list[Any]:
        return [arrays[name].astype(np.float32) for name in names]

    moves, vectors, atlas_planes = floats("moves", "vectors", "atlas_planes")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    # A set and its model that were moved together still find each other.
    beside = folder / facts["model_from_here"] if "model_from_here" in facts else None
    model = (
        str(beside.resolve()) if beside and beside.is_dir() and not os.path.isdir(facts["model"]) else facts["model"]
    )
    pictures = arrays["jpegs"].tobytes()
    return LandmarkSet(
        name=folder.name,
        image_to_model=_read_poses(folder / _TABLE, len(arrays["shapes"])),
        shapes=arrays["shapes"],
        views=Views(arrays["landmark"], moves, vectors, atlas_planes),
        metric=Metric(*floats("mean", "basis", "whitening")),
        kinds=tuple(facts["kinds"]),
        model=model,
        model_copy=folder / _MODEL if facts.get("carries_model") else None,
        window=Window(*facts.get("window", ())),
        jpegs=tuple(pictures[start:end] for start, end in pairwise(arrays["jpeg_ends"].tolist())),
        targets=_targets_of(facts["targets"]),
        coarse_planes=_targets_of(facts["coarse_planes"]),
        layouts=tuple(map(_layout_of, facts["layouts"])),
        reads=Reads(facts["reads"]),
        calibration=facts["calibration"] and Calibration(**facts["calibration"]),
        reference_to_model=np.reshape(facts["reference_to_model"], (4, 4)).astype(float),
        problems=tuple(facts["problems"]),
        **{name: facts[name] for name in _PLAIN_FACTS},
    )


def _layout_of(entry: dict[str, Any]) -> Layout:
    return replace(Layout(**entry), frame_shape=tuple(entry["frame_shape"]), box=Box(*entry["box"]))


def _target_facts(targets: Mapping[str, Target]) -> list[dict[str, Any]]:
    return [
        {"name": target.name, "image_to_model": target.image_to_model.ravel().tolist(), "shape": target.shape}
        for target in targets.values()
    ]


def _targets_of(entries: list[dict[str, Any]]) -> dict[str, Target]:
    return {
        entry["name"]: Target(entry["name"], np.reshape(entry["image_to_model"], (4, 4)), tuple(entry["shape"]))
        for entry in entries
    }


def _read_poses(path: Path, count: int) -> Matrix:
    poses: dict[int, Matrix] = {}
    with open_table(path, ("id", "image_to_model")) as table:
        for row in table:
            landmark, pose = row.integer("id"), matrix_of(row, "image_to_model")
            if landmark is None or pose is None or landmark in poses or not 0 <= landmark < count:
                raise row.error(f"needs a pose, and an id from 0 to {count - 1} that no other row has")
            poses[landmark] = pose
    if len(poses) != count:
        raise InputError(path, f"lists {len(poses)} landmarks, and the set's descriptors are of {count}")
    return np.array([poses[landmark] for landmark in range(count)])
