"""Unscaled dot-product attention among the positions of a feature map."""

import torch.nn.functional as F
from torch import Tensor


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """outⱼ = Σᵢ softmaxᵢ(queryⱼ·keyᵢ)·valueᵢ, over all H×W positions i and j.

    There is no 1/√D, so logits are large. torch's kernels keep them in float32 under mixed
    precision.

    Args:
        query, key: (B, D, H, W).
        value: (B, C, H, W).

    Returns:
        (B, C, H, W).
    """
    q, k, v = (
        t.flatten(2).transpose(-1, -2).contiguous().unsqueeze(1) for t in (query, key, value)
    )
    return (
        F.scaled_dot_product_attention(q, k, v, scale=1.0)
        .squeeze(1)
        .transpose(-1, -2)
        .reshape(value.shape)
    )
