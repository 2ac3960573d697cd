"""Muon (Jordan et al., 2024) for convolution kernels, with AdamW for everything else.

torch's own Muon takes only matrices, and computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

from .precision import has_bfloat16

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_NARROWEST = 16  # below this a layer is a depthwise or an output one, and is left to AdamW


def orthogonalise(matrices: Tensor) -> Tensor:
    """(B, R, C) to matrices with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Steps each kernel along its orthogonalised Nesterov momentum, whose decay is `betas[0]`.

    Args:
        rms: the size of a kernel's step, over the learning rate. AdamW's is usually about 0.2.
    """

    def __init__(self, params: Any, rms: float = 0.2, **options: Any) -> None:
        super().__init__(params, foreach=True, **options)
        self.rms = rms

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        everything = [group["params"] for group in self.param_groups]
        for group in self.param_groups:
            alike: dict[torch.Size, list[Tensor]] = defaultdict(list)
            others: list[Tensor] = []
            for p in group["params"]:
                wide = p.ndim > 1 and min(len(p), p[0].numel()) >= _NARROWEST
                (alike[p.shape] if wide and p.grad is not None else others).append(p)
            for kernels in alike.values():
                self._step_kernels(kernels, group)
            group["params"] = others
        try:
            super().step()
        finally:
            for group, params in zip(self.param_groups, everything, strict=True):
                group["params"] = params

    def _step_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        """Kernels of one shape, as one batch."""
        beta, directions = group["betas"][0], []
        for p in kernels:
            if not self.state[p]:  # AdamW expects a step count in every state that it loads
                self.state[p] = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(p)}
            momentum = self.state[p]["exp_avg"].lerp_(p.grad, 1 - beta)
            directions.append(p.grad.lerp(momentum, beta))
        updates = orthogonalise(torch.stack(directions).flatten(2))
        rate = group["lr"] * self.rms * max(updates.shape[1:]) ** 0.5
        for p, update in zip(kernels, updates, strict=True):
            p.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(p.shape), alpha=rate)
