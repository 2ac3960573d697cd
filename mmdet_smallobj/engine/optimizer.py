"""YOLOv5's three parameter groups, for any model."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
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
