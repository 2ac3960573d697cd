"""MANet: fusion attention between the levels of an SSD.

A target level X attends over its own N = HW positions. The other levels supply only the values.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...errors import UserError
from ...ops.attention import attend
from ..layers import AnyBatchNorm, relu_conv


def split_width(channels: int, parts: int) -> list[int]:
    """Share channels out in units of eight. The first parts, the finer sources, get the rest."""
    unit = 8 if channels >= 8 * parts else 1  # so that no head of a narrow level is left with none
    units, odd = divmod(channels, unit)
    widths = [unit * (units // parts + (i < units % parts)) for i in range(parts)]
    return [widths[0] + odd, *widths[1:]]


class Values(nn.Module):
    """α·Y, where Y = ReLU(BN(1×1(the sources, resized and concatenated))) and α starts at 0."""

    def __init__(self, source_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.source_channels = list(source_channels)
        self.conv = nn.Conv2d(sum(source_channels), channels, 1, bias=False)
        self.bn = AnyBatchNorm(channels)
        self.weight = nn.Parameter(torch.zeros(1))  # α

    def forward(self, sources: Sequence[Tensor], size_hw: Sequence[int]) -> Tensor:
        kernels = self.conv.weight.split(self.source_channels, dim=1)
        parts = [_project(u, k, size_hw) for u, k in zip(sources, kernels, strict=True)]
        y = self.bn(sum(parts[1:], parts[0])).relu_()
        return self.weight.to(y.dtype) * y


def _pointwise(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1×1 convolution. On a CPU a matrix product is faster at these widths."""
    if x.is_cuda:  # where torch gives TF32 to convolutions, but not to matrix products
        return F.conv2d(x, kernel.flatten(1)[..., None, None], bias)
    return F.linear(x.permute(0, 2, 3, 1), kernel.flatten(1), bias).permute(0, 3, 1, 2)


def _project(source: Tensor, kernel: Tensor, size_hw: Sequence[int]) -> Tensor:
    """A 1×1 convolution commutes with bilinear resizing, so it runs on the smaller map."""
    if source.shape[2] > size_hw[0]:
        return _pointwise(F.interpolate(source, size_hw, mode="bilinear"), kernel)
    return F.interpolate(_pointwise(source, kernel), size_hw, mode="bilinear")


def _attend_within(x: Tensor, query: Any, key: Any, values: Tensor) -> Tensor:
    """`values`, mixed by the attention map that the layers `query` and `key` make of x."""
    q, k = (m.norm(_pointwise(x, m.conv.weight, m.conv.bias)).relu_() for m in (query, key))
    return attend(q, k, values)


class FusionAttention(nn.Module):
    """Fuses one target level with its sources. A key is the paper's F, and a query its G."""

    def __init__(
        self,
        channels: int,
        source_channels: Sequence[int],
        variant: str,
        reduction: int,
        shared_map: bool,
    ) -> None:
        super().__init__()
        n = len(source_channels)
        self.variant, self.shared_map = variant, shared_map or variant == "a"  # it has one head
        embedding = partial(relu_conv, channels, channels // reduction, 1)
        if self.shared_map:
            self.key, self.query = embedding(), embedding()
        else:
            self.head_keys = nn.ModuleList(embedding() for _ in range(n))
            self.head_queries = nn.ModuleList(embedding() for _ in range(n))
        if variant == "a":
            self.heads = nn.ModuleList([Values(source_channels, channels)])
        else:
            widths = [channels] * n if variant == "b" else split_width(channels, n)
            self.heads = nn.ModuleList(
                Values([c], width) for c, width in zip(source_channels, widths, strict=True)
            )

    def copy_queries_to_keys(self) -> None:
        if self.shared_map:
            self.key.load_state_dict(self.query.state_dict())
        else:
            self.head_keys.load_state_dict(self.head_queries.state_dict())

    def forward(self, x: Tensor, sources: Sequence[Tensor]) -> Tensor:
        inputs = [sources] if self.variant == "a" else [[source] for source in sources]
        values = [head(u, x.shape[2:]) for head, u in zip(self.heads, inputs, strict=True)]
        if self.shared_map:
            v = _attend_within(x, self.query, self.key, torch.cat(values, dim=1))
        else:
            heads = zip(self.head_queries, self.head_keys, values, strict=True)
            v = torch.cat([_attend_within(x, *head) for head in heads], dim=1)
        return (torch.cat([x] * len(values), dim=1) if self.variant == "b" else x) + v


@MODELS.register_module()
class MANetNeck(BaseModule):
    """Fuses each target level with the source levels other than itself. The rest pass through.

    Args:
        in_channels: the width of each level, finest first.
        variant: "a" has one head over all sources. "b" has a full-width head for each source and
            concatenates the results, which widens the level. "c" has a narrow head for each.
        target_levels: the levels that are fused.
        source_levels: the levels that they draw on, always as they were before fusion.
        reduction: keys and queries are this many times narrower than their level.
        shared_map: a level's heads share one key, one query and so one attention map. False gives
            each head its own, which Eq. 5 also permits.
        start_alike: each key starts as a copy of its query, so a position first attends to itself
            or to one like it. With unrelated ones, it attends to an arbitrary position.

    Attributes:
        out_channels: the width of each output, which the head must take.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        variant: str = "c",
        target_levels: Sequence[int] = (0, 1, 2, 3),
        source_levels: Sequence[int] = (0, 1, 2, 3),
        reduction: int = 1,
        shared_map: bool = True,
        start_alike: bool = False,
    ) -> None:
        super().__init__()
        if variant not in ("a", "b", "c"):
            raise UserError(f"MANetNeck's variant is 'a', 'b' or 'c', but got {variant!r}.")
        if not {*target_levels, *source_levels} <= set(range(len(in_channels))):
            raise UserError(
                f"MANetNeck's levels run from 0 to {len(in_channels) - 1}, but got "
                f"target_levels={target_levels} and source_levels={source_levels}."
            )
        self.out_channels = list(in_channels)
        self.sources: dict[int, list[int]] = {}
        self.levels = nn.ModuleDict()
        for target in sorted(set(target_levels)):
            if sources := sorted(set(source_levels) - {target}):
                widths = [in_channels[source] for source in sources]
                self.sources[target] = sources
                level = FusionAttention(in_channels[target], widths, variant, reduction, shared_map)
                if start_alike:
                    level.copy_queries_to_keys()
                self.levels[str(target)] = level
                self.out_channels[target] *= len(sources) if variant == "b" else 1

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs = list(inputs)
        for target, sources in self.sources.items():
            outputs[target] = self.levels[str(target)](inputs[target], [inputs[s] for s in sources])
        return tuple(outputs)
