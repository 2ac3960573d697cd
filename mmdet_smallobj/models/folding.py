"""Folds fixed steps into the convolutions beside them, for prediction."""

from functools import partial
from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .stem import first_convolution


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


@torch.no_grad()
def fold_preprocessing(model: Any) -> None:
    """Let the first convolution read BGR bytes, if the backbone then gives the same features.

    A mean other than zero has to stay, because the convolution pads after it is subtracted.
    """
    steps = model.data_preprocessor
    _, first = first_convolution(model)
    if first is None or not steps._enable_normalize or first.weight.shape[1] != len(steps.mean):
        return
    channels = len(steps.mean)
    order = sorted(range(channels), reverse=steps._channel_conversion)
    mean, std, kernel = steps.mean[order], steps.std[order], first.weight.data
    normalises = bool(mean.any())
    ramp = torch.arange(channels * 64 * 64, device=kernel.device) % 251
    bgr = ramp.view(1, channels, 64, 64).float()
    expected = model.backbone((bgr[:, order] - steps.mean) / steps.std)[0]
    first.weight.data = kernel[:, order] / (1 if normalises else std)
    folded = model.backbone((bgr - mean) / std if normalises else bgr)[0]
    if (folded - expected).abs().max() <= 1e-3 * expected.abs().max():
        steps.mean, steps.std = mean, std
        steps._channel_conversion, steps._enable_normalize = False, normalises
    else:
        first.weight.data = kernel


def _one_dnn(conv: nn.Conv2d, activation: str, x: Tensor) -> Tensor:
    """The convolution and its activation in one pass. `torch.compile` emits the same call."""
    geometry = conv.padding, conv.stride, conv.dilation, conv.groups
    return torch.ops.mkldnn._convolution_pointwise(
        x, conv.weight, conv.bias, *geometry, activation, [], ""
    )


def _is_plain(conv: nn.Module) -> bool:
    return (
        type(conv) is nn.Conv2d
        and conv.padding_mode == "zeros"
        and not isinstance(conv.padding, str)
    )


def fuse_activations(model: Any) -> None:
    """After `fold_batch_norms`, for a channels-last model on the CPU. It then cannot export."""
    if not torch.backends.mkldnn.is_available():
        return
    # On one thread, torch gives 1×1 convolutions to a slower kernel of its own.
    activations = {conv: "none" for conv in model.bbox_head.modules() if _is_plain(conv)}
    for module in model.modules():
        if (
            isinstance(module, ConvModule)
            and isinstance(module.norm, nn.Identity)
            and isinstance(getattr(module, "activate", None), nn.SiLU)
            and _is_plain(module.conv)
        ):
            activations[module.conv], module.with_activation = "swish", False
    for conv, activation in activations.items():
        conv.forward = partial(_one_dnn, conv, activation)


def fold_around_convolutions(model: Any, channels_last: bool, exportable: bool = False) -> None:
    """All that follows `fold_batch_norms`, for a model that runs as a `DenseNetwork`."""
    fold_preprocessing(model)
    if channels_last:
        model.to(memory_format=torch.channels_last)
        if not exportable and model.data_preprocessor.device.type == "cpu":
            fuse_activations(model)
