"""The aerial head, for labels that are one click on each object."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.utils import reduce_mean
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.assign import nearby_cells
from .head import AerialHead

_SPREAD = 0.25  # the bell's deviation, as a share of the side of a point's box
_REACH = 3  # cells, beyond which the bell is cut off
_LEAST_HEAT = 0.2  # of a cell that learns where its point is
_BOX_WEIGHT = 0.5


def heat_map(
    truth: Tensor, shapes: Sequence[Any], level_strides: Sequence[int], strides: Tensor
) -> tuple[Tensor, Tensor]:
    """For (G, 6) labels: the (G, K) cells near each, as indices into B·N, and its bell's height."""
    centres, sides = (truth[:, 2:4] + truth[:, 4:]) / 2, truth[:, 4:5] - truth[:, 2:3]
    cells, distances = nearby_cells(centres, shapes, level_strides, _REACH)
    heat = (-0.5 * (distances * strides[cells] / (_SPREAD * sides)).square()).exp()
    return cells + len(strides) * truth[:, :1].long(), heat


@MODELS.register_module()
class AerialPointHead(AerialHead):
    """Scores are trained towards a bell on each point, and boxes towards the nearest point's.

    A click is anywhere near an object's middle. A rule that picks a few cells as right and calls
    their neighbours wrong would teach that noise, which a smooth target averages out.
    """

    def losses(
        self, scores: Tensor, boxes: Tensor, truth: Tensor, shapes: Sequence[Any], strides: Tensor
    ) -> dict[str, Tensor]:
        cells, heat = heat_map(truth, shapes, self.featmap_strides, strides)
        scores, boxes = scores.flatten(0, 1), boxes.flatten(0, 1)
        places = cells * self.num_classes + truth[:, 1:2].long()
        wanted = torch.zeros_like(scores)
        wanted.view(-1).scatter_reduce_(0, places.flatten(), heat.flatten(), "amax")
        total = reduce_mean(wanted.sum()).clamp(min=1)
        entropy = nn.functional.binary_cross_entropy_with_logits(scores, wanted, reduction="sum")
        is_nearest = heat >= wanted.amax(1)[cells].clamp(min=_LEAST_HEAT)
        box_loss = self.loss_bbox(boxes[cells], truth[:, None, 2:], heat * is_nearest, total)
        return {"loss_cls": entropy / total, "loss_bbox": _BOX_WEIGHT * box_loss}
