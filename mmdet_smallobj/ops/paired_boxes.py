"""The overlap of each box with its own partner.

mmdet's `bbox_overlaps` gives the same numbers, but makes the host wait for a GPU at each call.
"""

import torch
from torch import Tensor


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def _area_between(top_left: Tensor, bottom_right: Tensor) -> Tensor:
    sides = (bottom_right - top_left).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def _iou_and_union(a: Tensor, b: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    areas = _area(a), _area(b)
    overlap = _area_between(torch.max(a[..., :2], b[..., :2]), torch.min(a[..., 2:], b[..., 2:]))
    union = (areas[0] + areas[1] - overlap).clamp(min=eps)
    return overlap / union, union


def paired_iou(a: Tensor, b: Tensor, eps: float = 1e-6) -> Tensor:
    """(..., 4) boxes as x1, y1, x2, y2, in shapes that broadcast, to (...)."""
    return _iou_and_union(a, b, eps)[0]


def paired_giou(a: Tensor, b: Tensor, eps: float = 1e-6) -> Tensor:
    """The IoU, less the share of the box around both that neither covers."""
    iou, union = _iou_and_union(a, b, eps)
    around = _area_between(torch.min(a[..., :2], b[..., :2]), torch.max(a[..., 2:], b[..., 2:]))
    around = around.clamp(min=eps)
    return iou - (around - union) / around
