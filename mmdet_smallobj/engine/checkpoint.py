"""The checkpoint format, which docs/checkpoints.md describes. Every later release must open it."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config, DefaultScope
from torch import Tensor, nn

from ..compat import safe_load
from ..core.bands import Bands
from ..core.config_tree import innermost_dataset
from ..core.description import Description
from ..core.migrations import CHECKPOINT_VERSION, migrate_checkpoint
from ..core.thresholds import Thresholds
from ..errors import UserError
from ..files import replacing
from ..models.manet.ssd import widen_heads
from ..models.rfpn_csma.csma import undo_shuffles
from ..models.stem import carry_bands
from ..models.weights import unfit_tensors
from ..weights.shipped import shipped_model
from .data_settings import datasets_of
from .describe import describe


def plain(value: Any) -> Any:
    """Tensors on the CPU and built-in data, which torch's `weights_only` loader accepts."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value if type(value) in (bool, int, float, type(None)) else str(value)


def inference_config(cfg: Config) -> dict[str, Any]:
    """The part of a resolved config that prediction needs."""
    loader = cfg.get("test_dataloader") or cfg.get("val_dataloader")
    return {
        "default_scope": cfg.get("default_scope", "mmdet"),
        "model": cfg.model,
        "pipeline": innermost_dataset(loader).get("pipeline") if loader else None,
    }


def configured_bands(cfg: Config) -> Bands:
    stored = next(
        filter(None, (dataset.get("bands") for dataset in datasets_of(cfg).values())), None
    )
    return Bands.from_stored(stored) if stored else Bands()


def model_record(
    cfg: Config, model: nn.Module, classes: tuple[str, ...], thresholds: Thresholds | None
) -> dict[str, Any]:
    """A checkpoint's entries that say how to build and use the model."""
    settings = inference_config(cfg)
    with DefaultScope.overwrite_default_scope(settings["default_scope"]):
        description = describe(
            model, settings["pipeline"], classes, thresholds, configured_bands(cfg)
        )
    return {"inference": settings, "description": description.stored()}


def stored_description(checkpoint: dict[str, Any]) -> Description | None:
    """None for version 1, and for a checkpoint from elsewhere."""
    if "description" not in checkpoint:
        return None
    try:
        return Description.from_stored(checkpoint["description"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError("The checkpoint's description is damaged. Copy it again.") from error


def stored_thresholds(checkpoint: dict[str, Any]) -> Thresholds | None:
    """Those that validation chose for these weights, if it did."""
    description = stored_description(checkpoint)
    if description is None or description.thresholds.source != "validation":
        return None
    return description.thresholds


def save(checkpoint: dict[str, Any], path: Path) -> None:
    """Write the whole file or leave the old one."""
    for name, tensor in checkpoint["state_dict"].items():
        if not tensor.isfinite().all():
            raise UserError(
                f"Training has diverged: {name} is no longer finite, so {path.name} was not "
                "written. Lower optim_wrapper.optimizer.lr."
            )
    weights = {name: tensor.contiguous() for name, tensor in checkpoint["state_dict"].items()}
    content = {"format_version": CHECKPOINT_VERSION, **checkpoint, "state_dict": weights}
    file = io.BytesIO()
    torch.save(plain(content), file)  # straight to a full disk, it would fail with no cause
    with replacing(path) as partial:
        partial.write_bytes(file.getbuffer())


def load(source: str | Path, map_location: Any = "cpu") -> dict[str, Any]:
    """Open ours, a shipped model, a stock checkpoint or bare weights, as a `state_dict`."""
    shipped = shipped_model(source)
    checkpoint = safe_load.load(shipped.path if shipped else source, map_location)
    migrate_checkpoint(checkpoint, source)
    if "state_dict" not in checkpoint:
        checkpoint = {"state_dict": checkpoint}
    weights = checkpoint["state_dict"].items()
    checkpoint["state_dict"] = {re.sub(r"^module\.", "", str(k)): v for k, v in weights}
    return checkpoint


def class_names(checkpoint: dict[str, Any]) -> tuple[str, ...]:
    """Empty for bare weights."""
    meta = checkpoint.get("meta", {}).get("dataset_meta") or {}
    return tuple(map(str, meta.get("classes") or ()))


def check_whole(model: nn.Module, weights: dict[str, Tensor], source: str | Path) -> None:
    """Testing, predicting or resuming with a part of a model would give wrong results quietly."""
    spare = weights.keys() - model.state_dict().keys()
    wrong = unfit_tensors(model, weights) + sorted(
        k for k in spare if not k.startswith("data_preproc")
    )
    if wrong:
        raise UserError(
            f"{source} does not fit the config's model: {len(wrong)} tensors are missing, spare "
            f"or of another shape, such as {wrong[0]}. Use the config and --cfg-options that it "
            "was trained with; the resolved config is in its work directory."
        )


def adapt_for_fine_tuning(
    model: nn.Module, weights: dict[str, Tensor], source: str | Path
) -> tuple[dict[str, Tensor], list[str]]:
    """The weights that fit the model, and the names of the tensors that will start fresh."""
    carry_bands(model, weights)
    widen_heads(model, weights)
    fresh = unfit_tensors(model, weights)
    names = model.state_dict().keys() - fresh
    backbone = [key for key in model.state_dict() if key.startswith("backbone.")]
    if 2 * sum(key in fresh for key in backbone) > len(backbone):
        raise UserError(
            f"{source} does not fit the config's backbone, starting with {fresh[0]}. Check the "
            "architecture and the width: YOLOv5n weights need `--cfg-options width=0.25`."
        )
    fitting = {key: value for key, value in weights.items() if key in names}
    undo_shuffles(model, fitting)
    return fitting, fresh
