"""Hands samples to the model with their pixels in OpenCV's order, which is channels-last."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmengine.dataset import COLLATE_FUNCTIONS
from mmengine.registry import TRANSFORMS
from mmyolo.datasets import yolov5_collate


@TRANSFORMS.register_module()
class PackChannelsLast(PackDetInputs):
    """mmdet's `PackDetInputs`, whose (3, H, W) image is a view and not a transposed copy."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        packed = super().transform({key: results[key] for key in results.keys() - {"img"}})
        packed["inputs"] = torch.from_numpy(np.ascontiguousarray(results["img"])).permute(2, 0, 1)
        if "img" in self.meta_keys:  # as MMYOLO's browse_dataset.py asks
            packed["data_samples"].set_metainfo({"img": results["img"]})
        return packed


@COLLATE_FUNCTIONS.register_module()
def channels_last_collate(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """mmyolo's `yolov5_collate`, with the images stacked channels-last."""
    batch = yolov5_collate(samples, use_ms_training=True)
    batch["inputs"] = torch.stack([x.permute(1, 2, 0) for x in batch["inputs"]]).permute(0, 3, 1, 2)
    return batch
