"""A checkpoint, made ready to predict."""

from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from .. import register as register

# isort: split
import cv2
import numpy as np
import torch
from mmengine import ConfigDict, DefaultScope
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.registry import DATASETS, MODELS

from ..core.description import Description
from ..core.detections import Detections
from ..core.framing import Letterbox, Stretch
from ..core.selection import Selection
from ..core.thresholds import Thresholds
from ..core.tiling import Tiling
from ..engine import checkpoint, stored_config
from ..engine.config import config_mistakes, read_config
from ..engine.config_tree import innermost_dataset, kind
from ..engine.derived import resolve
from ..errors import UserError
from ..models.dense import DenseNetwork, is_dense
from .backend import Backend
from .folding import fold_batch_norms, fold_preprocessing, fuse_activations


@dataclass(frozen=True)
class PipelineBackend:
    """Any other detector, through its own test pipeline and post-processing."""

    model: Any
    pipeline: Compose
    classes: tuple[str, ...]
    lock: Any

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> Detections:
        shape = image.shape[:2]
        try:
            sample = self.pipeline({"img": image, "img_shape": shape, "ori_shape": shape})
        except cv2.error as error:
            raise UserError(f"An image of {shape[1]}×{shape[0]} is too thin to resize.") from error
        with self.lock:
            result = self.model.test_step({key: [value] for key, value in sample.items()})[0]
        found = result.pred_instances.cpu()
        arrays = found.bboxes.numpy(), found.scores.numpy(), found.labels.long().numpy()
        return Detections(*arrays).best_first()


def open_checkpoint(
    weights: str | Path,
    config: str | Path | None,
    score_thr: float,
    device: str | None,
    exportable: bool = False,
) -> Backend | PipelineBackend:
    loaded = checkpoint.load(weights)
    cfg = None if config is None else resolve(read_config(config))
    if cfg is not None:
        settings = ConfigDict(checkpoint.inference_config(cfg))
    elif "inference" in loaded:
        stored_config.vet(loaded["inference"], weights)
        settings = ConfigDict(loaded["inference"])
    else:
        raise UserError(f"{weights} is from another toolkit. Name its config with --config.")
    if settings.pipeline is None:
        raise UserError(f"{config or weights} has no test pipeline to prepare images with.")

    settings.model.test_cfg.get("rcnn", settings.model.test_cfg)["score_thr"] = score_thr
    steps = [step for step in settings.pipeline if "Load" not in str(step["type"])]
    with config_mistakes(), DefaultScope.overwrite_default_scope(settings.default_scope):
        model, pipeline = MODELS.build(settings.model), Compose(steps)
        classes = checkpoint.class_names(loaded) or tuple(_dataset_classes(cfg))
    checkpoint.check_whole(model, loaded["state_dict"], weights)
    model.load_state_dict(loaded["state_dict"], strict=False)
    fold_batch_norms(model.eval())
    try:
        model.to(device or get_device())
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"Cannot use the device {device or get_device()}: {error}") from error

    framing = _framing(model, steps[:-1]) if is_dense(model) else None
    if framing is None or model.test_cfg.nms.get("type", "nms") != "nms":
        return PipelineBackend(model, pipeline, classes, Lock())
    per_level = type(model.bbox_head).__name__ == "SSDHead"
    levels = model.bbox_head.prior_generator.num_levels if per_level else 1
    selection = Selection.from_test_cfg(model.test_cfg, levels)
    fold_preprocessing(model)
    if cfg is None or cfg.get("channels_last", True):
        model.to(memory_format=torch.channels_last)
        if not exportable and model.data_preprocessor.device.type == "cpu":
            fuse_activations(model)
    description = Description(
        classes, framing, selection, Thresholds.given(score_thr, len(classes))
    )
    return Backend(description, DenseNetwork(model))


def _framing(model: Any, steps: list[dict[str, Any]]) -> Letterbox | Tiling | None:
    """What a test pipeline does between loading and packing, if it is one that we know."""
    kinds, sides = [kind(step) for step in steps], {n for s in steps for n in s.get("scale") or ()}
    if hasattr(model, "tiling"):
        return None if steps else model.tiling
    if len(sides) != 1:
        return None
    if kinds == ["YOLOv5KeepRatioResize", "LetterResize"]:
        return Letterbox(*sides)
    return Stretch(*sides) if kinds == ["Resize"] and not steps[0].get("keep_ratio") else None


def _dataset_classes(cfg: Any) -> tuple[str, ...]:
    """For weights that don't carry their class names."""
    if cfg is None:
        raise UserError("The checkpoint has no class names. Name its config with --config.")
    dataset = innermost_dataset(cfg.get("test_dataloader") or cfg.val_dataloader)
    stated = (dataset.get("metainfo") or {}).get("classes")
    return stated or DATASETS.build({**dataset, "lazy_init": True}).metainfo["classes"]
