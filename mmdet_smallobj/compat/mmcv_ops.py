"""A stand-in for `mmcv._ext`, the compiled part that mmcv-lite lacks.

`mmdet.models` cannot be imported without it, though most detectors call only its NMS and RoIAlign.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from ..errors import UserError

_NAME = "mmcv._ext"
COMPILED = find_spec(_NAME) is not None


def _roi_settings(
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> tuple[float, int, int, int, bool]:
    if pool_mode != 1:
        raise UserError("RoIAlign with pool_mode='max' needs a compiled mmcv. Use 'avg'.")
    return spatial_scale, aligned_height, aligned_width, sampling_ratio, aligned


class StandIn(ModuleType):
    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = torch.cat([boxes[:, :2].float(), boxes[:, 2:].float() + offset], dim=1)
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    @staticmethod
    def roi_align_forward(maps: Tensor, rois: Tensor, output: Tensor, *_: Any, **how: Any) -> None:
        scale, height, width, samples, aligned = _roi_settings(**how)
        output.copy_(
            torchvision.ops.roi_align(maps, rois, (height, width), scale, samples, aligned)
        )

    @staticmethod
    def roi_align_backward(grad: Tensor, rois: Tensor, *buffers: Tensor, **how: Any) -> None:
        scale, height, width, samples, aligned = _roi_settings(**how)
        result, backward = buffers[-1], torch.ops.torchvision._roi_align_backward
        result.copy_(backward(grad, rois, scale, height, width, *result.shape, samples, aligned))

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            raise UserError(
                f"The operator `{name}` needs a compiled mmcv, and mmcv-lite is installed. "
                "See 'Beside a compiled mmcv' in docs/install.md."
            )

        return missing


def install() -> None:
    if not COMPILED:
        module = StandIn(_NAME)
        module.__spec__ = ModuleSpec(_NAME, loader=None)
        sys.modules[_NAME] = module


@cache
def has_cuda_operators() -> bool:
    """Whether mmcv was compiled, and with CUDA."""
    return COMPILED and import_module(_NAME).get_compiling_cuda_version() != "not available"
