"""Deformable 3×3 convolution (version 1, one offset group) that keeps the size of its map.

B is the batch, C and O the input and output channels, H and W the map's height and width.
"""

import math

import mmcv.ops
import torch
import torch.nn.functional as F
from torch import Tensor

from ..compat.mmcv_ops import has_cuda_operators


def deform_conv3x3(x: Tensor, offset: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """Convolve with taps that are moved by `offset`, reading zeros outside the map.

    Args:
        x: (B, C, H, W).
        offset: (B, 18, H, W), in pixels: dy then dx for each tap, in row-major order.
        weight: (O, C, 3, 3).
        dilation: the distance between taps, which is also the padding.

    Returns:
        (B, O, H, W).
    """
    B, C, H, W = x.shape
    if offset.shape != (B, 18, H, W) or weight.shape[1:] != (C, 3, 3):
        raise ValueError(
            f"An input of {tuple(x.shape)} needs an offset of {(B, 18, H, W)} and a weight of "
            f"(O, {C}, 3, 3), but got {tuple(offset.shape)} and {tuple(weight.shape)}."
        )
    operator = with_mmcv if x.is_cuda and has_cuda_operators() else portable
    return operator(x, offset, weight, dilation)


def portable(x: Tensor, offset: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """One matrix product, then one `grid_sample`.

    Sampling and mixing channels are both linear, so they commute. Mixing first leaves O channels
    to sample instead of C, and nine independent maps an image for the threads to share.
    """
    B, C, H, W = x.shape
    mixed = weight.permute(2, 3, 0, 1).reshape(1, -1, C).expand(B, -1, -1) @ x.flatten(2)
    dtype = torch.promote_types(mixed.dtype, torch.float32)  # half precision can't address pixels
    grid = _sampling_grid(offset.to(dtype), dilation)
    taps = F.grid_sample(mixed.to(dtype).view(B * 9, -1, H, W), grid, align_corners=False)
    return taps.view(B, 9, -1, H, W).sum(1).to(mixed.dtype)


def _sampling_grid(offset: Tensor, dilation: int) -> Tensor:
    """(B, 18, H, W) offsets to (9B, H, W, 2) positions, as `grid_sample` takes them."""
    H, W = offset.shape[2:]
    dy, dx = offset.reshape(-1, 3, 3, 2, H, W).unbind(3)
    tap = torch.arange(-dilation, dilation + 1, dilation, device=offset.device)
    y = dy + (tap.view(3, 1, 1, 1) + torch.arange(H, device=offset.device).view(H, 1))
    x = dx + (tap.view(3, 1, 1) + torch.arange(W, device=offset.device))
    # Offsets start at zero, so taps start on whole pixels, where interpolation has a corner. mmcv
    # takes the slope to the right there, and none at -1. The nudge outweighs the rounding in the
    # change of coordinates, which would otherwise pick a side at random.
    nudge = 4 * torch.finfo(offset.dtype).eps
    axes = [(2 * p.where(p > -1, -2) + 1) / size + (nudge - 1) for p, size in ((x, W), (y, H))]
    return torch.stack(axes, dim=-1).flatten(0, 2)


def with_mmcv(x: Tensor, offset: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """mmcv's operator, which refuses bfloat16, maps under 3×3 and most batches above 32."""
    B, _, H, W = x.shape
    dtype = torch.promote_types(x.dtype, torch.float32)
    grow = (0, max(3 - W, 0), 0, max(3 - H, 0))
    maps = [F.pad(t.to(dtype), grow).contiguous() for t in (x, offset)]
    with torch.autocast(x.device.type, enabled=False):
        out = mmcv.ops.deform_conv2d(
            *maps,
            weight.to(dtype).contiguous(),
            1,
            dilation,
            dilation,
            1,
            1,
            False,
            math.gcd(B, 32),
        )
    return out[..., :H, :W].to(x.dtype)
