"""Any detector as one function from BGR bytes to boxes and scores."""

import sys
from threading import Lock
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch import Tensor, nn

from ..core.detections import Detections
from ..core.framing import Network
from .family import DenseFamily, family_of


class DenseModule(nn.Module):
    """(B, H, W, 3) BGR bytes to (B, N, 4) boxes and (B, N, C) scores. This is what ONNX stores."""

    def __init__(self, model: nn.Module, family: DenseFamily) -> None:
        super().__init__()
        self.model: Any = model
        self.family = family

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        preprocessor, head = self.model.data_preprocessor, self.model.bbox_head
        x = (images.flip(3) if preprocessor._channel_conversion else images).permute(0, 3, 1, 2)
        x = (x - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else x
        if next(self.model.parameters()).is_contiguous():
            x = x.contiguous()  # the model is not channels-last, and its modules may rely on that
        return self.family.decode(head, head(self.model.extract_feat(x.float())), x)


class DenseNetwork:
    """A `DenseModule` on arrays. Calls from several threads take turns."""

    def __init__(self, model: Any, family: DenseFamily) -> None:
        self.module, self._turn = DenseModule(model, family), Lock()

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = torch.from_numpy(images).to(self.module.model.data_preprocessor.device)
        with self._turn:
            boxes, scores = self.module(inputs)
        return boxes.float().cpu().numpy(), scores.float().cpu().numpy()


class PredictingNetwork:
    """A detector's own prediction, on one image at a time. Each box has one score that is not 0."""

    def __init__(self, model: Any, score_thr: float) -> None:
        self.model, self._turn = model, Lock()
        lift_limits(model, score_thr)

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (image,), shape = torch.from_numpy(images).permute(0, 3, 1, 2), images.shape[1:3]
        sample = DetDataSample(metainfo={"img_shape": shape, "ori_shape": shape})
        sample.set_metainfo({"scale_factor": (1.0, 1.0)})
        with self._turn:
            batch = self.model.data_preprocessor({"inputs": [image], "data_samples": [sample]})
            found = detections_in(self.model(**batch, mode="predict")[0])
        scores = np.zeros((len(found), found.labels.max(initial=0) + 1), np.float32)
        scores[np.arange(len(found)), found.labels] = found.scores
        return found.boxes[None], scores[None]


def lift_limits(model: nn.Module, score_thr: float) -> None:
    """Have a detector's own post-processing give all that scores above `score_thr`."""
    for module in model.modules():
        test_cfg = getattr(module, "test_cfg", None)
        if isinstance(test_cfg, dict) and "score_thr" in test_cfg:
            test_cfg.update(score_thr=score_thr, max_per_img=sys.maxsize)


def detections_in(sample: DetDataSample) -> Detections:
    found = sample.pred_instances.cpu()
    boxes, scores = found.bboxes.float().numpy(), found.scores.float().numpy()
    return Detections(boxes, scores, found.labels.long().numpy()).best_first()


def network_of(model: nn.Module, score_thr: float) -> Network:
    """Scores up to `score_thr` may be left out."""
    family = family_of(model)
    if isinstance(family, DenseFamily):
        return DenseNetwork(model, family)
    return PredictingNetwork(model, score_thr)
