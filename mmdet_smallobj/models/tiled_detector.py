"""Tiling inside a model, so that validation and tests see what `Detector` does."""

from typing import Any

import numpy as np
import torch
from mmdet.models.utils import samplelist_boxtype2tensor
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from mmyolo.models import YOLODetector

from ..core.selection import Selection
from ..core.tiling import Tiling
from ..errors import UserError
from .dense import DenseNetwork, is_dense


@MODELS.register_module()
class TiledDetector(YOLODetector):
    """MMYOLO's detector, with the same weights, tested through `Tiling(**tiling)`."""

    def __init__(self, *, tiling: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.tiling = Tiling(**tiling)
        if not is_dense(self):
            raise UserError(f"TiledDetector cannot decode a {type(self.bbox_head).__name__}.")

    def test_step(self, data: dict[str, Any]) -> list[Any]:
        """The images stay bytes on the host, and only a tile at a time becomes floats."""
        network, select = DenseNetwork(self), Selection.from_test_cfg(self.test_cfg)
        for pixels, sample in zip(data["inputs"], data["data_samples"], strict=True):
            image = np.ascontiguousarray(pixels.permute(1, 2, 0).cpu().numpy())
            found = self.tiling.detect(image, network, select)
            top, _, left, _ = sample.get("pad_param", [0] * 4)
            boxes = (found.boxes - [left, top] * 2) / np.tile(sample.get("scale_factor", (1, 1)), 2)
            sample.pred_instances = InstanceData(
                bboxes=torch.from_numpy(boxes).float(),
                scores=torch.from_numpy(found.scores),
                labels=torch.from_numpy(found.labels),
            )
        samplelist_boxtype2tensor(data["data_samples"])  # as the preprocessor would, for drawing
        return data["data_samples"]

    val_step = test_step
