"""Writes a checkpoint as ONNX, with standard operators only."""

import hashlib
import io
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError

from ..core.description import Description
from ..core.framing import Stretch
from ..core.migrations import EXPORT_VERSION
from ..errors import UserError
from ..files import replacing
from ..formats.dataset import Dataset
from ..models.networks import DenseNetwork
from .backend import Backend
from .onnx_backend import METADATA_KEY, open_export
from .quantise import Quantiser
from .torch_backend import open_checkpoint

_OPSET = 18
_SCORE_TOLERANCE, _BOX_TOLERANCE = 2e-3, 0.1  # in pixels, or that many per cent of a large box


def export(
    weights: str | Path, out: Path, config: str | Path | None, int8_data: Dataset | None
) -> list[str]:
    """Write `out` only if it agrees with torch. Returns the lines of a report."""
    if out.suffix.lower() != ".onnx":
        raise UserError(f"An export's name ends in .onnx, but got {out}.")
    if out.exists() and not _is_unedited_export(out):
        raise UserError(
            f"{out} was not written by `smallobj export`, or has been edited since, so it is not "
            "replaced. Choose another --out, or move the file."
        )
    backend = open_checkpoint(weights, config, None, device="cpu", exportable=True)
    description = backend.description
    if description.framing is None or not isinstance(backend.network, DenseNetwork):
        raise UserError(
            "Only a single-stage detector can be exported, if it was trained on crops or has "
            "YOLO's or SSD's usual resizing and NMS."
        )
    quantiser = Quantiser(int8_data, description.classes) if int8_data else None
    model = _trace(backend)
    with replacing(out) as partial:
        _save(model, description, partial)
        report = [_compare(backend, open_export(partial))]
        if quantiser:
            report.append(quantiser.rewrite(partial))
            _save(onnx.load_from_string(partial.read_bytes()), description, partial)
    return report


def _digest(model: Any, stored: dict[str, Any]) -> str:
    others = sorted((p.key, p.value) for p in model.metadata_props if p.key != METADATA_KEY)
    text = json.dumps([stored, others], sort_keys=True)
    return hashlib.sha256(model.graph.SerializeToString() + text.encode()).hexdigest()


def _save(model: Any, description: Description, path: Path) -> None:
    stored = {"format_version": EXPORT_VERSION, **description.stored()}
    del model.metadata_props[:]
    text = json.dumps(stored | {"digest": _digest(model, stored)})
    onnx.helper.set_model_props(model, {METADATA_KEY: text})
    path.write_bytes(model.SerializeToString())


def _is_unedited_export(path: Path) -> bool:
    with suppress(DecodeError, KeyError, ValueError):
        model = onnx.load_from_string(path.read_bytes())
        stored = json.loads({p.key: p.value for p in model.metadata_props}[METADATA_KEY])
        return stored.pop("digest") == _digest(model, stored)
    return False


def _probes(backend: Backend) -> list[np.ndarray]:
    """Smooth noise, in two shapes where the model takes any. The first is no special case."""
    shapes = [(2, 352, 416), (1, 96, 608)]
    if isinstance(framing := backend.description.framing, Stretch):
        shapes = [(batch, framing.size, framing.size) for batch in (2, 1)]
    channels = backend.description.bands.channels
    noise = np.random.default_rng(0).integers(256, size=(2, 48, 48, channels), dtype=np.uint8)
    return [np.stack([cv2.resize(x, (w, h)) for x in noise[:n]]) for n, h, w in shapes]


def _trace(backend: Backend) -> Any:
    """By torch's older exporter, which takes seconds where `torch.export` takes up to a minute."""
    assert isinstance(backend.network, DenseNetwork)
    sides = {} if isinstance(backend.description.framing, Stretch) else {1: "height", 2: "width"}
    axes = dict.fromkeys(("boxes", "scores"), {0: "batch", 1: "candidates"})  # noqa: RUF024
    file: Any = io.BytesIO()
    # It warns wherever a shape might get fixed. `_compare` finds out whether one did.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            backend.network.module.eval(),
            (torch.from_numpy(_probes(backend)[0]),),
            file,
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_axes={"images": {0: "batch", **sides}, **axes},
            opset_version=_OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _compare(source: Backend, exported: Backend) -> str:
    box_error = score_error = 0.0
    for images in _probes(source):
        (boxes, scores), (own_boxes, own_scores) = source.network(images), exported.network(images)
        sides = np.abs(boxes[..., 2:] - boxes[..., :2]).max(2, keepdims=True)
        box_error = np.maximum(box_error, (abs(own_boxes - boxes) / (sides / 100).clip(1)).max())
        score_error = np.maximum(score_error, abs(own_scores - scores).max())
    errors = f"scores within {score_error:.1e}, boxes within {box_error:.1e} pixels"
    if not (score_error <= _SCORE_TOLERANCE and box_error <= _BOX_TOLERANCE):
        raise UserError(f"The export differs from torch ({errors}), so it was not written.")
    return f"Agrees with torch at two input shapes: {errors}."
