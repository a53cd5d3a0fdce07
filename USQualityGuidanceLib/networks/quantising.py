"""Rewrites part of an exported network in 8-bit arithmetic."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import Floats


class _Examples(CalibrationDataReader):
    def __init__(self, name: str, examples: Floats) -> None:
        self._feeds = ({name: example[None]} for example in examples)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def quantise(path: Path, module: str, examples: Floats) -> None:
    """The convolutions of the submodule of that name, with the ranges that `examples` reach. In place."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch, replacing(path) as out:
        # Loading turns the half-precision weights back into single ones, which the quantiser needs.
        options.optimized_model_filepath = folded = str(Path(scratch, "folded.onnx"))
        onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        graph = onnx.load(folded).graph
        kinds = ("Conv", "Add", "Relu", "MaxPool")
        quantize_static(
            folded,
            out,
            _Examples(graph.input[0].name, examples),
            QuantFormat.QOperator,
            per_channel=True,
            # Weights of 7 bits cannot overflow the sums of a processor without VNNI, so all give the same numbers.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_quantize=[
                node.name for node in graph.node if f"/{module}/" in node.name and node.op_type in kinds
            ],
        )
