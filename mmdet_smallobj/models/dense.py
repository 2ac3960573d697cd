"""A YOLO or an SSD as one function of pixels, which torch runs and ONNX stores."""

from threading import Lock
from typing import Any

import numpy as np
import torch
from mmdet.models import SSDHead
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import DeltaXYWHBBoxCoder, delta2bbox
from mmyolo.models import YOLOv5Head
from torch import Tensor, nn

from .aerial.head import flatten_levels


def is_dense(model: nn.Module) -> bool:
    """Whether the model's head decodes as `DenseModule` does."""
    head: Any = getattr(model, "bbox_head", None)
    decoder = getattr(type(head), "predict_by_feat", None)
    ssd = type(head) is SSDHead and type(head.bbox_coder) is DeltaXYWHBBoxCoder
    return ssd or decoder is YOLOv5Head.predict_by_feat


class DenseModule(nn.Module):
    """(B, H, W, 3) BGR bytes to (B, N, 4) boxes and (B, N, C) scores, before any threshold."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        preprocessor, head = self.model.data_preprocessor, self.model.bbox_head
        x = (images.flip(3) if preprocessor._channel_conversion else images).permute(0, 3, 1, 2)
        x = (x - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else x
        if next(self.model.parameters()).is_contiguous():
            x = x.contiguous()  # the model is not channels-last, and its modules may rely on that
        logits, offsets, *objectness = head(self.model.extract_feat(x.float()))
        priors = head.prior_generator.grid_priors([y.shape[2:] for y in logits], device=x.device)
        raw = flatten_levels(offsets, 4)
        if isinstance(head, SSDHead):
            anchors = torch.cat(priors).expand_as(raw).flatten(0, 1)
            coder = head.bbox_coder  # whose own `decode` needs a missing module while exporting
            boxes = delta2bbox(anchors, raw.flatten(0, 1), coder.means, coder.stds)
            scores = flatten_levels(logits, head.cls_out_channels).softmax(2)
            return boxes.view(raw.shape).clamp(0, int(x.shape[2])), scores[..., :-1]
        levels = zip(priors, head.featmap_strides, strict=True)
        strides = torch.cat([torch.full_like(p[:, 0], stride) for p, stride in levels])
        scores = flatten_levels(logits, head.num_classes).sigmoid()
        for maps in objectness:
            scores = scores * flatten_levels(maps, 1).sigmoid()
        return head.bbox_coder.decode(torch.cat(priors)[None], raw, strides), scores


class DenseNetwork:
    """A `DenseModule` on arrays. Calls from several threads take turns."""

    def __init__(self, model: Any) -> None:
        self.module, self._turn = DenseModule(model), Lock()

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = torch.from_numpy(images).to(self.module.model.data_preprocessor.device)
        with self._turn:
            boxes, scores = self.module(inputs)
        return boxes.float().cpu().numpy(), scores.float().cpu().numpy()
