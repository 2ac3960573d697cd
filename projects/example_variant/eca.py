"""A module of your own: efficient channel attention (Wang et al., 2020), as a backbone plugin."""

from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class ECA(nn.Module):
    """Gates each channel by the means of its neighbours. Plugins are given `in_channels`."""

    def __init__(self, in_channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv1d(1, 1, kernel_size, padding="same", bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.conv(x.mean((2, 3)).unsqueeze(1)).sigmoid()
        return x * gate.view(*x.shape[:2], 1, 1)
