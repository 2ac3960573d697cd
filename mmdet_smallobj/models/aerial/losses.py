"""The aerial head's losses. They equal mmdet's, and never make the host wait for a GPU."""

import torch
from mmdet.models.losses import weight_reduce_loss
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.paired_boxes import paired_giou


@MODELS.register_module()
class DenseQualityFocalLoss(nn.Module):
    """mmdet's `QualityFocalLoss`, with one formula for positive and negative cells."""

    def __init__(self, beta: float = 2.0, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.beta, self.loss_weight = beta, loss_weight

    def forward(self, logits: Tensor, target: tuple[Tensor, Tensor], avg_factor: Tensor) -> Tensor:
        """(N, C) logits. `target` is (N,) labels, with C for the background, and (N,) qualities."""
        labels, quality = target
        column = labels.clamp(max=logits.shape[1] - 1)  # the background's quality is 0
        wanted = torch.zeros_like(logits).scatter_(1, column[:, None], quality[:, None])
        focus = (wanted - logits.sigmoid()).abs().pow(self.beta)
        entropy = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        losses = (entropy * focus).sum(1)
        return self.loss_weight * weight_reduce_loss(losses, None, "mean", avg_factor)


@MODELS.register_module()
class PairedGIoULoss(nn.Module):
    """mmdet's `GIoULoss`."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, boxes: Tensor, truth: Tensor, weight: Tensor, avg_factor: Tensor) -> Tensor:
        """(P, 4) boxes, their (P, 4) true boxes, and (P,) weights."""
        losses = 1 - paired_giou(boxes, truth)
        return self.loss_weight * weight_reduce_loss(losses, weight, "mean", avg_factor)
