"""Muon (Jordan et al., 2024) for convolution kernels, with AdamW for everything else.

torch's own Muon takes only matrices, and computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from functools import reduce
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

from .precision import has_bfloat16

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_LARGE = 512  # from this many rows on, the iterations take a CPU as long as several images do
_NARROWEST = 16  # below this a layer is a depthwise or an output one, and is left to AdamW


def orthogonalise(matrices: Tensor) -> Tensor:
    """(B, R, C) to matrices with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    rows, columns = x.shape[1:]
    if x.dtype == torch.float32 and rows >= _LARGE and columns >= 4 * rows:
        return _orthogonalising_factor(x @ x.mT) @ x
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _orthogonalising_factor(gram: Tensor) -> Tensor:
    """The (B, R, R) matrix by which those iterations multiply x, from x·xᵀ alone.

    For a 3×3 kernel that is under half of the arithmetic. bfloat16 is too coarse for it.
    """
    a, b, c = _NEWTON_SCHULZ
    steps: list[Tensor] = []
    for _ in range(_ITERATIONS):
        gram = steps[-1] @ gram @ steps[-1] if steps else gram
        steps.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        steps[-1].diagonal(dim1=1, dim2=2).add_(a)
    return reduce(torch.matmul, reversed(steps))


def orthogonalise_together(batches: list[Tensor]) -> list[Tensor]:
    """The same for each of several batches, with fewer launches and more arithmetic.

    Columns of zeros change nothing, so all matrices with the same shorter side are padded into one
    batch. That suits a GPU.
    """
    wide = [x.mT if x.shape[1] > x.shape[2] else x for x in batches]
    for rows in {x.shape[1] for x in wide}:
        members = [index for index, x in enumerate(wide) if x.shape[1] == rows]
        counts, widths = ([wide[i].shape[axis] for i in members] for axis in (0, 2))
        padded = wide[members[0]].new_zeros(sum(counts), rows, max(widths))
        for index, part, width in zip(members, padded.split(counts), widths, strict=True):
            part[..., :width] = wide[index]
        results = orthogonalise(padded).split(counts)
        for index, part, width in zip(members, results, widths, strict=True):
            wide[index] = part[..., :width]
    return [x if x.shape == batch.shape else x.mT for x, batch in zip(wide, batches, strict=True)]


def _matrix_shape(kernel: Tensor) -> tuple[int, int]:
    return len(kernel), kernel.numel() // len(kernel)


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
            kernels: list[Tensor] = []
            others: list[Tensor] = []
            for p in group["params"]:
                wide = p.ndim > 1 and min(_matrix_shape(p)) >= _NARROWEST
                (kernels if wide and p.grad is not None else others).append(p)
            if kernels:
                self._step_kernels(kernels, group)
            group["params"] = others
        try:
            super().step()
        finally:
            for group, params in zip(self.param_groups, everything, strict=True):
                group["params"] = params

    def _step_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        for p in kernels:
            if not self.state[p]:  # AdamW expects a step count in every state that it loads
                self.state[p] = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(p)}
        beta, gradients = group["betas"][0], [p.grad for p in kernels]
        momenta = [self.state[p]["exp_avg"] for p in kernels]
        torch._foreach_lerp_(momenta, gradients, 1 - beta)
        directions = torch._foreach_lerp(gradients, momenta, beta)
        torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])

        alike = defaultdict(list)
        for index, p in enumerate(kernels):
            alike[p.shape].append(index)
        joined = [torch.cat([directions[i] for i in indices]) for indices in alike.values()]
        batches = [
            x.reshape(len(indices), *_matrix_shape(kernels[indices[0]]))
            for x, indices in zip(joined, alike.values(), strict=True)
        ]
        on_cpu = kernels[0].device.type == "cpu"
        updates = map(orthogonalise, batches) if on_cpu else orthogonalise_together(batches)
        for indices, steps, update in zip(alike.values(), joined, updates, strict=True):
            # Back in the kernels' memory layout, a GPU can apply all of these in one launch.
            steps.unflatten(0, (len(indices), -1)).copy_(update.unflatten(2, steps.shape[1:]))
            rate = group["lr"] * self.rms * max(update.shape[1:]) ** 0.5
            targets = [kernels[index] for index in indices]
            torch._foreach_sub_(targets, steps.chunk(len(indices)), alpha=rate)
