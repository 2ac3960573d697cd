"""Watches a run: keeps `metrics.json` and `best.pth`, and stops it when it diverges."""

import json
from pathlib import Path
from typing import Any

from mmengine.dist import broadcast, master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from ..errors import UserError
from ..evaluation.metrics import thresholds_from
from ..files import replacing
from . import checkpoint


@HOOKS.register_module()
class ResultsHook(Hook):
    """Records each evaluation, and saves the weights whose first metric is the highest so far."""

    priority = "VERY_LOW"  # after EMAHook has swapped its weights in, or out again
    best = float("-inf")

    def before_train(self, runner: Any) -> None:
        path = Path(runner.work_dir, "best.pth")
        if path.exists():  # a resumed run
            self.best = checkpoint.load(path)["meta"].get("score", self.best)

    def before_val_epoch(self, runner: Any) -> None:
        # Without SyncBN each rank has its own statistics. Score those that get saved.
        for buffer in runner.model.buffers():
            broadcast(buffer)

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        self.after_test_epoch(runner, metrics)
        score = next(iter(metrics.values()), self.best)
        if runner.is_training and score >= self.best:
            self.best = score
            meta = {"epoch": runner.epoch, "iter": runner.iter, "score": score}
            thresholds = thresholds_from(runner.val_evaluator)
            runner.save_checkpoint(
                runner.work_dir, "best.pth", save_optimizer=False, meta=meta, thresholds=thresholds
            )

    @master_only
    def after_test_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        if metrics:
            with replacing(Path(runner.work_dir, "metrics.json")) as path:
                path.write_text(json.dumps(checkpoint.plain(metrics), indent=2) + "\n")


class DivergenceHook(Hook):
    """Stops at the first loss that is not finite, before any checkpoint can be written."""

    priority = "HIGHEST"

    def after_train_iter(self, runner: Any, *, outputs: dict[str, Any], **unused: Any) -> None:
        if outputs["loss"].isfinite():
            return
        parts = [name for name, value in outputs.items() if not value.isfinite().all()]
        rate = max(group["lr"] for group in runner.optim_wrapper.param_groups)
        cure = "Check the starting weights and the losses' settings."
        if runner.iter:
            cure = "Lower optim_wrapper.optimizer.lr or leave out --amp, and --resume."
        raise UserError(
            f"Training has diverged: {', '.join(parts[1:] or parts)} stopped being finite at step "
            f"{runner.iter + 1}, at a learning rate of {rate:.3g}. The checkpoints are from before "
            f"that. {cure}"
        )
