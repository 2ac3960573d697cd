"""A trained model as a function from an image to its detections."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine import ConfigDict, DefaultScope
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.registry import DATASETS, MODELS

from .. import register as register
from ..datasets.records import Detections
from ..engine import checkpoint
from ..engine.config import config_mistakes, innermost_dataset, read_config, resolve
from ..errors import UserError
from . import stored_config
from .folding import fold_batch_norms
from .images import read_image


class Detector:
    """`Detector("best.pth")("photo.jpg")` gives `boxes`, `scores` and `labels`, best first.

    Args:
        weights: a checkpoint.
        config: its config, for a checkpoint from elsewhere or one with modules of your own.
        score_thr: detections below this score are left out.
        device: by default a GPU, if there is one.

    Attributes:
        classes: the name of each label.
    """

    def __init__(
        self,
        weights: str | Path,
        config: str | Path | None = None,
        score_thr: float = 0.25,
        device: str | None = None,
    ) -> None:
        if not 0 <= score_thr <= 1:
            raise UserError(f"The score threshold is between 0 and 1, but got {score_thr}.")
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
        with config_mistakes(), DefaultScope.overwrite_default_scope(settings.default_scope):
            self.model = MODELS.build(settings.model)
            self.pipeline = Compose([s for s in settings.pipeline if "Load" not in str(s["type"])])
            names = loaded.get("meta", {}).get("dataset_meta", {}).get("classes")
            self.classes = tuple(map(str, names or _dataset_classes(cfg)))
        checkpoint.check_whole(self.model, loaded["state_dict"], weights)
        self.model.load_state_dict(loaded["state_dict"], strict=False)
        fold_batch_norms(self.model.eval())
        try:
            self.model.to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use the device {device or get_device()}: {error}") from error
        if cfg is None or cfg.get("channels_last"):
            self.model.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, image: str | Path | np.ndarray) -> Detections:
        """Detect in a file, or in an (H, W, 3) array of BGR bytes."""
        pixels = read_image(image) if isinstance(image, str | Path) else np.asarray(image)
        if not isinstance(image, str | Path | np.ndarray) or (
            pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size
        ):
            raise UserError(
                "An image is a path or an (H, W, 3) uint8 array in BGR order, but got a "
                f"{type(image).__name__} of shape {pixels.shape} and type {pixels.dtype}."
            )
        shape = pixels.shape[:2]
        try:
            sample = self.pipeline({"img": pixels, "img_shape": shape, "ori_shape": shape})
        except cv2.error as error:
            raise UserError(f"An image of {shape[1]}×{shape[0]} is too thin to resize.") from error
        batch = {key: [value] for key, value in sample.items()}
        found = self.model.test_step(batch)[0].pred_instances.cpu()
        arrays = found.bboxes.numpy(), found.scores.numpy(), found.labels.long().numpy()
        return Detections(*arrays).best_first()


def _dataset_classes(cfg: Any) -> tuple[str, ...]:
    """For weights that don't carry their class names."""
    if cfg is None:
        raise UserError("The checkpoint has no class names. Name its config with --config.")
    dataset = innermost_dataset(cfg.get("test_dataloader") or cfg.val_dataloader)
    stated = (dataset.get("metainfo") or {}).get("classes")
    return stated or DATASETS.build({**dataset, "lazy_init": True}).metainfo["classes"]
