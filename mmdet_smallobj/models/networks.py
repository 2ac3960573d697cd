"""Any detector as one function from BGR bytes to boxes and scores."""

import sys
from contextlib import nullcontext
from threading import Lock
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from torch import Tensor, nn

from ..core.detections import Detections
from ..core.framing import Network
from .family import DenseFamily, family_of

_GPU_BATCH = 4  # tiles, of up to 2 megapixels each


class DenseModule(nn.Module):
    """(B, H, W, 3) BGR bytes to (B, N, 4) boxes and (B, N, C) scores. This is what ONNX stores."""

    def __init__(self, model: nn.Module, family: DenseFamily) -> None:
        super().__init__()
        self.model: Any = model
        self.family = family

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        preprocessor, head = self.model.data_preprocessor, self.model.bbox_head
        x = images.float().permute(0, 3, 1, 2)  # TensorRT takes bytes only as a cast's input
        x = x.flip(1) if preprocessor._channel_conversion else x
        x = (x - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else x
        if next(self.model.parameters()).is_contiguous():
            x = x.contiguous()  # the model is not channels-last, and its modules may rely on that
        with torch.autocast("cuda") if x.is_cuda else nullcontext():
            outputs = head(self.model.extract_feat(x))
        # 16 bits cannot hold a box's place to a pixel.
        return self.family.decode(head, [[y.float() for y in maps] for maps in outputs], x)


class DenseNetwork:
    """A `DenseModule` on arrays. Calls from several threads take turns.

    On a GPU it takes several tiles at once, and copies back only the rows above `score_thr`.
    """

    def __init__(self, model: Any, family: DenseFamily, score_thr: float) -> None:
        self.module, self.score_thr, self._turn = DenseModule(model, family), score_thr, Lock()
        self.device = model.data_preprocessor.device
        self.batch = _GPU_BATCH if self.device.type == "cuda" else 1

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[Any, Any]:
        with self._turn:
            boxes, scores = self.module(torch.from_numpy(images).to(self.device))
        if self.device.type == "cpu":
            return boxes.numpy(), scores.numpy()
        image, row = (scores.amax(2) > self.score_thr).nonzero(as_tuple=True)
        table = torch.column_stack([image, boxes[image, row], scores[image, row]]).cpu().numpy()
        tables = np.split(table, np.searchsorted(table[:, 0], range(1, len(images))))
        return [rows[:, 1:5] for rows in tables], [rows[:, 5:] for rows in tables]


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
    for part in model.modules():
        test_cfg = getattr(part, "test_cfg", None)
        # The detector's own stays as configured, since its description is made from it.
        if part is not model and isinstance(test_cfg, dict) and "score_thr" in test_cfg:
            part.test_cfg = ConfigDict(test_cfg, score_thr=score_thr, max_per_img=sys.maxsize)


def detections_in(sample: DetDataSample) -> Detections:
    found = sample.pred_instances.cpu()
    boxes, scores = found.bboxes.float().numpy(), found.scores.float().numpy()
    return Detections(boxes, scores, found.labels.long().numpy()).best_first()


def network_of(model: nn.Module, score_thr: float) -> Network:
    """Scores up to `score_thr` may be left out."""
    family = family_of(model)
    if isinstance(family, DenseFamily):
        return DenseNetwork(model, family, score_thr)
    return PredictingNetwork(model, score_thr)
