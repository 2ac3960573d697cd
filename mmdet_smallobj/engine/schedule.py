"""Warm-up and decay as functions of the run's progress, so that they fit a run of any length."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.hooks import ParamSchedulerHook
from mmengine.registry import HOOKS

from ..errors import UserError
from .loop import ProgressLoop

# A short run warms up for this many steps, or for this share of the run if that comes sooner.
_SHORT_WARMUP_STEPS, _SHORT_WARMUP_SHARE = 100, 0.1


@HOOKS.register_module()
class ProgressScheduleHook(ParamSchedulerHook):
    """Sets the learning rate before each step. A config's own `param_scheduler` replaces it.

    Args:
        decay: "cosine" or "linear", down to `final_factor` times the base rate; or "step", which
            divides the rate by ten at each of `milestones`.
        milestones, warmup: shares of the run.
        warmup_lr: the rate that warm-up starts from.
        warmup_bias_lr: the same for the optimiser's group of biases, if it has one.
        warmup_momentum: the SGD momentum that warm-up starts from.
    """

    priority = 9  # before RuntimeInfoHook logs the rate

    def __init__(
        self,
        decay: str,
        warmup: float,
        final_factor: float = 0.01,
        milestones: Sequence[float] = (),
        warmup_lr: float = 0.0,
        warmup_bias_lr: float | None = None,
        warmup_momentum: float | None = None,
    ) -> None:
        if decay not in ("cosine", "linear", "step"):
            raise UserError(f"decay is 'cosine', 'linear' or 'step', but got {decay!r}.")
        self.decay, self.final_factor, self.milestones = decay, final_factor, milestones
        self.warmup, self.warmup_lr, self.warmup_momentum = warmup, warmup_lr, warmup_momentum
        self.warmup_bias_lr = warmup_lr if warmup_bias_lr is None else warmup_bias_lr

    def factor(self, progress: float) -> float:
        if self.decay == "step":
            return 0.1 ** sum(progress >= milestone for milestone in self.milestones)
        left = 1 - progress if self.decay == "linear" else (1 + math.cos(math.pi * progress)) / 2
        return self.final_factor + (1 - self.final_factor) * left

    def warmth(self, progress: float, step: int) -> float:
        if not self.warmup:
            return 1.0
        short_run = max(step / _SHORT_WARMUP_STEPS, progress / _SHORT_WARMUP_SHARE)
        return min(progress / self.warmup, short_run, 1.0)

    def before_train(self, runner: Any) -> None:
        if not runner.param_schedulers and not isinstance(runner.train_loop, ProgressLoop):
            raise UserError("ProgressScheduleHook needs train_cfg.type='ProgressLoop'.")

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if runner.param_schedulers:
            return
        progress = runner.train_loop.progress
        factor, warmth = self.factor(progress), self.warmth(progress, runner.iter)
        for group in runner.optim_wrapper.param_groups:
            start = self.warmup_bias_lr if group.get("name") == "biases" else self.warmup_lr
            target = group.setdefault("initial_lr", group["lr"]) * factor
            group["lr"] = start + warmth * (target - start)
            if self.warmup_momentum is not None and "momentum" in group:
                target = group.setdefault("initial_momentum", group["momentum"])
                group["momentum"] = self.warmup_momentum + warmth * (target - self.warmup_momentum)
