"""MMDetection's single-stage heads that keep its usual decoding, such as FCOS and RetinaNet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from mmdet.models import FCOSHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch import Tensor

from ...core.selection import Selection
from ..family import DenseFamily, flatten_levels, for_heads, priors_of


@for_heads(BaseDenseHead)
class SingleStageFamily(DenseFamily):
    def decode(self, head: Any, outputs: Sequence[Any], images: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets, *centreness = outputs
        raw = flatten_levels(offsets, 4)
        # Without the batch's axis, as the coders need a missing module to export with it.
        priors = torch.cat(priors_of(head, logits)).repeat(raw.shape[0], 1)
        boxes = head.bbox_coder.decode(priors, raw.flatten(0, 1)).view(raw.shape)
        scores = flatten_levels(logits, head.cls_out_channels)
        scores = scores.sigmoid() if head.use_sigmoid_cls else scores.softmax(2)[..., :-1]
        for maps in centreness:
            scores = scores * flatten_levels(maps, 1).sigmoid()
        return boxes, scores

    def selection(self, model: Any) -> Selection:
        """These heads count `nms_pre` on each level."""
        selection, levels = super().selection(model), model.bbox_head.prior_generator.num_levels
        return replace(selection, nms_pre=selection.nms_pre * levels)


@for_heads(FCOSHead)
class FCOSFamily(SingleStageFamily):
    threshold = 0.1  # its scores are multiplied by a centreness, which is low on a small object
