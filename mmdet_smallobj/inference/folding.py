"""Folds batch normalisation into the convolution before it, for prediction."""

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
