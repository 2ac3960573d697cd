"""On a GPU mmdet's `FocalLoss`, which FCOS and RetinaNet have, calls a compiled operator."""

from importlib import import_module

import torch
import torchvision
from torch import Tensor

from .mmcv_ops import COMPILED


def _of_each_score(
    logits: Tensor, labels: Tensor, gamma: float, alpha: float, *_: object
) -> Tensor:
    """(N, C) logits and N labels, of which C is the background, to (N, C) losses."""
    is_class = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    return torchvision.ops.sigmoid_focal_loss(logits.float(), is_class.float(), alpha, gamma)


def install() -> None:
    if not COMPILED:
        module = import_module("mmdet.models.losses.focal_loss")
        module._sigmoid_focal_loss = _of_each_score  # type: ignore[attr-defined]
