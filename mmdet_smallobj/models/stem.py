"""Lets a network that was made for colour take more bands, and keep what it has learnt."""

from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UserError


def first_convolution(model: nn.Module) -> tuple[str, nn.Conv2d | None]:
    """The backbone's, and the name of its kernel among the model's weights."""
    for name, module in model.named_modules():
        if name.startswith("backbone.") and isinstance(module, nn.Conv2d):
            return f"{name}.weight", module
    return "", None


def kernel_for(kernel: Tensor, channels: int) -> Tensor:
    """Further bands start at zero, so the network first gives what it gave for colour."""
    if kernel.shape[1] == channels:
        return kernel
    return nn.functional.pad(kernel[:, :3], (0, 0, 0, 0, 0, channels - 3))


def take_more_bands(model: Any, channels: int) -> None:
    """In place. The bands come in the model's own order, which starts with red."""
    _, conv = first_convolution(model)
    if conv is None or conv.in_channels != 3 or conv.groups != 1:
        raise UserError(
            f"This backbone cannot take {channels} bands, because it does not start with a plain "
            "convolution. Choose three with --bands."
        )
    conv.in_channels, conv.weight = channels, nn.Parameter(conv.weight.data[:, [0] * channels])
    conv.reset_parameters()
    conv.register_load_state_dict_pre_hook(_widen_loaded)
    steps = model.data_preprocessor
    steps._channel_conversion = False
    for name in ("mean", "std") if steps._enable_normalize else ():
        own = getattr(steps, name).expand(3, 1, 1)
        setattr(steps, name, torch.cat([own, own.mean().expand(channels - 3, 1, 1)]))


def _widen_loaded(conv: nn.Conv2d, weights: dict[str, Tensor], prefix: str, *unused: Any) -> None:
    """For the ImageNet weights that a backbone loads itself."""
    if (key := f"{prefix}weight") in weights:
        weights[key] = kernel_for(weights[key], conv.in_channels)


def carry_bands(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Rewrite the first kernel of `weights` for the model's number of bands, in place."""
    key, conv = first_convolution(model)
    if conv is not None and key in weights and min(weights[key].shape[1], conv.in_channels) >= 3:
        weights[key] = kernel_for(weights[key], conv.in_channels)
