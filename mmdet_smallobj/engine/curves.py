"""Keeps a run's losses and scores, through restarts, in `curves.json` and `curves.png`."""

import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook

from ..files import replacing
from ..reports.plots import Plot, draw_lines

_STEPS, _SECONDS = 10, 60  # between points, and between plots


class CurvesHook(Hook):
    """Each curve is a list of [step, value]."""

    priority = "VERY_LOW"

    def __init__(self) -> None:
        self.curves: dict[str, list[list[float]]] = defaultdict(list)
        self._recent: dict[str, list[float]] = defaultdict(list)
        self._saved_at = time.time()

    @master_only
    def before_train(self, runner: Any) -> None:
        path = Path(runner.work_dir, "curves.json")
        for name, points in json.loads(path.read_text()).items() if path.exists() else ():
            self.curves[name] = [point for point in points if point[0] <= runner.iter]

    @master_only
    def after_train_iter(self, runner: Any, *, outputs: dict[str, Any], **unused: Any) -> None:
        for name in (name for name in outputs if "loss" in name):
            self._recent[name].append(outputs[name].item())
        if runner.iter == 0 or (runner.iter + 1) % _STEPS == 0:
            for name, values in self._recent.items():
                self.curves[name].append([runner.iter + 1, round(fmean(values), 5)])
            self._recent.clear()

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        if runner.is_training:
            for name in list(metrics)[:1]:
                earlier = [point for point in self.curves[name] if point[0] < runner.iter]
                self.curves[name] = [*earlier, [runner.iter, float(metrics[name])]]

    @master_only
    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._save(Path(runner.work_dir), plot=time.time() - self._saved_at > _SECONDS)

    @master_only
    def after_train(self, runner: Any) -> None:
        self._save(Path(runner.work_dir), plot=True)

    def _save(self, folder: Path, plot: bool) -> None:
        with replacing(folder / "curves.json") as path:
            path.write_text(json.dumps(self.curves))
        if not plot:
            return
        lines = {name: np.transpose(points) for name, points in self.curves.items() if points}
        scores = {name: lines.pop(name) for name in list(lines) if "loss" not in name}
        picture = Plot("Curves")
        with picture.panels(2, kind="png") as (left, right):
            draw_lines(left, lines, xlabel="Step", title="Training loss")
            draw_lines(right, scores, xlabel="Step", title=f"Validation {''.join(scores)}")
        with replacing(folder / "curves.png") as path:
            path.write_bytes(picture.content)
        self._saved_at = time.time()
