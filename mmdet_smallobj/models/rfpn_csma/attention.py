"""The attention plugins that CSMA is compared with. The fourth, CBAM, is MMYOLO's."""

import torch
from mmdet.models.layers import SELayer
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..layers import YOLO_NORM, Gate, yolo_conv


@MODELS.register_module()
class SE(SELayer):
    """Squeeze-and-excitation: mmdet's layer, under the argument name that plugins are given."""

    def __init__(self, in_channels: int, ratio: int = 16) -> None:
        super().__init__(in_channels, ratio)


@MODELS.register_module()
class SGE(nn.Module):
    """Spatial group-wise enhance: gates each position by its likeness to its group's mean."""

    def __init__(self, in_channels: int, groups: int = 64) -> None:
        super().__init__()
        if in_channels % groups:
            raise ValueError(f"SGE cannot split {in_channels} channels into {groups} groups.")
        self.groups = groups
        self.gate = Gate(groups)

    def forward(self, x: Tensor) -> Tensor:
        grouped = x.unflatten(1, (self.groups, -1))
        likeness = (grouped.float() * grouped.mean((3, 4), keepdim=True)).sum(2)
        likeness = torch.layer_norm(likeness, likeness.shape[2:])
        return (grouped * self.gate(likeness).unsqueeze(2).to(x.dtype)).flatten(1, 2)


@MODELS.register_module()
class SK(nn.Module):
    """Selective kernel: each channel chooses softly between a 3×3 and a dilated 3×3 branch."""

    def __init__(self, in_channels: int, groups: int = 32, ratio: int = 16) -> None:
        super().__init__()
        hidden = max(in_channels // ratio, 32)
        self.branches = nn.ModuleList(
            yolo_conv(in_channels, in_channels, 3, padding=d, dilation=d, groups=groups)
            for d in (1, 2)
        )
        self.select = nn.Sequential(
            yolo_conv(in_channels, hidden, norm_cfg={**YOLO_NORM, "type": "AnyBatchNorm"}),
            nn.Conv2d(hidden, 2 * in_channels, 1, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        near, far = (branch(x) for branch in self.branches)
        logits = self.select((near + far).mean((2, 3), keepdim=True))
        a, b = logits.unflatten(1, (2, -1)).softmax(1).to(near.dtype).unbind(1)
        return a * near + b * far
