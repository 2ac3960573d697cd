"""An ONNX graph on the CPU, in OpenVINO."""

import math
from collections import Counter
from collections.abc import Iterator
from threading import Lock
from typing import Any

import numpy as np

from ..core.description import Description
from ..core.framing import Network
from ..core.selection import candidates
from . import runtimes
from .agreement import differences, probes

_COMMON, _MOST_SHAPES = 20, 4
# What bfloat16 may change in 99 candidates of 100: pixels of a box that is 20 wide, and the score.
_SMALL_BOX, _BOX_TOLERANCE, _SCORE_TOLERANCE = 20, 0.75, 0.02


class OpenVINONetwork:
    """Gives the rows above `score_thr`. Calls from several threads take turns.

    One image at a time gets all the cores. Two at once on two cores were no faster, and each holds
    its own activations.

    A model compiled for one shape is a fifth faster, but needs dozens of images to repay that. So
    the first shape gets its own, and others share a general one until they prove common.
    """

    def __init__(self, core: Any, model: Any, precision: str, score_thr: float = -math.inf) -> None:
        self._core, self._model, self._turn = core, model, Lock()
        self.precision, self.score_thr = precision, score_thr
        self._requests: dict[tuple[int, ...] | None, Any] = {}
        self._uses: Counter[tuple[int, ...]] = Counter()
        self._own_shapes: set[tuple[int, ...]] = set()

    def _compile(self, shape: tuple[int, ...] | None) -> Any:
        model = self._model.clone()
        if shape is not None:
            model.reshape([1, *shape])
        settings = {
            "INFERENCE_PRECISION_HINT": self.precision,
            "NUM_STREAMS": "1",
            "ENABLE_CPU_PINNING": False,  # decoding and tracking need the cores too
        }
        return self._core.compile_model(model, "CPU", settings).create_infer_request()

    def _request_for(self, shape: tuple[int, ...]) -> Any:
        self._uses[shape] += 1
        earned = self._uses[shape] > _COMMON and len(self._own_shapes) < _MOST_SHAPES
        if earned or not self._own_shapes:
            self._own_shapes.add(shape)
        key = shape if shape in self._own_shapes else None
        if key not in self._requests:
            self._requests[key] = self._compile(key)
        return self._requests[key]

    def _outputs(self, images: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Each image's boxes and scores, in memory that the next image may overwrite."""
        for image in images:
            request = self._request_for(image.shape)
            outputs = request.infer([image[None]], share_inputs=True, share_outputs=True)
            yield [outputs[name][0] for name in ("boxes", "scores")]

    def __call__(self, images: np.ndarray) -> tuple[Any, Any]:
        with self._turn:
            return candidates(self._outputs(images), self.score_thr)


def read_model(content: bytes) -> tuple[Any, Any]:
    """OpenVINO's core and model."""
    openvino = runtimes.openvino()
    core = openvino.Core()
    model = core.read_model(content)
    # OpenVINO would transpose the bytes, convert them, and transpose them back for the first
    # convolution. With a step between that changes nothing, it sees that they can stay as they are.
    for cast in (reader.get_node() for reader in model.input().get_target_inputs()):
        if cast.get_type_name() == "Convert":
            readers = cast.output(0).get_target_inputs()
            same = openvino.opset13.maximum(cast, np.float32(0))
            for reader in readers:
                reader.replace_source_output(same.output(0))
    return core, model


def fastest_precision(core: Any, model: Any, description: Description) -> str:
    """bfloat16, if the CPU computes in it and this model's outputs survive it.

    An int8 model stays as it was when its cost was measured.
    """
    native = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    if native != "bf16" or any("Quantize" in op.get_type_name() for op in model.get_ops()):
        return "f32"
    exact, rounded = (OpenVINONetwork(core, model, precision) for precision in ("f32", "bf16"))
    try:
        return "bf16" if _survives_rounding(exact, rounded, description) else "f32"
    except RuntimeError:  # some operator has no kernel for it
        return "f32"


def _survives_rounding(exact: Network, rounded: Network, description: Description) -> bool:
    """The probe is wide, so a graph that holds places in 8 bits of mantissa fails by pixels."""
    errors = differences(exact, rounded, probes(description)[-1], _SMALL_BOX)
    box_error, score_error = np.quantile(errors, 0.99, axis=1)
    return bool(box_error <= _BOX_TOLERANCE and score_error <= _SCORE_TOLERANCE)
