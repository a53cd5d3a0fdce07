"""Guidance networks to bundles and back."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.guidance.descriptor import CALIBRATIONS, NETWORK_FILE, TASK, TISSUE_FILE, Reads
from USQualityGuidanceLib.io.bundle import Bundle, open_bundle, write_bundle
from USQualityGuidanceLib.networks.compact_descriptor import INPUT_SHAPE, CompactDescriptor, CompactOutput
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.transformer_vlad import TransformerVlad


def write_compact(network: CompactDescriptor, folder: Path, metadata: Mapping[str, Any]) -> Bundle:
    """With the torch weights beside the exported network, so that the bundle can be adapted further."""
    export_onnx(network, [torch.zeros(1, 1, *INPUT_SHAPE)], CompactOutput._fields, folder / "models" / NETWORK_FILE)
    facts = {**metadata, "method": "compact", "input_shape": INPUT_SHAPE}
    return write_bundle(folder, TASK, facts, {"weights": stored_weights(network)})


def write_adapted(network: CompactDescriptor, base: Bundle, folder: Path, metadata: Mapping[str, Any]) -> Bundle:
    """With the base's tissue network, but not its probes, which fit the base's weights alone."""
    kept = ("data_source", CALIBRATIONS[Reads.PICTURE], CALIBRATIONS[Reads.TISSUE])
    bundle = write_compact(
        network, folder, {name: base.metadata[name] for name in kept if name in base.metadata} | dict(metadata)
    )
    if base.model_path(TISSUE_FILE).is_file():
        shutil.copyfile(base.model_path(TISSUE_FILE), bundle.model_path(TISSUE_FILE))
    return bundle


def read_compact(bundle: Bundle) -> CompactDescriptor:
    if bundle.metadata.get("method") != "compact":
        raise UsageError(f"{bundle.folder} is no compact model")
    network = CompactDescriptor()
    network.load_state_dict({name: torch.from_numpy(values) for name, values in bundle.arrays("weights").items()})
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def write_vlad(network: TransformerVlad, folder: Path, metadata: Mapping[str, Any]) -> Bundle:
    network.export(folder / "models" / NETWORK_FILE)
    facts = {**metadata, "input_shape": network.settings.input_shape, "settings": asdict(network.settings)}
    return write_bundle(folder, TASK, facts, {"weights": stored_weights(network)})


def stored_weights(network: torch.nn.Module) -> dict[str, NDArray[Any]]:
    return {
        name: (values.half() if values.ndim > 1 else values).numpy() for name, values in network.state_dict().items()
    }


def add_facts(folder: Path, facts: Mapping[str, Any]) -> None:
    write_bundle(folder, TASK, {**open_bundle(folder, TASK).metadata, **facts}, {})
