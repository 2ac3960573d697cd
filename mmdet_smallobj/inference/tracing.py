"""A torch network as an ONNX graph that takes any batch, and any size that the model does."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from torch.export import Dim

from ..core.description import Description
from ..core.framing import STRIDE, Stretch
from ..errors import UserError
from .agreement import probes

_OPSET = 18
_MOST_CELLS = 4096  # along a side. With a bound, torch proves more and checks less.


def trace(module: torch.nn.Module, description: Description) -> onnx.ModelProto:
    """A branch on the input's shape is fixed as the first probe takes it, so compare the result."""
    any_size = not isinstance(description.framing, Stretch)
    sides = {1: "height", 2: "width"} if any_size else {}
    dims = {axis: STRIDE * Dim(name, min=1, max=_MOST_CELLS) for axis, name in sides.items()}
    try:
        with _quietly(), torch.no_grad():
            program = torch.export.export(
                module.eval(),
                (torch.from_numpy(probes(description)[0]),),
                dynamic_shapes=({0: Dim("batch", min=1), **dims},),
                prefer_deferred_runtime_asserts_over_guards=True,
            )
            written = torch.onnx.export(
                program,
                input_names=["images"],
                output_names=["boxes", "scores"],
                opset_version=_OPSET,
                verbose=False,
            )
    except RuntimeError as error:
        raise UserError(f"torch cannot export this model: {error}") from error
    assert written is not None
    model = written.model_proto
    _strip_notes(model.graph)
    _cast_first(model.graph)
    _name_axes(model.graph.input[0], {0: "batch", **sides})
    for output in model.graph.output:
        _name_axes(output, {0: "batch", 1: "candidates"})
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's warnings are about torch's own code."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _strip_notes(graph: onnx.GraphProto) -> None:
    """They hold stack traces, and so the paths of the user's machine."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _cast_first(graph: onnx.GraphProto) -> None:
    """TensorRT takes bytes only as a cast's input, so their shape is read after the cast."""
    readers = [node for node in graph.node if "images" in node.input]
    cast = next(node for node in readers if node.op_type == "Cast")
    for node in readers:
        if node.op_type == "Shape":
            node.input[0] = cast.output[0]
    graph.node.remove(cast)
    graph.node.insert(0, cast)


def _name_axes(value: onnx.ValueInfoProto, names: dict[int, str]) -> None:
    for axis, name in names.items():
        value.type.tensor_type.shape.dim[axis].dim_param = name
