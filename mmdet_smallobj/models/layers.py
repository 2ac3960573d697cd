"""Small layers that several modules share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmengine.registry import MODELS
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn

YOLO_NORM = {"type": "BN", "momentum": 0.03, "eps": 1e-3}
YOLO_ACT = {"type": "SiLU", "inplace": True}


def yolo_conv(cin: int, cout: int, kernel: int = 1, **options: object) -> ConvModule:
    """Convolution, YOLOv5's BN and SiLU, with YOLOv5's initialisation."""
    options = {"padding": kernel // 2, "norm_cfg": YOLO_NORM, "act_cfg": YOLO_ACT, **options}
    module = ConvModule(cin, cout, kernel, **options)
    module.conv.reset_parameters()
    return module


def yolo_widths(widths: Sequence[int], part: dict[str, Any]) -> list[int]:
    """The channels that a YOLO part really has, after the `widen_factor` in its config."""
    return [make_divisible(width, part.get("widen_factor", 1.0)) for width in widths]


@MODELS.register_module()
class AnyBatchNorm(nn.BatchNorm2d):
    """BN that also trains on one image with a 1×1 map, by using its running statistics there."""

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() > self.num_features:
            return super().forward(x)
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, training=False, eps=self.eps)


relu_conv = partial(ConvModule, norm_cfg={"type": "AnyBatchNorm"})


class Gate(nn.Module):
    """σ(w·x + b), with one w and b a channel. w starts at 0 and b at 1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(channels))
        self.bias = nn.Parameter(torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.weight.view(-1, 1, 1) * x + self.bias.view(-1, 1, 1)).to(x.dtype)
