"""Label assignment whose cost grows with the objects, and not with objects × cells.

B is the batch, N the cells of all levels, C the classes, G the batch's objects and K an object's
candidate cells.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .paired_boxes import paired_iou

_CELLS_EACH = 7
_FARTHEST = 1.5  # cells from an object's centre


def nearby_cells(
    centres: Tensor, shapes_hw: Sequence[Sequence[int]], strides: Sequence[int], reach: int = 1
) -> tuple[Tensor, Tensor]:
    """The cells up to `reach` from that of each of (G, 2) points, on every level.

    Returns:
        (G, K) indices into N, and (G, K) distances in cells, which are infinite off the map.
    """
    steps = torch.arange(-reach, reach + 1, dtype=centres.dtype, device=centres.device)
    around = torch.cartesian_prod(steps, steps)
    indices, distances, first = [], [], 0
    for (height, width), stride in zip(shapes_hw, strides, strict=True):
        points = centres[:, None] / stride
        cells = points.floor() + around
        x, y = cells.long().unbind(2)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        indices.append(first + (y * width + x) * inside)
        distances.append((cells + 0.5 - points).norm(dim=2).where(inside, torch.inf))
        first += height * width
    return torch.cat(indices, 1), torch.cat(distances, 1)


@torch.no_grad()
def assign_nearby(
    logits: Tensor, boxes: Tensor, truth: Tensor, cells: Tensor, distances: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Give each object the seven candidates that predict it best, by score½ · IoU⁴.

    This is TOOD's task-aligned rule on a few cells. A cell need not lie inside the box, so an
    object smaller than a cell is still learnt. A cell that several objects want goes to the one
    that its box fits best.

    Args:
        logits, boxes: (B, N, C) and (B, N, 4), as predicted.
        truth: (G, 6): image, label, x1, y1, x2, y2.
        cells, distances: from `nearby_cells`.

    Returns:
        For each positive: its index into B·N, its object's into G, and the score that it should
        give. For an object's best cell that is the best IoU, and the others get less.
    """
    B, N, _ = logits.shape
    cells, is_near = cells + N * truth[:, :1].long(), distances < _FARTHEST
    ious = paired_iou(boxes.flatten(0, 1)[cells], truth[:, None, 2:]) * is_near
    confidence = logits.flatten(0, 1)[cells, truth[:, 1:2].long()].sigmoid()
    fit = confidence.sqrt() * ious**4 + 1e-12 * 0.1**distances  # a tie goes to the nearer cell
    bids = ((-fit).argsort(1).argsort(1) < _CELLS_EACH) & is_near
    wanted = fit / fit.amax(1, keepdim=True).clamp(min=1e-20) * (ious * bids).amax(1, keepdim=True)

    # All G·K candidates take a turn, by falling IoU, so that only the last step has to tell the
    # host how many there are. A cell goes to the first that bids for it.
    order = (-ious).flatten().argsort(stable=True)
    chosen, turn = cells.flatten()[order], torch.arange(len(order), device=cells.device)
    bidding_turn = turn.where(bids.flatten()[order], len(order))
    first = turn.new_full((B * N,), len(order)).scatter_reduce(0, chosen, bidding_turn, "amin")
    won = order[first[chosen] == turn]
    return cells.flatten()[won], won // cells.shape[1], wanted.flatten()[won]
