"""A stand-in for `mmcv._ext`, the compiled part that mmcv-lite lacks.

`mmdet.models` cannot be imported without it, though our detectors call only its NMS.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import torchvision
from torch import Tensor

from ..errors import UserError

_NAME = "mmcv._ext"
COMPILED = find_spec(_NAME) is not None


class StandIn(ModuleType):
    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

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
