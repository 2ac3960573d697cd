"""CEM: the context extraction module, and MMYOLO's stock neck with it."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from mmyolo.models import YOLOv5PAFPN
from torch import Tensor, nn

from ...ops.deform_conv import deform_conv3x3
from ...ops.windows import in_windows
from ..layers import YOLO_NORM, yolo_conv


class OffsetConv(nn.Conv2d):
    """Starts at zero, and stays so when a YOLO neck's `init_weights` resets every convolution."""

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


class ContextBlock(nn.Module):
    """A 1×1 reduction, then a dilated 3×3 convolution whose taps may move."""

    def __init__(self, cin: int, hidden: int, cout: int, dilation: int, deformable: bool) -> None:
        super().__init__()
        dilated: dict[str, Any] = {"kernel_size": 3, "padding": dilation, "dilation": dilation}
        self.reduce = yolo_conv(cin, hidden)
        self.offset = OffsetConv(hidden, 18, **dilated) if deformable else None
        self.conv = nn.Conv2d(hidden, cout, bias=False, **dilated)
        self.bn = MODELS.build({**YOLO_NORM, "num_features": cout})

    def forward(self, x: Tensor) -> Tensor:
        z = self.reduce(x)
        if self.offset is None:
            y = self.conv(z)
        else:
            y = deform_conv3x3(z, self.offset(z), self.conv.weight, self.conv.dilation[0])
        return F.silu(self.bn(y))


@MODELS.register_module()
class CEM(nn.Module):
    """Densely connected dilated blocks over the top backbone feature.

    The paper gives no widths. These keep the ratios of AC-FPN, where the module comes from.

    With a `window`, it predicts on that many cells a side at a time, as on the crops that it was
    trained on. Taps that reach further saw only padding there, so they never learnt.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dilations: Sequence[int] = (3, 6, 12, 18, 24),
        deformable: bool = True,
        window: int | None = None,
    ) -> None:
        super().__init__()
        self.window = window
        hidden, growth = in_channels // 4, in_channels // 8
        self.blocks = nn.ModuleList(
            ContextBlock(in_channels + k * growth, hidden, growth, dilation, deformable)
            for k, dilation in enumerate(dilations)
        )
        self.merge = yolo_conv(len(dilations) * growth, out_channels, act_cfg=None)
        # At BN's usual scale, an untrained module would be nearly twice as strong as the lateral
        # that it is added to. At zero, the detector starts as it would without CEM.
        nn.init.zeros_(self.merge.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        return in_windows(self._extract, x, None if self.training else self.window)

    def _extract(self, x: Tensor) -> Tensor:
        features = [x]
        for block in self.blocks:
            features.append(block(torch.cat(features, dim=1)))
        return self.merge(torch.cat(features[1:], dim=1))


def build_context(cem: dict[str, Any], cin: int, cout: int) -> nn.Module:
    """Build a neck's `cem` setting at the widths of its top lateral."""
    return MODELS.build({"in_channels": cin, "out_channels": cout, **cem})


@MODELS.register_module()
class CEMPAFPN(YOLOv5PAFPN):
    """The stock YOLOv5 neck, with CEM added to its top lateral. Stock weights keep their names."""

    def __init__(self, *, cem: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        lateral = self.reduce_layers[-1]
        lateral.cem = build_context(cem, lateral.in_channels, lateral.out_channels)
        lateral.register_forward_hook(_add_context)


def _add_context(lateral: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + lateral.cem(*inputs)
