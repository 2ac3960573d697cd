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
    """What `--amp` does. On a GPU that is MMDetection's float16, unless the config has bfloat16."""
    device = get_device()
    prefers_bfloat16 = device == "cpu" or cfg.optim_wrapper.get("type") == "BFloat16OptimWrapper"
    if prefers_bfloat16 and has_bfloat16(device):
        cfg.optim_wrapper.type = "BFloat16OptimWrapper"
    elif device in ("cpu", "mps"):
        print_log(
            f"There is no mixed precision on this {device.upper()}: using float32.", "current"
        )
    else:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(OptimWrapper):
    """Trains in bfloat16 on hardware that has it, and in float32 elsewhere."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device = next(model.parameters()).device.type
        autocast = torch.autocast(device, torch.bfloat16, enabled=has_bfloat16(device))
        with super().optim_context(model), autocast:
            yield
