"""Runs a module on windows of a map, so that it sees the sizes it was trained on."""

from collections.abc import Callable

import torch
from torch import Tensor


def _windows(length: int, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The indices that lay an axis out as whole windows, and those that take it back."""
    spread = torch.arange((length + size - 1) // size * size, device=device)
    start = spread // size * size
    moved_back = (start + size - length).clamp(min=0)  # the last window ends with the map
    return (spread - moved_back).clamp(min=0), (spread + moved_back)[:length]


def in_windows(function: Callable[[Tensor], Tensor], x: Tensor, size: int | None) -> Tensor:
    """Apply `function`, which keeps a map's size, to each size×size window of (B, C, H, W) alone.

    A map smaller than a window has its first row or column repeated. None means the whole map.
    """
    if size is None:
        return function(x)
    B, C, H, W = x.shape
    (rows, own_rows), (columns, own_columns) = (_windows(n, size, x.device) for n in (H, W))
    R, S = rows.shape[0] // size, columns.shape[0] // size
    x = x.index_select(2, rows).index_select(3, columns).reshape(B, C, R, size, S, size)
    y = function(x.permute(0, 2, 4, 1, 3, 5).reshape(-1, C, size, size))
    y = y.reshape(B, R, S, -1, size, size).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
    return y.index_select(2, own_rows).index_select(3, own_columns)
