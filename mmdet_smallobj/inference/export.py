"""Writes a checkpoint as ONNX, with standard operators only."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ..core.description import Description
from ..core.framing import Network
from ..core.migrations import EXPORT_VERSION
from ..errors import UserError
from ..files import replacing
from ..formats.dataset import Dataset
from ..models.networks import DenseNetwork
from .agreement import differences, probes
from .backend import Backend
from .onnx_backend import METADATA_KEY, open_exactly
from .quantise import Quantiser
from .torch_backend import can_export, open_checkpoint
from .tracing import trace

_SCORE_TOLERANCE, _BOX_TOLERANCE = 2e-3, 0.1  # in pixels, or that many per cent of a large box


def export(
    weights: str | Path,
    out: Path,
    config: str | Path | None = None,
    int8_data: Dataset | None = None,
    match_distance: float | str | None = None,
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
    if not can_export(backend):
        raise UserError(
            "Only a single-stage detector can be exported, if it was trained on crops or has "
            "YOLO's or SSD's usual resizing and NMS."
        )
    quantiser = Quantiser(int8_data, description.classes, match_distance) if int8_data else None
    assert isinstance(backend.network, DenseNetwork)
    model = trace(backend.network.module, description)
    with replacing(out) as partial:
        _save(model, description, partial)
        report = [_compare(backend, open_exactly(partial).network)]
        if quantiser:
            name, before = quantiser.score(partial)
            _save(quantiser.quantised(model, description), description, partial)
            _, after = quantiser.score(partial)
            report.append(
                f"int8 changes {name} from {before:.2f} to {after:.2f} ({after - before:+.2f}), on "
                f"{len(quantiser.scored)} validation images."
            )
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


def _compare(source: Backend, exported: Network) -> str:
    errors = [differences(source.network, exported, each) for each in probes(source.description)]
    boxes, scores = (np.concatenate(column) for column in zip(*errors, strict=True))
    box_error, score_error = boxes.max(), scores.max()
    summary = f"scores within {score_error:.1e}, boxes within {box_error:.1e} pixels"
    if not (score_error <= _SCORE_TOLERANCE and box_error <= _BOX_TOLERANCE):
        raise UserError(f"The export differs from torch ({summary}), so it was not written.")
    return f"Agrees with torch at two input shapes: {summary}."
