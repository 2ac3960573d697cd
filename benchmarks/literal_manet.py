"""MANet's equations 1 to 5 as they are written: the reference for the tests and the benchmark.

It resizes and then convolves, and stores an attention map for each head. It runs on a `MANetNeck`'s
own layers, and computes F and G only once where a level's heads share them.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _head(head: nn.Module, f: Tensor, g: Tensor, u: Tensor) -> Tensor:
    y = F.relu(head.bn(head.conv(u)))
    attention = torch.softmax(g.flatten(2).mT @ f.flatten(2), dim=2)  # Eq. 1: [j, i], over i
    return head.weight * (y.flatten(2) @ attention.transpose(1, 2)).view(y.shape)  # Eq. 2: V


def literal_forward(neck: nn.Module, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = list(inputs)
    for target, sources in neck.sources.items():
        level, x = neck.levels[str(target)], inputs[target]
        if level.shared_map:
            f_and_g = [(level.key(x), level.query(x))] * len(level.heads)
        else:
            layers = zip(level.head_keys, level.head_queries, strict=True)
            f_and_g = [(key(x), query(x)) for key, query in layers]
        resized = [
            F.interpolate(inputs[s], x.shape[2:], mode="bilinear", align_corners=False)
            for s in sources
        ]
        if level.variant == "a":  # Eq. 3
            outputs[target] = x + _head(level.heads[0], *f_and_g[0], torch.cat(resized, 1))
            continue
        heads = zip(level.heads, f_and_g, resized, strict=True)
        v = [_head(head, f, g, u) for head, (f, g), u in heads]
        if level.variant == "b":  # Eq. 4
            outputs[target] = torch.cat([x + part for part in v], 1)
        else:  # Eq. 5
            outputs[target] = x + torch.cat(v, 1)
    return outputs
