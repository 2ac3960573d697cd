"""mmengine's epoch loop, with a progress fraction that a time limit can drive."""

import math
import time
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

import torch
from mmengine.dist import all_reduce, barrier, broadcast, get_comm_device, is_distributed
from mmengine.hooks import CheckpointHook
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop
from torch.utils.data import DataLoader

from ..errors import Interrupted, UserError
from .stopping import deferred_signals, obey_parent_only
from .work_dir import BEST

_VALIDATION_SHARE = 0.05  # of the time so far, beyond which a timed run skips validation
_LOADER_SETTINGS = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn"),
    *("multiprocessing_context", "prefetch_factor"),
)
_TO_GO_ON = (
    "To train for longer, start a new run from its weights: leave out --resume, and give "
    f"--load-from with its {BEST} and a new --work-dir."
)


@LOOPS.register_module()
class ProgressLoop(EpochBasedTrainLoop):
    """Trains for `max_epochs` or, given a `time_limit` in seconds, for that long instead.

    Args:
        save_minutes: the longest time between two checkpoints, however long an epoch is.

    Attributes:
        progress: from 0 to 1, the same on every rank.
        batch: how many of this epoch's batches are done.
        started: when the time limit began to count, as `time.time()` gives it.
    """

    def __init__(
        self,
        runner: Any,
        *,
        time_limit: float | None = None,
        save_minutes: float = 3,
        **options: Any,
    ) -> None:
        super().__init__(runner, **options)
        self.time_limit, self.save_minutes = time_limit, save_minutes
        self.progress, self.batch = 0.0, 0
        self.dataloader.worker_init_fn = partial(obey_parent_only, self.dataloader.worker_init_fn)
        self.started = getattr(runner, "started", time.time())
        self._validating = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"progress": self.progress, "time_limit": self.time_limit}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["progress"] == 1 and self.time_limit not in (None, state["time_limit"]):
            raise UserError(f"This run has finished, so --time has nothing to fit. {_TO_GO_ON}")
        self.progress = state["progress"]
        self.time_limit = self.time_limit or state["time_limit"]

    def note_saved(self, step: int) -> None:
        """The runner calls this on every rank when it writes a checkpoint that can be resumed."""
        self._saved_step, self._saved_at = step, time.time()

    def run(self) -> torch.nn.Module:
        if not len(self.dataloader):
            raise UserError("The training loader gives no batch. Lower its batch_size.")
        if self.time_limit is None:
            self._follow_steps()
        else:
            self._begin_clock(self.time_limit)
        was_finished = self.progress >= 1
        self._saves = any(isinstance(hook, CheckpointHook) for hook in self.runner.hooks)
        self.note_saved(self.iter)
        self.runner.call_hook("before_train")
        while self.progress < 1 and not self.stop_training:
            self.run_epoch()
            if self.progress < 1 and self._validation_is_due():
                self._validate()
        if not self.stop_training:
            self._validate()
        self.runner.call_hook("after_train")
        if was_finished:
            self.runner.logger.warning(
                f"This run had finished, so nothing was trained. {_TO_GO_ON}"
            )
        return self.runner.model

    def run_epoch(self) -> None:
        with deferred_signals() as signals:
            self.runner.call_hook("before_train_epoch")
            self.runner.model.train()
            for index, batch in enumerate(self._batches_left(), self.batch):
                # Dropout, in a user's module, then draws the same numbers in a resumed run.
                torch.default_generator.manual_seed(
                    hash((self.runner.seed, self.runner.rank, self.iter))
                )
                self.run_iter(index, batch)
                self.batch = index + 1
                signal, save_is_due, spent = self._confer(signals)
                if self.time_limit is None:
                    self._follow_steps()
                else:
                    self._follow_clock(spent)
                if self.progress == 1:
                    break
                self._stop_on(signal)
                # Gradients that are still being added up would be missing from the checkpoint.
                if save_is_due and self.runner.optim_wrapper.should_update():
                    self._save()
            self.runner.call_hook("after_train_epoch")
            self._epoch, self.batch = self.epoch + 1, 0
            self._stop_on(self._confer(signals)[0])

    def run_iter(self, idx: int, data_batch: Any) -> None:
        """mmengine's, but the hooks get the losses on the host, so a GPU is waited for once."""
        step = {"batch_idx": idx, "data_batch": data_batch}
        self.runner.call_hook("before_train_iter", **step)
        losses = self.runner.model.train_step(data_batch, optim_wrapper=self.runner.optim_wrapper)
        device = losses["loss"].device
        values = torch.stack([x.detach().to(device, torch.float32) for x in losses.values()])
        outputs = dict(zip(losses, values.cpu(), strict=True))
        self.runner.call_hook("after_train_iter", **step, outputs=outputs)
        self._iter += 1

    def _batches_left(self) -> Iterable[Any]:
        """Of a resumed epoch's earlier batches only the indices are drawn, and no image is read."""
        loader = self.dataloader
        if not self.batch:
            return loader
        indices = list(islice(loader.batch_sampler, self.batch, None))
        shared = {name: getattr(loader, name) for name in _LOADER_SETTINGS}
        return DataLoader(loader.dataset, batch_sampler=indices, **shared)

    def _confer(self, signals: list[int]) -> tuple[int, bool, float]:
        """The signal to stop on or 0, whether to save, and the share of the time that is spent.

        Each is the highest of any rank's, so all ranks do the same at the same step.
        """
        now = time.time()
        spent = 0.0 if self.time_limit is None else (now - self._began) / max(self._seconds, 1e-3)
        state = [max(signals, default=0), now - self._saved_at >= 60 * self.save_minutes, spent]
        if is_distributed():
            shared = torch.tensor(state, dtype=torch.float64).to(
                get_comm_device(), non_blocking=True
            )
            all_reduce(shared, "max")
            state = shared.tolist()
        return int(state[0]), bool(state[1]), min(state[2], 1)

    def _save(self) -> None:
        if self._saves and self._saved_step != self.iter:
            self.runner.save_progress()

    def _stop_on(self, signal: int) -> None:
        if signal:
            self.runner.save_progress()
            self.runner.logger.info(f"Saved and stopped after step {self.iter}. --resume goes on.")
            barrier()
            raise Interrupted(signal)

    def _follow_steps(self) -> None:
        self.progress = (self.epoch + min(self.batch / len(self.dataloader), 1)) / self.max_epochs

    def _validation_is_due(self) -> bool:
        self._decide_current_val_interval()
        if self.epoch < self.val_begin or self.epoch % self.val_interval:
            return False
        allowed = _VALIDATION_SHARE * (time.time() - self.started)
        return self.time_limit is None or bool(self._agree(self._validating <= allowed))

    def _validate(self) -> None:
        self._save()  # a signal does not wait for validation, and a config may save seldom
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

    def _follow_clock(self, spent: float) -> None:
        """Set the progress, and the estimates of the run's length that hooks and the log read."""
        self.progress = 1.0 if spent == 1 else 1 - (1 - self._first_progress) * (1 - spent)
        left = math.ceil((self.iter - self._first_iter) * (1 / max(spent, 1e-9) - 1))
        self._max_iters = self.iter + left
        self._max_epochs = self.epoch + 1 + math.ceil(left / len(self.dataloader))

    @staticmethod
    def _agree(value: float) -> float:
        """Rank 0's value."""
        shared = torch.tensor(value, dtype=torch.float64)
        broadcast(shared)
        return shared.item()
