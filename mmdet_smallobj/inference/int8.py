"""Rewrites an ONNX graph's convolutions for 8 bits, in the one form that TensorRT accepts.

That form is signed and symmetric, with one scale for a whole activation. After a SiLU, which is
hardly ever negative, it leaves 7 bits. Three steps win the accuracy back: the most sensitive layers
stay in float, each channel is scaled to fill the range, and the mean error goes into the bias.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import runtimes

_NARROW = 64  # a convolution with fewer input channels gains little speed from 8 bits
_TOP_ACTIVATION = 127
_TOP_WEIGHT = 63  # without VNNI, sums of full 8-bit products overflow
_SAMPLES = 512  # of an activation's places, from each image
_TINY = 1e-6


@dataclass
class _Seen:
    """An activation in calibration: each image's (C,) peaks, and (N, C) samples."""

    peaks: list[np.ndarray] = field(default_factory=list)
    samples: list[np.ndarray] = field(default_factory=list)


class _Rounded(NamedTuple):
    """An activation after rounding: its name, and three (C,) arrays."""

    name: str
    divisors: np.ndarray  # by which its channels were scaled first
    mean: np.ndarray  # of the scaled channels
    rounded_mean: np.ndarray


def quantised(model: onnx.ModelProto, batches: Iterable[np.ndarray]) -> onnx.ModelProto:
    """A copy of `model`, calibrated on `batches` of one image each."""
    readers = defaultdict(list)
    for conv in _convolutions_to_quantise(model.graph):
        readers[conv.input[0]].append(conv)
    seen = _calibrate(model, list(readers), batches)
    joined = {node.output[0] for node in model.graph.node if node.op_type == "Concat"}
    writer, rounded = _Writer(model), {}
    for node in model.graph.node:
        source = next(iter(node.input), "")
        if node not in readers.get(source, ()):
            writer.nodes.append(node)
            continue
        if source not in rounded:
            kernels = [writer.values(conv.input[1]) for conv in readers[source]]
            rounded[source] = writer.activation(source, seen[source], kernels, source in joined)
        writer.convolution(node, rounded[source])
    return writer.finished()


def _convolutions_to_quantise(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """All but the narrow ones at the start, those that give the outputs, and grouped ones."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    before_a_conv: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type == "Conv" or (node.op_type != "Shape" and before_a_conv & {*node.output}):
            before_a_conv.update(node.input)
    chosen: list[onnx.NodeProto] = []
    for node in graph.node:
        if node.op_type != "Conv" or not shapes.keys() >= {*node.input[1:]}:
            continue
        grouped = any(each.name == "group" and each.i > 1 for each in node.attribute)
        kernel_shape = shapes[node.input[1]]
        past_the_start = chosen or kernel_shape[1] >= _NARROW
        plain = len(kernel_shape) == 4 and not grouped
        if plain and past_the_start and node.output[0] in before_a_conv:
            chosen.append(node)
    return chosen


def _calibrate(
    model: onnx.ModelProto, names: list[str], batches: Iterable[np.ndarray]
) -> dict[str, _Seen]:
    opened = deepcopy(model)
    opened.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = runtimes.onnxruntime().InferenceSession(
        opened.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    rng, seen = np.random.default_rng(0), {name: _Seen() for name in names}
    for images in batches:
        for name, maps in zip(names, session.run(names, {"images": images}), strict=False):
            channels = maps.swapaxes(0, 1).reshape(maps.shape[1], -1)
            seen[name].peaks.append(np.abs(channels).max(1))
            seen[name].samples.append(channels.T[rng.integers(channels.shape[1], size=_SAMPLES)])
    return seen


def _divisors(seen: _Seen, kernels: list[np.ndarray]) -> np.ndarray:
    """(C,): shares the unevenness of the channels equally between an activation and its kernels."""
    sizes = [np.abs(kernel).max((2, 3)) for kernel in kernels]
    shares = np.vstack([size / size.max(1, keepdims=True).clip(_TINY) for size in sizes]).max(0)
    peaks = np.mean(seen.peaks, axis=0)
    return np.sqrt(peaks.clip(max(0.01 * peaks.max(), _TINY)) / shares.clip(0.01))


class _Writer:
    """Builds the new graph, a node at a time."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.nodes: list[onnx.NodeProto] = []

    def values(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def _constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"int8_constant_{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(np.asarray(values, dtype), name)
        return name

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"int8_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def activation(
        self, name: str, seen: _Seen, kernels: list[np.ndarray], joined: bool
    ) -> _Rounded:
        divisors = _divisors(seen, kernels)
        top = (np.array(seen.peaks) / divisors).max(1).mean()
        step = max(top, _TINY) / _TOP_ACTIVATION
        name = self._add("Mul", name, self._constant(1 / divisors[None, :, None, None]))
        if joined:
            # This changes nothing, but OpenVINO 2026 would else concatenate signed bytes, wrongly.
            name = self._add("Max", name, self._constant(-128 * step))
        grid = self._constant(step), self._constant(0, np.int8)
        name = self._add("DequantizeLinear", self._add("QuantizeLinear", name, *grid), *grid)
        samples = np.vstack(seen.samples) / divisors
        rounded = np.round(samples / step).clip(-128, _TOP_ACTIVATION) * step
        return _Rounded(name, divisors, samples.mean(0), rounded.mean(0))

    def convolution(self, conv: onnx.NodeProto, source: _Rounded) -> None:
        kernel = self.values(conv.input[1]) * source.divisors[:, None, None]
        steps = np.abs(kernel).max((1, 2, 3)).clip(_TINY) / _TOP_WEIGHT
        codes = np.round(kernel / steps[:, None, None, None])
        wanted = kernel.sum((2, 3)) @ source.mean
        given = codes.sum((2, 3)) @ source.rounded_mean * steps
        bias = self.values(conv.input[2]) if conv.input[2:] else 0
        grid = self._constant(steps), self._constant(np.zeros_like(steps), np.int8)
        weights = self._add("DequantizeLinear", self._constant(codes, np.int8), *grid, axis=0)
        rewritten = deepcopy(conv)
        rewritten.input[:] = source.name, weights, self._constant(bias + wanted - given)
        self.nodes.append(rewritten)

    def finished(self) -> onnx.ModelProto:
        model, used = deepcopy(self._model), {name for node in self.nodes for name in node.input}
        del model.graph.node[:], model.graph.initializer[:]
        model.graph.node.extend(self.nodes)
        model.graph.initializer.extend(c for name, c in self._constants.items() if name in used)
        return model
