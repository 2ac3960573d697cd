"""An exported model, run without torch. docs/export.md describes the format."""

import json
from collections import Counter
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ..core.description import Description
from ..core.migrations import migrate_export
from ..errors import UserError
from . import runtimes
from .backend import Backend

METADATA_KEY = "mmdet_smallobj"
_COMMON, _MOST_COMPILED = 50, 4


class OpenVINONetwork:
    """Calls from several threads take turns.

    A model compiled for one shape is a fifth faster, but needs dozens of images to repay that. So
    the first shape gets its own, and others share a general one until they prove common.
    """

    def __init__(self, core: Any, model: Any) -> None:
        self._core, self._model, self._turn = core, model, Lock()
        self._requests: dict[tuple[int, ...] | None, Any] = {}
        self._uses: Counter[tuple[int, ...]] = Counter()

    def _request(self, shape: tuple[int, ...]) -> Any:
        self._uses[shape] += 1
        earned = self._uses[shape] > _COMMON and len(self._requests) < _MOST_COMPILED
        key = shape if shape in self._requests or earned or not self._requests else None
        if key not in self._requests:
            model = self._model.clone()
            if key is not None:
                model.reshape(list(key))
            # Left to itself, it would compute in 16 bits on CPUs that can.
            compiled = self._core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            self._requests[key] = compiled.create_infer_request()
        return self._requests[key]

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._turn:
            outputs = self._request(images.shape).infer([images], share_inputs=True)
        return outputs["boxes"], outputs["scores"]


def open_export(path: Path, score_thr: float | None = None) -> Backend:
    content, core = path.read_bytes(), runtimes.openvino().Core()
    try:
        model = core.read_model(content)
        stored = json.loads(model.get_rt_info(["framework", METADATA_KEY]).astype(str))
        migrate_export(stored, path)
        description = Description.from_stored(stored)
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a whole file from `smallobj export`.") from error
    return Backend(description.with_threshold(score_thr), OpenVINONetwork(core, model))
