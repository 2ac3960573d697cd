"""Train a detector from Python."""

import json
import os
import re
import signal
import time as clock
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Interrupted, UserError
from .settings import StrPath, overrides

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Run:
    """A finished training.

    Attributes:
        best: the checkpoint with the best validation score or, with no validation, the last one.
        metrics: the last validation's scores in percent, as `metrics.json` has them.
    """

    work_dir: Path
    best: Path
    metrics: dict[str, float]


def seconds_in(duration: str) -> float:
    """From 90s, 15m, 1.5h or 1h30m."""
    part, text = r"(\d+(?:\.\d+)?)([dhms])", str(duration)
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"({part})+", text) or not seconds:
        raise UserError(f"A time is written like 90s, 15m or 1h30m, but got {text}.")
    return seconds


def train(
    config: StrPath,
    data: StrPath | None = None,
    *,
    load_from: StrPath | None = None,
    time: str | None = None,
    work_dir: StrPath | None = None,
    resume: bool | StrPath = False,
    seed: int | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    data_format: str | None = None,
    ignore_classes: Sequence[str] | None = None,
    class_column: str | None = None,
    aoi: StrPath | None = None,
    match_distance: float | str | None = None,
    train_split: str | None = None,
    val_split: str | None = None,
    epochs: int | None = None,
    width: float | None = None,
    input_size: int | None = None,
    crops: bool | None = None,
    zoom: float | None = None,
    bands: Sequence[int] | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str | None = None,
    numbered: bool = True,
    started: float | None = None,
) -> Run:
    """Do what `smallobj train` does. The keywords are its options, and a config's main settings.

    Ctrl-C saves the run and then raises `KeyboardInterrupt`.

    Args:
        config: a config file, or a name that `smallobj configs` lists.
        resume: a checkpoint to go on from, or True for the work directory's last.
        cfg_options: any other settings, as in `{"train_dataloader.batch_size": 4}`.
        numbered: if the default work directory holds a run, take the next of NAME-2, NAME-3 and
            so on, and resume the latest of them. False refuses, as the command does.
        started: when `time` began to count, as `time.time()` gives it. By default, now.

    Example:
        >>> run = train("aerial_n", data="my_data", time="15m")
        >>> run.best, run.metrics["coco/AP"]
    """
    started = started or clock.time()
    time_limit = None if time is None else seconds_in(time)

    from .. import register  # noqa: F401
    from ..engine import jobs
    from ..engine import work_dir as folders
    from ..engine.config import read_config

    settings = overrides(
        cfg_options,
        data=data,
        data_format=data_format,
        ignore_classes=ignore_classes,
        class_column=class_column,
        aoi=aoi,
        match_distance=match_distance,
        train_split=train_split,
        val_split=val_split,
        load_from=load_from,
        work_dir=work_dir,
        epochs=epochs,
        width=width,
        input_size=input_size,
        crops=crops,
        zoom=zoom,
        bands=bands,
        launcher=launcher,
        **{"randomness.seed": seed},
    )
    cfg = read_config(os.fspath(config), settings)
    source = ("auto" if resume else None) if isinstance(resume, bool) else os.fspath(resume)
    if numbered and cfg.get("work_dir") is None:
        cfg.work_dir = str(folders.numbered(folders.default_for(cfg.filename), source))
    try:
        runner = jobs.train(
            cfg,
            resume=source,
            time_limit=time_limit,
            started=started,
            amp=amp,
            auto_scale_lr=auto_scale_lr,
            optimizer_options=_optimizer_options(settings),
        )
    except Interrupted as stop:
        # The run is saved, so the signal can now do what it would have done at once.
        if stop.code == 128 + signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)
        raise KeyboardInterrupt from None
    folder = Path(runner.work_dir)
    best, metrics = folder / folders.BEST, folder / folders.METRICS
    return Run(
        folder,
        best if best.exists() else folders.latest_checkpoint(folder) or best,
        json.loads(metrics.read_bytes()) if metrics.exists() else {},
    )


def _optimizer_options(settings: dict[str, Any]) -> list[str]:
    """The names of the optimiser's settings among these, whether they are dotted or nested."""
    from mmengine import Config

    given = Config()
    given.merge_from_dict({k: v for k, v in settings.items() if k.startswith("optim_wrapper")})
    return list(given.get("optim_wrapper", {}).get("optimizer", ()))
