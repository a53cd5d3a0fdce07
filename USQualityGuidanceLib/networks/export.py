"""Writes a torch network as ONNX."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from USQualityGuidanceLib.core.files import replacing

_SMALLEST_HALVED = 1024


def export_onnx(network: torch.nn.Module, example: Sequence[torch.Tensor], outputs: Sequence[str], path: Path) -> None:
    """Any batch size works. Weights are stored in half precision, and the arithmetic stays single."""
    inputs = [f"input_{number}" for number in range(len(example))]
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(example),
            buffer,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=18,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _halve_weights(model.graph)
    with replacing(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Each large tensor becomes float16 and a cast, which ONNX Runtime folds away as it loads."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= _SMALLEST_HALVED:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT))
