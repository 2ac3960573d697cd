"""An exported model, run without torch. docs/prediction.md describes the format."""

import json
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ..core.description import Description
from ..core.framing import Letterbox, Stretch
from ..core.selection import Selection
from ..core.thresholds import Thresholds
from ..core.tiling import Tiling
from ..errors import UserError
from . import runtimes
from .backend import Backend

FORMAT_VERSION = 1
METADATA_KEY = "mmdet_smallobj"
_COMMON, _MOST_COMPILED = 50, 4
_FRAMINGS = {"Letterbox": Letterbox, "Stretch": Stretch, "Tiling": Tiling}


def describe(backend: Backend) -> str:
    """All but the network, as the JSON that an export carries."""
    return json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "classes": backend.description.classes,
            "framing": {
                "kind": type(backend.description.framing).__name__,
                **asdict(backend.description.framing),
            },
            "selection": asdict(backend.description.selection),
        }
    )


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


def open_export(path: Path, score_thr: float) -> Backend:
    content, core = path.read_bytes(), runtimes.openvino().Core()
    try:
        model = core.read_model(content)
        stored = json.loads(model.get_rt_info(["framework", METADATA_KEY]).astype(str))
        if stored["format_version"] != FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {stored['format_version']}, and this release reads "
                f"version {FORMAT_VERSION}. Upgrade mmdet_smallobj."
            )
        framing = _FRAMINGS[stored["framing"].pop("kind")](**stored["framing"])
        selection = replace(Selection(**stored["selection"]), score_thr=score_thr)
        classes = tuple(map(str, stored["classes"]))
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a whole file from `smallobj export`.") from error
    description = Description(
        classes, framing, selection, Thresholds.given(score_thr, len(classes))
    )
    return Backend(description, OpenVINONetwork(core, model))
