"""Keeps `metrics.json` and `best.pth`. A best score counts only on the data that gave it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from mmengine.dist import broadcast, master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from ..core.config_tree import innermost_dataset
from ..evaluation.metrics import thresholds_from
from ..files import replacing
from . import checkpoint
from .work_dir import BEST, METRICS, new_folder


def _validation_digest(runner: Any) -> str:
    """Of the metrics, classes, image names and labels. It stays the same if the data is moved."""
    dataset = runner.val_dataloader.dataset
    metrics = [type(metric).__name__ for metric in runner.val_evaluator.metrics]
    digest = hashlib.sha256(ascii([metrics, list(runner.classes)]).encode())
    for info in map(dataset.get_data_info, range(len(dataset))):
        labels = checkpoint.plain(info.get("instances"))
        digest.update(ascii([Path(info["img_path"]).name, labels]).encode())
    return digest.hexdigest()


def _recorded_config_names_the_data(runner: Any) -> bool:
    """The only trace of its data that a run of checkpoint format 1 has left."""
    dataset = innermost_dataset(runner.cfg.val_dataloader)
    root = repr(dataset.get("data_root")).encode()
    return any(root in path.read_bytes() for path in Path(runner.work_dir).glob("*.py"))


@HOOKS.register_module()
class ResultsHook(Hook):
    """Records each evaluation, and saves the weights whose first metric is the highest so far."""

    priority = 89  # after EMAHook has swapped its weights in or out, and before CheckpointHook
    best = float("-inf")

    @master_only
    def before_train(self, runner: Any) -> None:
        if runner.val_loop is None:
            return
        self._validation = _validation_digest(runner)
        folder = Path(runner.work_dir)
        if (folder / BEST).exists():  # a resumed run
            earlier = checkpoint.load(folder / BEST)
            if self._is_comparable(runner, earlier):
                self.best = earlier["meta"].get("score", self.best)
                return
            aside = new_folder(folder / "earlier_data")
            for path in (*folder.glob(METRICS), *folder.glob("best*.pth")):
                path.rename(aside / path.name)
            runner.logger.info(f"The validation data has changed. The old {BEST} is in {aside}.")
        # With `save_best`, mmengine would compare with the score and delete the file in these.
        for key in [key for key in runner.message_hub.runtime_info if key.startswith("best_")]:
            runner.message_hub.pop_info(key)

    def _is_comparable(self, runner: Any, earlier: dict[str, Any]) -> bool:
        if "validation" in earlier["meta"]:
            return earlier["meta"]["validation"] == self._validation
        same_classes = checkpoint.class_names(earlier) == runner.classes
        return same_classes and _recorded_config_names_the_data(runner)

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
            meta = {"score": score, "validation": self._validation}
            thresholds = thresholds_from(runner.val_evaluator)
            runner.save_checkpoint(
                runner.work_dir, BEST, save_optimizer=False, meta=meta, thresholds=thresholds
            )

    @master_only
    def after_test_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        if metrics:
            with replacing(runner.report_dir / METRICS) as path:
                path.write_text(json.dumps(checkpoint.plain(metrics), indent=2) + "\n")
