"""The residual extra levels of a ResNet SSD."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..layers import relu_conv


class ShrinkingBottleneck(nn.Module):
    """Halves a map or, at stride 1, takes 3×3 to 1×1 with an unpadded convolution."""

    def __init__(self, cin: int, cout: int, stride: int) -> None:
        super().__init__()
        hidden = cout // 4
        self.residual = nn.Sequential(
            relu_conv(cin, hidden, 1),
            relu_conv(hidden, hidden, 3, stride=stride, padding=stride - 1),
            relu_conv(hidden, cout, 1, act_cfg=None),
        )
        self.shortcut = (
            relu_conv(cin, cout, 1, stride=2, act_cfg=None) if stride == 2 else nn.AvgPool2d(3, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.residual(x) + self.shortcut(x))


@MODELS.register_module()
class ResidualExtras(BaseModule):
    """Appends one bottleneck level for each stride to the backbone's levels.

    The arguments are named as in mmdet's `SSDNeck`: `out_channels` lists all levels.
    """

    def __init__(
        self, in_channels: Sequence[int], out_channels: Sequence[int], level_strides: Sequence[int]
    ) -> None:
        super().__init__()
        widths = out_channels[len(in_channels) - 1 :]
        self.blocks = nn.ModuleList(
            ShrinkingBottleneck(cin, cout, stride)
            for cin, cout, stride in zip(widths[:-1], widths[1:], level_strides, strict=True)
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = list(inputs)
        for block in self.blocks:
            levels.append(block(levels[-1]))
        return tuple(levels)
