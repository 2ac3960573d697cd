"""Folds fixed steps into the convolutions beside them, for prediction."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_batch_norms(model: nn.Module) -> None:
    """Only in `ConvModule`s. mmcv's version guesses from the order of layers, and breaks CEM."""
    for module in list(model.modules()):
        if (
            isinstance(module, ConvModule)
            and module.order[:2] == ("conv", "norm")
            and type(module.conv) is nn.Conv2d
            and isinstance(module.norm, nn.BatchNorm2d)
        ):
            module.conv = fuse_conv_bn_eval(module.conv, module.norm)
            setattr(module, module.norm_name, nn.Identity())


def fold_preprocessing(model: Any) -> None:
    """Let the first convolution read BGR bytes, in the backbones that are known to start with one.

    A mean other than zero has to stay, because the convolution pads after it is subtracted.
    """
    steps = model.data_preprocessor
    known = type(model.backbone).__name__ in ("YOLOv5CSPDarknet", "ResNet", "SSDVGG")
    if not known or not steps._enable_normalize:
        return
    kernel = next(m for m in model.backbone.modules() if isinstance(m, nn.Conv2d)).weight
    if steps._channel_conversion:
        kernel.data, steps.mean, steps.std = (
            kernel.data.flip(1),
            steps.mean.flip(0),
            steps.std.flip(0),
        )
        steps._channel_conversion = False
    if not steps.mean.any():
        kernel.data, steps._enable_normalize = kernel.data / steps.std, False


class _ConvSiLU(nn.Module):
    """One oneDNN call, which spares a pass over the map. `torch.compile` emits the same one."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        c = self.conv
        geometry = c.padding, c.stride, c.dilation, c.groups
        return torch.ops.mkldnn._convolution_pointwise(
            x, c.weight, c.bias, *geometry, "swish", [], ""
        )


def fuse_activations(model: nn.Module) -> None:
    """After `fold_batch_norms`, for a channels-last model on the CPU. It then cannot export."""
    for module in list(model.modules()) if torch.backends.mkldnn.is_available() else ():
        if (
            isinstance(module, ConvModule)
            and isinstance(module.norm, nn.Identity)
            and isinstance(getattr(module, "activate", None), nn.SiLU)
            and module.conv.padding_mode == "zeros"
        ):
            module.conv, module.with_activation = _ConvSiLU(module.conv), False
