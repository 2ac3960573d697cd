"""Folds fixed steps into the convolutions beside them, for prediction."""

from typing import Any

from mmcv.cnn import ConvModule
from torch import nn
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


def fold_channel_order(model: Any) -> None:
    """Let the first convolution read BGR, in the backbones that are known to start with one."""
    preprocessor = model.data_preprocessor
    known = type(model.backbone).__name__ in ("YOLOv5CSPDarknet", "ResNet", "SSDVGG")
    if known and preprocessor._channel_conversion and preprocessor._enable_normalize:
        first = next(m for m in model.backbone.modules() if isinstance(m, nn.Conv2d))
        first.weight.data = first.weight.data.flip(1)
        preprocessor.mean, preprocessor.std = preprocessor.mean.flip(0), preprocessor.std.flip(0)
        preprocessor._channel_conversion = False
