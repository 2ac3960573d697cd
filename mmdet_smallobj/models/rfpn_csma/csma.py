"""CSMA: channel and spatial mixed attention. Its equations are Shuffle Attention's."""

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...errors import UserError
from ...ops.windows import in_windows
from ..layers import Gate


@MODELS.register_module()
class CSMA(nn.Module):
    """Gates half of each channel group by its mean and half by its normalised map, then shuffles.

    A backbone plugin with 3C/G parameters, which all groups share. With a `window`, means and norms
    are taken over that many cells a side, as they were on the crops that it was trained on.
    """

    def __init__(self, in_channels: int, groups: int = 64, window: int | None = None) -> None:
        super().__init__()
        self.window = window
        if in_channels % (2 * groups):
            raise UserError(
                f"CSMA needs channels divisible by 2 × groups, but got {in_channels} channels "
                f"and groups={groups}. Lower `groups` in the plugin's cfg."
            )
        self.half_group = in_channels // (2 * groups)
        self.channel_gate = Gate(self.half_group)
        self.spatial_gate = Gate(self.half_group)
        self.norm = nn.GroupNorm(self.half_group, self.half_group)

    def forward(self, x: Tensor) -> Tensor:
        return in_windows(self._attend, x, None if self.training else self.window)

    def _attend(self, x: Tensor) -> Tensor:
        B, C, H, W = x.shape
        x1, x2 = x.reshape(-1, 2 * self.half_group, H, W).chunk(2, dim=1)
        x1 = x1 * self.channel_gate(x1.mean((2, 3), keepdim=True))
        x2 = x2 * self.spatial_gate(self.norm(x2)).to(x.dtype)
        return torch.cat([x1, x2], dim=1).view(B, 2, C // 2, H, W).transpose(1, 2).flatten(1, 2)


def undo_shuffles(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Adapt `weights` that were trained without the model's CSMA plugins, in place.

    The shuffle would scramble the input of every pretrained layer after it. Reordering the output
    of the one layer before it cancels that, whichever layers follow.
    """
    for name, plugin in model.named_modules():
        if not isinstance(plugin, CSMA) or f"{name}.norm.weight" in weights:
            continue
        stage, _, index = name.rpartition(".")
        block = f"{stage}.{int(index) - 1}" if index.isdigit() else None
        # A YOLOv5 stage ends with C3's `final_conv` or SPPF's `conv2`.
        for key, value in weights.items():
            if key.startswith((f"{block}.final_conv.", f"{block}.conv2.")) and value.ndim:
                weights[key] = torch.cat([value[0::2], value[1::2]])
