"""A checkpoint, made ready to predict."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from .. import register as register

# isort: split
import cv2
import numpy as np
import torch
from mmengine import Config, ConfigDict, DefaultScope
from mmengine.device import get_device
from mmengine.registry import DATASETS, MODELS

from ..core.bands import Bands
from ..core.config_tree import innermost_dataset
from ..core.detections import Detections
from ..engine import checkpoint, fit, stored_config
from ..engine.config import config_mistakes, read_config
from ..engine.describe import ArrayPipeline, describe
from ..errors import UserError
from ..models.folding import fold_around_convolutions, fold_batch_norms
from ..models.networks import DenseNetwork, detections_in, lift_limits, network_of
from .backend import Backend


@dataclass(frozen=True)
class PipelineBackend(Backend):
    """A detector with no framing of ours, through its own test pipeline and post-processing."""

    model: Any
    pipeline: ArrayPipeline
    lock: Any = field(default_factory=Lock)

    @torch.inference_mode()
    def guesses(self, image: np.ndarray) -> Detections:
        try:
            sample = self.pipeline(image)
        except cv2.error as error:
            height, width = image.shape[:2]
            raise UserError(f"An image of {width}×{height} is too thin to resize.") from error
        with self.lock:
            result = self.model.test_step({key: [value] for key, value in sample.items()})[0]
        return self.description.selecting().limited(detections_in(result))


def open_checkpoint(
    weights: str | Path,
    config: str | Path | None,
    score_thr: float | None,
    device: str | None,
    exportable: bool = False,
) -> Backend:
    loaded = checkpoint.load(weights)
    cfg = None if config is None else fit.resolved_for(read_config(config), loaded)
    settings = _settings(loaded, cfg, weights)
    with config_mistakes(), DefaultScope.overwrite_default_scope(settings.default_scope):
        model, pipeline = MODELS.build(settings.model), ArrayPipeline(settings.pipeline)
        checkpoint.check_whole(model, loaded["state_dict"], weights)
        description = checkpoint.stored_description(loaded) if cfg is None else None
        if description is None:
            classes = checkpoint.class_names(loaded) or _dataset_classes(cfg)
            thresholds = checkpoint.stored_thresholds(loaded)
            bands = Bands() if cfg is None else checkpoint.configured_bands(cfg)
            description = describe(model, settings.pipeline, classes, thresholds, bands)
    description = description.with_threshold(score_thr)
    model.load_state_dict(loaded["state_dict"], strict=False)
    model.eval()
    fold_batch_norms(model)
    try:
        model.to(device or get_device())
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"Cannot use the device {device or get_device()}: {error}") from error

    lowest = description.selecting().score_thr
    network = network_of(model, lowest)
    if description.framing is None:
        lift_limits(model, lowest)
        return PipelineBackend(description, network, model, pipeline)
    if isinstance(network, DenseNetwork):
        fold_around_convolutions(model, cfg is None or cfg.get("channels_last", True), exportable)
    return Backend(description, network)


def can_export(backend: Backend) -> bool:
    return backend.description.framing is not None and isinstance(backend.network, DenseNetwork)


def _settings(loaded: dict[str, Any], cfg: Config | None, weights: str | Path) -> ConfigDict:
    """The model, the test pipeline and the scope: the user's config's, or else the checkpoint's."""
    if cfg is not None:
        settings = ConfigDict(checkpoint.inference_config(cfg))
    elif "inference" in loaded:
        stored_config.vet(loaded["inference"], weights)
        settings = ConfigDict(loaded["inference"])
    else:
        raise UserError(f"{weights} is from another toolkit. Name its config with --config.")
    if settings.pipeline is None:
        source = weights if cfg is None else cfg.filename
        raise UserError(f"{source} has no test pipeline to prepare images with.")
    return settings


def _dataset_classes(cfg: Any) -> tuple[str, ...]:
    """For weights that don't carry their class names."""
    if cfg is None:
        raise UserError("The checkpoint has no class names. Name its config with --config.")
    dataset = innermost_dataset(cfg.get("test_dataloader") or cfg.val_dataloader)
    stated = (dataset.get("metainfo") or {}).get("classes")
    return tuple(stated or DATASETS.build({**dataset, "lazy_init": True}).metainfo["classes"])
