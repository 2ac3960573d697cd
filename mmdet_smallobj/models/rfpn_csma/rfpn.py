"""R-FPN: a three-level BiFPN in place of YOLOv5's neck."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.layers import CSPLayer
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn

from ...errors import UserError
from ..layers import YOLO_ACT, YOLO_NORM, yolo_conv, yolo_widths
from .cem import build_context

_STOCK_WIDTHS = (256, 512, 1024)


class WeightedFusion(nn.Module):
    """Σ wᵢ⁺·xᵢ / (Σ wⱼ⁺ + 1e-4), where w⁺ = ReLU(w) and each w starts at 1."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(inputs))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        positive = self.weight.float().relu()
        shares = positive / (positive.sum() + 1e-4)
        out = shares[0] * inputs[0]
        for i, x in enumerate(inputs[1:], start=1):
            out = out + shares[i] * x
        return out


def _node(kind: str, inputs: int, cin: int, cout: int) -> nn.Sequential:
    if kind == "separable":
        conv = nn.Sequential(yolo_conv(cin, cin, 3, groups=cin), yolo_conv(cin, cout))
    elif kind == "c3":
        conv = CSPLayer(cin, cout, add_identity=False, norm_cfg=YOLO_NORM, act_cfg=YOLO_ACT)
    else:
        raise UserError(f"RFPN's node is 'separable' or 'c3', but got {kind!r}.")
    return nn.Sequential(WeightedFusion(inputs), conv)


def _up(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, size=like.shape[2:], mode="nearest")


@MODELS.register_module()
class RFPN(BaseModule):
    """One top-down and one bottom-up pass of weighted fusion, with a skip edge at the middle level.

    Args:
        in_channels: the three backbone widths before `widen_factor`. The outputs have the same.
        node: what follows each fusion: "separable", as the paper says, or a one-bottleneck "c3",
            which keeps the stock neck's size.
        cem: the config of a context module to add to the top lateral.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = _STOCK_WIDTHS,
        widen_factor: float = 1.0,
        node: str = "separable",
        cem: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        c3, c4, c5 = (make_divisible(c, widen_factor) for c in in_channels)
        self.lateral5 = yolo_conv(c5, c4)
        self.cem = build_context(cem, c5, c4) if cem else None
        self.top_down4 = _node(node, 2, c4, c4)
        self.lateral4 = yolo_conv(c4, c3)
        self.out3 = _node(node, 2, c3, c3)
        self.down3 = yolo_conv(c3, c4, 3, stride=2)
        self.out4 = _node(node, 3, c4, c4)
        self.down4 = yolo_conv(c4, c4, 3, stride=2)
        self.out5 = _node(node, 2, c4, c5)

    @staticmethod
    def input_widths(neck: dict[str, Any]) -> list[int]:
        return yolo_widths(neck.get("in_channels", _STOCK_WIDTHS), neck)

    def init_weights(self) -> None:
        """torch's own initialisation, as in the stock neck, so that the ablation is fair."""
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.reset_parameters()

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        b3, b4, b5 = inputs
        l5 = self.lateral5(b5)
        if self.cem is not None:
            l5 = l5 + self.cem(b5)
        # The paper's Eq. 2 has one input, which would cut the top-down path. This is BiFPN's.
        t4 = self.top_down4([b4, _up(l5, b4)])
        o3 = self.out3([b3, _up(self.lateral4(t4), b3)])
        o4 = self.out4([b4, t4, self.down3(o3)])
        o5 = self.out5([l5, self.down4(o4)])
        return o3, o4, o5
