"""mmengine's epoch loop, with a progress fraction that a time limit can drive."""

import math
import time
from functools import partial
from itertools import islice
from typing import Any

import torch
from mmengine.dist import all_reduce, barrier, broadcast
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop

from ..errors import Interrupted, UserError
from .stopping import deferred_signals, obey_parent_only

_VALIDATION_SHARE = 0.05  # of the time so far, beyond which a timed run skips validation


@LOOPS.register_module()
class ProgressLoop(EpochBasedTrainLoop):
    """Trains for `max_epochs` or, given a `time_limit` in seconds, for that long instead.

    Attributes:
        progress: from 0 to 1, the same on every rank.
        batch: how many of this epoch's batches are done.
        started: when the time limit began to count, as `time.time()` gives it.
    """

    def __init__(self, runner: Any, *, time_limit: float | None = None, **options: Any) -> None:
        super().__init__(runner, **options)
        self.time_limit = time_limit
        self.progress, self.batch = 0.0, 0
        self.dataloader.worker_init_fn = partial(obey_parent_only, self.dataloader.worker_init_fn)
        self.started = getattr(runner, "started", time.time())
        self._validating = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"progress": self.progress, "time_limit": self.time_limit}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = state["progress"]
        self.time_limit = self.time_limit or state["time_limit"]

    def run(self) -> torch.nn.Module:
        if not len(self.dataloader):
            raise UserError("The training loader gives no batch. Lower its batch_size.")
        if self.time_limit is None:
            self._follow_steps()
        else:
            self._begin_clock(self.time_limit)
        self.runner.call_hook("before_train")
        while self.progress < 1 and not self.stop_training:
            self.run_epoch()
            if self.progress < 1 and self._validation_is_due():
                self._validate()
        if not self.stop_training:
            self._validate()
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_epoch(self) -> None:
        with deferred_signals() as signals:
            self.runner.call_hook("before_train_epoch")
            self.runner.model.train()
            for index, batch in islice(enumerate(self.dataloader), self.batch, None):
                # Dropout, in a user's module, then draws the same numbers in a resumed run.
                torch.default_generator.manual_seed(
                    hash((self.runner.seed, self.runner.rank, self.iter))
                )
                self.run_iter(index, batch)
                self.batch = index + 1
                if self.time_limit is None:
                    self._follow_steps()
                else:
                    self._follow_clock()
                if self.progress == 1:
                    break
                self._stop_if_asked(signals)
            self.runner.call_hook("after_train_epoch")
            self._epoch, self.batch = self.epoch + 1, 0
            self._stop_if_asked(signals)

    def _stop_if_asked(self, signals: list[int]) -> None:
        """All ranks stop at the same step, whichever of them got the signal."""
        number = torch.tensor(max(signals, default=0))
        all_reduce(number, "max")
        if number:
            self.runner.save_interrupted()
            barrier()
            raise Interrupted(int(number))

    def _follow_steps(self) -> None:
        self.progress = (self.epoch + min(self.batch / len(self.dataloader), 1)) / self.max_epochs

    def _validation_is_due(self) -> bool:
        self._decide_current_val_interval()
        if self.epoch < self.val_begin or self.epoch % self.val_interval:
            return False
        allowed = _VALIDATION_SHARE * (time.time() - self.started)
        return self.time_limit is None or bool(self._agree(self._validating <= allowed))

    def _validate(self) -> None:
        if self.runner.val_loop is not None:
            before = time.time()
            self.runner.val_loop.run()
            self._validating += time.time() - before

    def _begin_clock(self, time_limit: float) -> None:
        """A resumed run gets the share of the limit that its progress has left."""
        self._began, self._first_iter, self._first_progress = time.time(), self.iter, self.progress
        self._seconds = self.started + (1 - self.progress) * time_limit - self._began
        if self._agree(self._seconds <= 0) and self.progress == 0:
            raise UserError(
                f"Starting up took {self._began - self.started:.0f} s, which is all of the "
                f"{time_limit:.0f} s allowed. Give a longer --time."
            )
        self.runner.optim_wrapper.initialize_count_status(self.runner.model, self.iter, 2**62)

    def _follow_clock(self) -> None:
        """Set the progress, and the estimates of the run's length that hooks and the log read."""
        spent = self._agree(min((time.time() - self._began) / max(self._seconds, 1e-3), 1))
        self.progress = 1.0 if spent == 1 else 1 - (1 - self._first_progress) * (1 - spent)
        left = math.ceil((self.iter - self._first_iter) * (1 / spent - 1))
        self._max_iters = self.iter + left
        self._max_epochs = self.epoch + 1 + math.ceil(left / len(self.dataloader))

    @staticmethod
    def _agree(value: float) -> float:
        """Rank 0's value."""
        shared = torch.tensor(value, dtype=torch.float64)
        broadcast(shared)
        return shared.item()
