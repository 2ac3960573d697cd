"""mmdet's SSD head, with its assignment and its loss for a whole batch at once.

B is the batch, A the anchors, and G the most objects that one of the batch's images has.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import SSDHead
from mmdet.models.losses import smooth_l1_loss
from mmdet.models.task_modules import MaxIoUAssigner, PseudoSampler
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..family import flatten_levels

_MOST_PAIRS = 2**25  # of an object and an anchor, which keeps the overlaps under 1 GiB


@MODELS.register_module()
class BatchedSSDHead(SSDHead):
    """`SSDHead`, whose loop over the images waits for a GPU several times for each.

    With any other rule of assignment than SSD's own, that loop runs instead.
    """

    def _follows_ssd(self) -> bool:
        rule, cfg = self.assigner, self.train_cfg
        return (
            (type(rule), type(self.sampler)) == (MaxIoUAssigner, PseudoSampler)
            and cfg["assigner"].keys()
            <= {"type", "pos_iou_thr", "neg_iou_thr", "gt_max_assign_all"}
            and rule.pos_iou_thr == rule.neg_iou_thr > 0
            and not (rule.gt_max_assign_all or self.reg_decoded_bbox)
            and max(cfg["allowed_border"], cfg["pos_weight"]) < 0
        )

    def loss_by_feat(
        self,
        logits: Sequence[Tensor],
        offsets: Sequence[Tensor],
        truth: list[Any],
        metas: list[dict[str, Any]],
        ignored: Any = None,
    ) -> dict[str, Any]:
        shapes, most = [x.shape[2:] for x in logits], max(map(len, truth))
        scores = flatten_levels(logits, self.cls_out_channels).float()
        covers = all(  # or mmdet leaves out the anchors that lie on padding
            stride * (cells - 1) < side
            for meta in metas
            for shape, strides in zip(shapes, self.prior_generator.strides, strict=True)
            for cells, stride, side in zip(shape, strides[::-1], meta["pad_shape"], strict=False)
        )
        if not (covers and self._follows_ssd() and 0 < most * scores[..., 0].numel() < _MOST_PAIRS):
            return super().loss_by_feat(logits, offsets, truth, metas, ignored)
        anchors = torch.cat(self.prior_generator.grid_priors(shapes, device=scores.device))
        boxes = pad_sequence([get_box_tensor(x.bboxes) for x in truth], batch_first=True)
        labels = pad_sequence([x.labels for x in truth], batch_first=True, padding_value=-1)
        owners = self._owners(anchors, boxes, labels >= 0)
        positive, owners = owners >= 0, owners.clamp(min=0)
        counts = positive.sum(1, keepdim=True)
        total = counts.clamp(min=1).sum()

        wanted = labels.gather(1, owners).where(positive, self.num_classes)
        entropy = F.cross_entropy(scores.flatten(0, 1), wanted.flatten(), reduction="none")
        entropy = entropy.view_as(wanted)
        hardest = entropy.where(~positive, 0).sort(1, descending=True).values
        mined = torch.arange(len(anchors), device=scores.device) < (
            self.train_cfg["neg_pos_ratio"] * counts
        )

        targets = boxes.gather(1, owners[..., None].expand(-1, -1, 4))
        targets = targets.where(positive[..., None], anchors)  # so that no code is infinite
        codes = self.bbox_coder.encode(anchors.expand_as(targets), targets)
        errors = smooth_l1_loss(
            flatten_levels(offsets, 4).float(),
            codes,
            positive[..., None],
            beta=self.train_cfg["smoothl1_beta"],
            reduction="sum",
        )
        return {
            "loss_cls": ((entropy * positive).sum() + (hardest * mined).sum()) / total,
            "loss_bbox": errors / total,
        }

    def _owners(self, anchors: Tensor, boxes: Tensor, real: Tensor) -> Tensor:
        """(B, A): each anchor's object, or -1. An object always gets the anchor that fits it best.

        If that is another object's best too, the later object has it, as in mmdet.
        """
        ious = bbox_overlaps(boxes.flatten(0, 1), anchors).unflatten(0, real.shape)
        best, owners = ious.max(1)
        owners = owners.where(best >= self.assigner.pos_iou_thr, -1)
        numbers = torch.arange(real.shape[1], device=real.device).where(real, -1)
        claims = torch.full_like(owners, -1).scatter_reduce(1, ious.argmax(2), numbers, "amax")
        return claims.where(claims >= 0, owners)
