"""Validates and tests a tiled detector on a folded copy, which is what prediction runs."""

from copy import deepcopy
from typing import Any

from mmengine.hooks import Hook

from ..models.family import DenseFamily, family_of
from ..models.folding import fold_around_convolutions, fold_batch_norms
from ..models.networks import network_of
from ..models.tiled_detector import TiledDetector


def _can_fold(detector: Any) -> bool:
    """A user's hook on a layer has to see that layer run, and not a copy of it."""
    return (
        isinstance(detector, TiledDetector)
        and isinstance(family_of(detector), DenseFamily)
        and not any(x._forward_hooks or x._forward_pre_hooks for x in detector.modules())
    )


class FoldedEvaluationHook(Hook):
    priority = "LOWEST"  # after EMAHook has swapped its weights in

    def before_val_epoch(self, runner: Any) -> None:
        self._fold(runner, runner.val_loop)

    def before_test_epoch(self, runner: Any) -> None:
        self._fold(runner, runner.test_loop)

    def _fold(self, runner: Any, loop: Any) -> None:
        if _can_fold(runner.detector) and not getattr(loop, "fp16", False):
            copy = deepcopy(runner.detector).eval()
            fold_batch_norms(copy)
            fold_around_convolutions(copy, runner.cfg.get("channels_last", False))
            runner.detector.stand_in = network_of(copy, family_of(copy).selection(copy).score_thr)

    def after_val(self, runner: Any) -> None:
        vars(runner.detector).pop("stand_in", None)

    after_test = after_val
