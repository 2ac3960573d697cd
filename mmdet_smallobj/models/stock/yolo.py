"""MMYOLO's heads, which all decode as its YOLOv5 does."""

from collections.abc import Sequence
from typing import Any

import torch
from mmyolo.models import RTMDetHead, YOLOv5Head, YOLOv6Head, YOLOv7Head, YOLOv8Head, YOLOXHead
from torch import Tensor

from ..family import ClassLayers, DenseFamily, flatten_levels, for_heads, priors_of


@for_heads(YOLOv6Head, YOLOv7Head, YOLOv8Head, YOLOXHead, RTMDetHead)
class YOLOFamily(DenseFamily):
    threshold = 0.25

    def decode(self, head: Any, outputs: Sequence[Any], images: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets, *objectness = outputs
        priors = priors_of(head, logits)
        levels = zip(priors, head.featmap_strides, strict=True)
        strides = torch.cat([torch.full_like(p[:, 0], stride) for p, stride in levels])
        boxes = head.bbox_coder.decode(torch.cat(priors)[None], flatten_levels(offsets, 4), strides)
        scores = flatten_levels(logits, head.num_classes).sigmoid()
        for maps in objectness:
            scores = scores * flatten_levels(maps, 1).sigmoid()
        return boxes, scores


@for_heads(YOLOv5Head)
class YOLOv5Family(YOLOFamily):
    """Its class loss is weighted by the number of classes, and its objectness by the area."""

    class_layers = ClassLayers("bbox_head.head_module.convs_pred", rows_before=5)

    def set_class_count(self, model: Any, count: int) -> None:
        head = model.bbox_head
        if "loss_cls" in head:
            head.loss_cls.loss_weight *= count / head.head_module.num_classes
        super().set_class_count(model, count)

    def set_input_size(self, model: Any, size: int, ratio: float) -> None:
        if "loss_obj" in model.bbox_head:
            model.bbox_head.loss_obj.loss_weight *= ratio**2

    def carried_classes(self, old: Sequence[str], new: Sequence[str]) -> list[str]:
        """A lone class's score is never trained, so it must stay at its first value of 1."""
        return super().carried_classes(old, new) if len(new) > 1 else []
