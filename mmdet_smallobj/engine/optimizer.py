"""YOLOv5's three parameter groups and its average of the weights, for any model."""

import math
from typing import Any

import torch
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmengine.registry import MODELS, OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from mmyolo.models import ExpMomentumEMA
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class KernelDecayConstructor(DefaultOptimWrapperConstructor):
    """Decays kernels, but not scales, fusion weights or biases.

    MMYOLO's constructor goes by attribute names, so it skips some parameters and decays GroupNorm
    scales. This one goes by shape. A `paramwise_cfg` hands over to mmengine's rules instead.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        if self.paramwise_cfg:
            return super().__call__(model)
        groups: dict[str, dict[str, Any]] = {
            "kernels": {},
            "scales": {"weight_decay": 0.0},
            "biases": {"weight_decay": 0.0},
        }
        for name, parameter in model.named_parameters():
            vector = "biases" if name.endswith("bias") else "scales"
            group = groups["kernels" if parameter.ndim > 1 else vector]
            group.setdefault("params", []).append(parameter)
        params = [{"name": name, **group} for name, group in groups.items() if "params" in group]
        optimizer = OPTIMIZERS.build({**self.optimizer_cfg, "params": params})
        wrapper = {"type": "OptimWrapper", **self.optim_wrapper_cfg, "optimizer": optimizer}
        return OPTIM_WRAPPERS.build(wrapper)


@MODELS.register_module()
class FusedEMA(ExpMomentumEMA):
    """MMYOLO's average, in one operation for all tensors. A GPU would launch 300 in each step."""

    def update_parameters(self, model: nn.Module) -> None:
        step = int(self.steps)
        if step == 0 or step % self.interval or not self.update_buffers:
            return super().update_parameters(model)
        names = [name for name, x in self.avg_parameters.items() if x.is_floating_point()]
        averages = [self.avg_parameters[name] for name in names]
        share = (1 - self.momentum) * math.exp(-(1 + step) / self.gamma) + self.momentum
        torch._foreach_lerp_(averages, [self.src_parameters[name] for name in names], share)
        self.steps += 1
