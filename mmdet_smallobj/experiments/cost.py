"""What a config's model costs: parameters, arithmetic, and time to train."""

import statistics
import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from mmengine import Config, DefaultScope
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS
from mmengine.runner import Runner
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ..core.config_tree import nodes
from ..engine.config import config_mistakes
from ..engine.precision import use_mixed_precision
from ..models.family import DenseFamily, family_of
from ..models.networks import network_of

_USUAL_SIDE = 640  # for a model that takes whole frames
_TIMED_PIXELS = 2**20


def build_model(cfg: Config) -> Any:
    """With random weights."""
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        return MODELS.build(cfg.model)


def input_side(cfg: Config) -> int:
    return next((max(n["scale"]) for n in nodes(cfg.test_dataloader) if "scale" in n), _USUAL_SIDE)


def gflops(forward: Callable[[Any], object], inputs: Any) -> float:
    """Twice the multiply-adds of convolutions, deformable ones and attention."""
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        forward(inputs)
    return counter.get_total_flops() / 1e9


def size_of(cfg: Config) -> dict[str, Any]:
    model, side = build_model(cfg), input_side(cfg)
    model.eval()
    channels = cfg.model.get("channels", 3)
    if isinstance(family_of(model), DenseFamily):
        cost = gflops(model.to("meta"), torch.empty(1, channels, side, side, device="meta"))
    else:  # its work depends on what it proposes, so it needs real numbers
        cost = gflops(network_of(model, 0.05), np.zeros((1, side, side, channels), np.uint8))
    return {"parameters": sum(p.numel() for p in model.parameters()), "gflops": cost, "side": side}


def median_seconds(rivals: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Rivals take turns, so that a change in load hits all alike. A first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, call in rivals.items():
            start = time.perf_counter()
            call()
            if get_device() == "cuda":
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def _first_batch(loader: Any) -> Any:
    """A CPU gets only a part of a large one, since its time grows with the pixels."""
    samples = [loader.dataset[index] for index in next(iter(loader.batch_sampler))]
    if get_device() == "cpu":
        samples = samples[: max(_TIMED_PIXELS // samples[0]["inputs"][0].numel(), 2)]
    return loader.collate_fn(samples)


@config_mistakes()
def seconds_a_sample(cfg: Config, amp: bool) -> float:
    """Of training on one device, from a few steps on one batch."""
    cfg = Config(cfg.to_dict())
    if amp:
        use_mixed_precision(cfg)
    layout = torch.channels_last if cfg.get("channels_last") else torch.contiguous_format
    model = build_model(cfg).to(get_device(), memory_format=layout).train()
    loader = {**cfg.train_dataloader, "num_workers": 0, "persistent_workers": False}
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        batch = _first_batch(Runner.build_dataloader(loader | {"pin_memory": False}, seed=0))
        optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
        step = {"step": lambda: model.train_step(deepcopy(batch), optimiser)}
        return median_seconds({**step}, rounds=2)["step"] / len(batch["inputs"])
