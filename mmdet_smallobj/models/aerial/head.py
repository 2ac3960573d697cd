"""An anchor-free YOLO head for dense scenes of small objects."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.utils import reduce_mean
from mmengine.model import BaseModule, bias_init_with_prob
from mmengine.registry import MODELS
from mmyolo.models import YOLOv5Head, YOLOXBBoxCoder
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn

from ...ops.assign import assign_nearby, nearby_cells
from ..family import flatten_levels

_FIRST_SIDE = 2.5  # of the boxes that an untrained head predicts, in cells


@MODELS.register_module()
class AerialHeadModule(BaseModule):
    """For each level: class logits, and a box as an offset and a log size, both in cells."""

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int],
        featmap_strides: Sequence[int],
        widen_factor: float = 1.0,
    ) -> None:
        super().__init__()
        self.num_classes, self.featmap_strides = num_classes, featmap_strides
        widths = [make_divisible(c, widen_factor) for c in in_channels]
        self.classes: Any = nn.ModuleList(nn.Conv2d(c, num_classes, 1) for c in widths)
        self.boxes: Any = nn.ModuleList(nn.Conv2d(c, 4, 1) for c in widths)

    def init_weights(self) -> None:
        for classes, boxes in zip(self.classes, self.boxes, strict=True):
            for conv in (classes, boxes):
                nn.init.normal_(conv.weight, std=0.001)
            nn.init.constant_(classes.bias, bias_init_with_prob(0.01))
            # In place, because MMYOLO's EMA already holds the tensor.
            boxes.bias.data.copy_(torch.tensor([0, 0, 1, 1]) * math.log(_FIRST_SIDE))

    def forward(self, levels: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        logits = [conv(x) for conv, x in zip(self.classes, levels, strict=True)]
        return logits, [conv(x) for conv, x in zip(self.boxes, levels, strict=True)]


class CellBoxCoder(YOLOXBBoxCoder):
    """YOLOX's, on both axes at once. OpenVINO fails to compile its four slices in an int8 model."""

    def decode(self, priors: Tensor, pred_bboxes: Tensor, stride: Tensor) -> Tensor:
        centres = pred_bboxes[..., :2] * stride[:, None] + priors
        halves = pred_bboxes[..., 2:].contiguous().exp() * stride[:, None] / 2
        return torch.cat([centres - halves, centres + halves], -1)


@MODELS.register_module()
class AerialHead(YOLOv5Head):
    """A class's score is trained towards its box's quality, on the cells of `assign_nearby`."""

    def __init__(self, head_module: dict[str, Any], **options: Any) -> None:
        strides = head_module["featmap_strides"]
        super().__init__(
            head_module,
            prior_generator={"type": "mmdet.MlvlPointGenerator", "strides": strides},
            bbox_coder={"type": CellBoxCoder},
            **options,
        )

    def special_init(self) -> None:
        """YOLOv5's prepares anchors."""

    def loss_by_feat(
        self,
        logits: Sequence[Tensor],
        offsets: Sequence[Tensor],
        truth: Tensor | list[Any],
        *unused: Any,
    ) -> dict[str, Tensor]:
        """`truth` is (G, 6) from a YOLO collate function, or each image's instances."""
        if not isinstance(truth, Tensor):
            tables = [torch.column_stack([x.labels, x.bboxes]) for x in truth]
            truth = torch.cat([nn.functional.pad(t, (1, 0), value=i) for i, t in enumerate(tables)])
        shapes = [x.shape[2:] for x in logits]
        priors = self.prior_generator.grid_priors(shapes, device=truth.device, with_stride=True)
        points = torch.cat(priors)
        scores = flatten_levels(logits, self.num_classes).float()
        raw = flatten_levels(offsets, 4).float().clamp(max=10)  # its exponential stays finite
        boxes = self.bbox_coder.decode(points[:, :2], raw, points[:, 2])
        return self.losses(scores, boxes, truth, shapes, points[:, 2])

    def losses(
        self, scores: Tensor, boxes: Tensor, truth: Tensor, shapes: Sequence[Any], strides: Tensor
    ) -> dict[str, Tensor]:
        """From (B, N, C) logits, (B, N, 4) boxes, the levels' shapes and each cell's stride."""
        near = nearby_cells((truth[:, 2:4] + truth[:, 4:]) / 2, shapes, self.featmap_strides)
        cells, objects, wanted = assign_nearby(scores, boxes, truth, *near)
        scores = scores.flatten(0, 1)
        labels = cells.new_full((len(scores),), self.num_classes)
        labels[cells] = truth[objects, 1].long()
        quality = scores.new_zeros(len(scores)).index_put((cells,), wanted)
        total = reduce_mean(wanted.sum()).clamp(min=1)
        return {
            "loss_cls": self.loss_cls(scores, (labels, quality), avg_factor=total),
            "loss_bbox": self.loss_bbox(
                boxes.flatten(0, 1)[cells], truth[objects, 2:], wanted.clamp(min=0.1), total
            ),
        }
