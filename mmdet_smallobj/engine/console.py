"""What a run shows on the screen. Its log file keeps every line."""

import logging
import re
import sys
import time
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from tqdm import tqdm

_FOR_THE_FILE = (
    *("\n---", "Config:", "Hooks will be", "Exp name:", "Distributed training is not used"),
    "Saving checkpoint at",
)
_STEP_LINE = re.compile(r"(Epoch|Iter)\(\w+\).* eta: ")
_SECONDS_BETWEEN_LINES = 30
_LOSS_WINDOW = 50
_STEPS_TO_TIME = 20


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's watching thread would outlive the run


class ConsoleHook(Hook):
    """A progress bar in a terminal or a notebook, and elsewhere a step's line now and then."""

    priority = "LOWEST"

    def __init__(self) -> None:
        self._watched = sys.stdout.isatty() or "ipykernel" in sys.modules
        self._bar: _Bar | None = None
        self._next_line_at = 0.0

    def shows(self, record: logging.LogRecord) -> bool:
        """The filter of the logger's handler for the screen."""
        text = str(record.msg)
        if text.startswith(_FOR_THE_FILE):
            return False
        if _STEP_LINE.match(text):
            if self._watched or time.time() < self._next_line_at:
                return False
            self._next_line_at = time.time() + _SECONDS_BETWEEN_LINES
        if self._bar is not None:
            self._bar.clear()  # the next step draws it again, below the line
        return True

    def after_train_iter(self, runner: Any, **unused: Any) -> None:
        done = getattr(runner.train_loop, "progress", runner.iter / runner.max_iters)
        loss = runner.message_hub.get_scalar("train/loss").mean(_LOSS_WINDOW)
        self._draw(runner, f"Epoch {runner.epoch + 1}, loss {loss:.3f}", done)
        if runner.iter + 1 == _STEPS_TO_TIME and not getattr(runner.train_loop, "time_limit", None):
            seconds = runner.message_hub.get_scalar("train/time").mean(_STEPS_TO_TIME // 2)
            length = tqdm.format_interval(seconds * runner.max_iters)
            runner.logger.info(
                f"The run has {runner.max_iters:,} steps, which will take about {length} "
                "without validation."
            )

    def after_val_iter(self, runner: Any, batch_idx: int, **unused: Any) -> None:
        self._draw(runner, "Validating", (batch_idx + 1) / len(runner.val_dataloader))

    def after_test_iter(self, runner: Any, batch_idx: int, **unused: Any) -> None:
        self._draw(runner, "Testing", (batch_idx + 1) / len(runner.test_dataloader))

    @master_only
    def _draw(self, runner: Any, text: str, done: float) -> None:
        if not self._watched:
            return
        if self._bar is None:
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} so far{postfix}"
            options = {"miniters": 0, "mininterval": 0.5, "leave": False, "dynamic_ncols": True}
            self._bar = _Bar(total=1, file=sys.stdout, bar_format=layout, **options)
        left = tqdm.format_interval(max(runner.message_hub.get_info("eta", 0), 0))
        self._bar.desc, self._bar.postfix, self._bar.n = text, f"{left} left", done
        self._bar.update(0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
