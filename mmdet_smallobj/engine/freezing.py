"""Freezes a backbone's stages one after another, so that a CPU takes more steps in its time."""

from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook

from ..errors import UserError


class FreezingHook(Hook):
    """The first stages have the largest maps, and in fine-tuning they have the least to learn.

    Args:
        after: the share of the run after which each stage is frozen. The stem goes with the first.
    """

    def __init__(self, after: Sequence[float]) -> None:
        are_numbers = isinstance(after, list | tuple) and {*map(type, after)} <= {int, float}
        if not (are_numbers and len(after) <= 4 and sorted([0, *after, 1]) == [0, *after, 1]):
            raise UserError(
                "`freeze_after` lists up to four rising shares of the run, such as (0.1, 0.4), "
                f"but got {after!r}."
            )
        self.after = after

    def before_train(self, runner: Any) -> None:
        if not hasattr(runner.detector.backbone, "frozen_stages"):
            raise UserError("`freeze_after` needs a backbone that has `frozen_stages`.")
        if runner.distributed:  # DDP would wait for the gradients of the frozen weights
            runner.logger.info("Several processes cannot freeze stages, so all of them train.")
            self.after = ()

    def before_train_iter(self, runner: Any, **unused: Any) -> None:
        backbone = runner.detector.backbone
        stages = sum(runner.train_loop.progress >= share for share in self.after)
        if stages > max(backbone.frozen_stages, 0):
            backbone.frozen_stages = stages
            backbone.train()  # which is where MMYOLO and MMDetection freeze
