"""YOLOv5's neck, with its outputs moved one level finer."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.registry import MODELS
from mmyolo.models import YOLOv5PAFPN
from mmyolo.models.utils import make_divisible
from torch import Tensor

from ..layers import yolo_conv, yolo_widths


@MODELS.register_module()
class AerialNeck(YOLOv5PAFPN):
    """Takes all four backbone stages, and gives strides 4, 8 and 16.

    Stride 32 only feeds the top-down path. The layers that remain of the stock neck keep their
    names, so its weights load, and `in_channels` are still those of the last three stages.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        del self.downsample_layers[1], self.bottom_up_layers[1]
        c3 = make_divisible(self.in_channels[0], self.widen_factor)
        self.lateral3 = yolo_conv(c3, c3 // 2)
        self.out2 = yolo_conv(c3 // 2, c3 // 2, 3)

    @staticmethod
    def input_widths(neck: dict[str, Any]) -> list[int]:
        widths = yolo_widths(neck["in_channels"], neck)
        return [widths[0] // 2, *widths]

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        b2, b3, b4, b5 = inputs
        up = self.upsample_layers[0]
        t4 = self.top_down_layers[0](torch.cat([up(self.reduce_layers[2](b5)), b4], 1))
        o3 = self.top_down_layers[1](torch.cat([up(t4), b3], 1))
        o4 = self.bottom_up_layers[0](torch.cat([self.downsample_layers[0](o3), t4], 1))
        return self.out2(b2 + up(self.lateral3(o3))), o3, o4
