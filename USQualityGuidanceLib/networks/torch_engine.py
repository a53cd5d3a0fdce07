"""The GPU engine. It runs a bundle's ONNX graph with torch's operators, so both engines share one file of weights."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from USQualityGuidanceLib.core.types import Floats


class TorchNetwork:
    """Called as `OnnxNetwork` is. Raises `NotImplementedError` for a graph with an operator that it lacks."""

    def __init__(self, path: Path, device: str) -> None:
        graph = onnx.load_from_string(path.read_bytes()).graph
        if missing := {node.op_type for node in graph.node} - _OPERATORS.keys():
            raise NotImplementedError(f"it has no operator {', '.join(sorted(missing))}")
        self._device = torch.device(device)
        self._constants: dict[str, Any] = {"": None} | {t.name: self._placed(_tensor(t)) for t in graph.initializer}
        self._inputs, self._outputs = [port.name for port in graph.input], [port.name for port in graph.output]
        self._steps = []
        for node in graph.node:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            if node.op_type == "Split":
                attributes["num_outputs"] = len(node.output)
            step = (partial(_OPERATORS[node.op_type], **attributes), tuple(node.input), tuple(node.output))
            if all(name in self._constants for name in node.input):
                self._run(self._constants, *step)
            else:
                self._steps.append(step)
        needed = {*self._outputs, *(name for _, inputs, _ in self._steps for name in inputs)}
        self._constants = {name: value for name, value in self._constants.items() if name in needed}

    def __call__(self, *inputs: Floats) -> list[Floats]:
        given = (torch.from_numpy(np.array(array)).to(self._device) for array in inputs)
        values = self._constants | dict(zip(self._inputs, given, strict=True))
        # CUDA's default for convolutions keeps 10 bits of each number, which would move scores across a threshold.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for step in self._steps:
                self._run(values, *step)
        return [values[name].cpu().numpy().copy() for name in self._outputs]

    def _run(self, values: dict[str, Any], operator: Callable, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        result = operator(*(values[name] for name in inputs))
        values.update(zip(outputs, map(self._placed, [result] if isinstance(result, Tensor) else result), strict=True))

    def _placed(self, tensor: Tensor) -> Tensor:
        """Whole numbers are shapes and indices, which Python reads, so they stay on the CPU."""
        return tensor.to(self._device, torch.float32) if tensor.is_floating_point() else tensor


def _tensor(proto: onnx.TensorProto) -> Tensor:
    return torch.from_numpy(numpy_helper.to_array(proto).copy())


def _padding(pads: Sequence[int]) -> Sequence[int]:
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if before != after:
        raise NotImplementedError("it has no uneven padding")
    return before


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, transposed: bool, **given: Any) -> Tensor:
    ones, zeros = [1] * (x.ndim - 2), [0] * (x.ndim - 2)
    geometry = (given.get("strides", ones), _padding(given.get("pads", 2 * zeros)), given.get("dilations", ones))
    return torch.convolution(x, weight, bias, *geometry, transposed, given.get("output_padding", zeros), given["group"])


def _pool(
    x: Tensor, *, kind: str, kernel_shape: list[int], strides: list[int], pads: list[int], **given: Any
) -> Tensor:
    options = {"count_include_pad": bool(given.get("count_include_pad"))} if kind == "avg" else {}
    pool = getattr(functional, f"{kind}_pool{x.ndim - 2}d")
    return pool(x, kernel_shape, strides, _padding(pads), ceil_mode=bool(given.get("ceil_mode")), **options)


def _gemm(a: Tensor, b: Tensor, c: Any = 0, alpha: float = 1, beta: float = 1, **transposed: int) -> Tensor:
    return alpha * ((a.T if transposed.get("transA") else a) @ (b.T if transposed.get("transB") else b)) + beta * c


def _reduction(function: Callable) -> Callable:
    def operator(x: Tensor, axes: Tensor | None = None, keepdims: int = 1, **_: Any) -> Tensor:
        return function(x, dim=list(range(x.ndim)) if axes is None else axes.tolist(), keepdim=bool(keepdims))

    return operator


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None) -> Tensor:
    for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis, step = place if axes is None else int(axes[place]), 1 if steps is None else int(steps[place])
        kept = range(x.shape[axis])[start:end:step]
        if step > 0:
            x = x[(slice(None),) * (axis % x.ndim) + (slice(kept.start, kept.stop, step),)]
        else:
            x = x.index_select(axis, torch.tensor(kept, device=x.device))
    return x


def _pad(x: Tensor, pads: Tensor, value: Tensor | None = None, mode: bytes = b"constant") -> Tensor:
    if mode != b"constant":
        raise NotImplementedError(f"it has no {mode.decode()} padding")
    return functional.pad(
        x, pads.reshape(2, -1).T.flip(0).flatten().tolist(), value=0 if value is None else value.item()
    )


def _resize(x: Tensor, _: Any, scales: Tensor | None, sizes: Tensor | None = None, **given: Any) -> Tensor:
    size = (torch.tensor(x.shape) * scales.cpu()).long() if sizes is None and scales is not None else sizes
    mode = {b"nearest": "nearest", b"linear": "bilinear", b"cubic": "bicubic"}[given["mode"]]
    corners = None if mode == "nearest" else given["coordinate_transformation_mode"] == b"align_corners"
    return functional.interpolate(x, torch.as_tensor(size)[2:].tolist(), mode=mode, align_corners=corners)


def _depth_to_space(x: Tensor, blocksize: int, mode: bytes = b"DCR") -> Tensor:
    if mode == b"DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def _unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes.tolist()), x)


def _split(x: Tensor, sizes: Tensor | None = None, axis: int = 0, num_outputs: int = 1) -> Sequence[Tensor]:
    return x.chunk(num_outputs, axis) if sizes is None else x.split(sizes.tolist(), axis)


_TYPES = {onnx.TensorProto.BOOL: torch.bool, onnx.TensorProto.INT32: torch.int64, onnx.TensorProto.INT64: torch.int64}
_SAME_NAME = "Abs Add Cos Erf Exp Less Log MatMul Mul Neg Pow Reciprocal Relu Sigmoid Sin Sqrt Sub Tanh Greater"
_OPERATORS: dict[str, Callable] = {name: getattr(torch, name.lower()) for name in _SAME_NAME.split()} | {
    "AveragePool": partial(_pool, kind="avg"),
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon=1e-5, **_: functional.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
    "Cast": lambda x, to: x.to(_TYPES.get(to, torch.float32)),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: _tensor(value),
    "ConstantOfShape": lambda shape, value: _tensor(value).reshape(()).expand(shape.tolist()),
    "Conv": partial(_convolve, transposed=False),
    "ConvTranspose": partial(_convolve, transposed=True),
    "DepthToSpace": _depth_to_space,
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Einsum": lambda *parts, equation: torch.einsum(equation.decode(), *parts),
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": lambda x, indices, axis=0: x[(slice(None),) * (axis % x.ndim) + (indices,)],
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "Identity": lambda x: x,
    "LayerNormalization": lambda x, scale, bias=None, axis=-1, epsilon=1e-5: functional.layer_norm(
        x, x.shape[axis:], scale, bias, epsilon
    ),
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "MaxPool": partial(_pool, kind="max"),
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "Mod": lambda a, b, fmod=0: torch.fmod(a, b) if fmod else torch.remainder(a, b),
    "Pad": _pad,
    "Range": lambda start, limit, delta: torch.arange(start.item(), limit.item(), delta.item()),
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(
        [size or (0 if allowzero else x.shape[axis]) for axis, size in enumerate(shape.tolist())]
    ),
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Softplus": functional.softplus,
    "Split": _split,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "Tile": lambda x, repeats: x.repeat(repeats.tolist()),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
    "Where": lambda condition, a, b: torch.where(condition.to(a.device), a, b),
}
