"""Searches the training images for a model's false detections, so that crops can show them again.

Crops lie around objects, so a short run never sees most of the background. Nearly all of that is
too easy to teach anything, and looking at it costs about a quarter of what training on it does.
"""

from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather
from mmengine.hooks import Hook

from ..core.selection import Selection
from ..data.crops import ObjectCrops
from ..data.dataset import collages
from ..data.mistakes import Mistakes
from ..data.sampler import SeededSampler
from ..models.family import DenseFamily, family_of
from ..models.networks import network_of
from .precision import has_bfloat16

_BEGIN = 0.1  # of the run, before which the model is wrong everywhere
_EVERY = 4  # steps between two searches
_CROPS_A_VIEW = 3  # so a search looks at a third as many pixels as those steps train on
_MISTAKES_A_VIEW = 3
_LEAST_DELAY, _LIFE = 20, 600  # steps until a mistake can be drawn, and then until it is dropped
_SELECT = Selection(0.1, 0.3, nms_pre=1000, max_per_img=200, multi_label=False)


class MiningHook(Hook):
    """Does nothing unless the pipeline has an `ObjectCrops` with a `mined` share."""

    priority = "LOW"  # before a checkpoint is written
    _stored: torch.Tensor | None = None
    _mistakes: Mistakes | None = None

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._stored = checkpoint.get("mistakes")

    def before_train(self, runner: Any) -> None:
        loader = runner.train_dataloader
        steps = collages(getattr(loader.dataset, "pipeline", None))
        crops = next((x for x in steps if isinstance(x, ObjectCrops) and x.mined), None)
        if crops is None:
            return
        self._crops, self._views = crops, max(loader.batch_size // _CROPS_A_VIEW, 1)
        self._a_step = loader.batch_size * runner.world_size
        self._delay = max(loader.num_workers * (loader.prefetch_factor or 0) + 2, _LEAST_DELAY)
        if reason := self._why_not(runner):
            runner.logger.warning(f"False detections are not mined, because {reason}.")
            return
        searches = (self._delay + _LIFE) // _EVERY + 2
        capacity = searches * runner.world_size * self._views * _MISTAKES_A_VIEW
        self._mistakes = crops.mistakes = Mistakes(capacity)
        if runner.iter and self._stored is not None and len(self._stored) == capacity:
            self._mistakes.table.copy_(self._stored)

    def _why_not(self, runner: Any) -> str | None:
        if not isinstance(family_of(runner.detector), DenseFamily):
            return "this kind of detector has no dense outputs to search"
        if not isinstance(runner.train_dataloader.sampler, SeededSampler):
            return "the sampler is not a SeededSampler"
        return self._crops.why_not_mine(self._delay * self._a_step)

    def after_train_iter(self, runner: Any, batch_idx: int, **unused: Any) -> None:
        if not self._mistakes or runner.iter % _EVERY or runner.iter < _BEGIN * runner.max_iters:
            return
        now = runner.epoch * runner.train_dataloader.sampler.total_size + batch_idx * self._a_step
        rows = torch.cat(all_gather(torch.from_numpy(self._search(runner, now))))
        first = now + self._delay * self._a_step
        positions = range(first, first + _LIFE * self._a_step)
        self._mistakes.put(runner.iter // _EVERY, positions, rows.numpy())

    def _search(self, runner: Any, position: int) -> np.ndarray:
        generator = np.random.default_rng([runner.seed, runner.rank, runner.iter])
        views = [self._crops.view(position, generator) for _ in range(self._views)]
        network = network_of(runner.detector.eval(), _SELECT.score_thr)
        with torch.autocast("cpu", enabled=has_bfloat16("cpu")):
            outputs = zip(*network(np.stack([view.image for view in views])), strict=True)
        runner.detector.train()
        pairs = zip(views, outputs, strict=True)
        return np.vstack([view.mistakes(_SELECT(*out), _MISTAKES_A_VIEW) for view, out in pairs])

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if self._mistakes:
            checkpoint["mistakes"] = self._mistakes.table.clone()
