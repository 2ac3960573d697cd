"""Mixed precision. bfloat16 has float32's range, and so needs no loss scaling."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import nn


def has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in it. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def use_mixed_precision(cfg: Config) -> None:
    """What `--amp` does. On a GPU that is float16 with loss scaling, as in MMDetection."""
    if get_device() != "cpu":
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    elif has_bfloat16("cpu"):
        cfg.optim_wrapper.type = "BFloat16OptimWrapper"
    else:
        print_log("This CPU has no bfloat16, so the run is in float32.", "current")


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(OptimWrapper):
    """Trains in bfloat16 on hardware that has it, and in float32 elsewhere."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device = next(model.parameters()).device.type
        autocast = torch.autocast(device, torch.bfloat16, enabled=has_bfloat16(device))
        with super().optim_context(model), autocast:
            yield
