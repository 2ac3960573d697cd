"""Training and testing from a config. Each leaves the process as it found it."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmdet.evaluation import DumpDetResults
from mmengine import Config, ConfigDict
from mmengine.device import get_device
from mmengine.registry import RUNNERS

from ..compat import config_text, host, process_group, safe_load
from ..core.config_tree import innermost_dataset
from ..errors import UserError
from ..evaluation.metrics import PointMetric, ProtocolMetric
from ..memory import reusing_freed_memory
from ..reports.errors_page import write_errors_page
from . import checkpoint, fit, parts, stock, work_dir
from .config import config_mistakes
from .data_settings import is_ours, open_configured, set_classes
from .derived import apply_settings, resolve, with_data
from .precision import use_mixed_precision


@contextmanager
def _job() -> Iterator[None]:
    with config_mistakes(), host.left_as_found(), safe_load.guarded(), config_text.formatted_once():
        try:
            yield
        except Exception:
            process_group.abandon()
            raise


def _build_runner(cfg: Config) -> Any:
    for loader in filter(None, (cfg.get(f"{s}_dataloader") for s in ("train", "val", "test"))):
        if get_device() == "cpu":  # the network, not the loader, is then what needs the cores
            workers = min(loader.get("num_workers", 0), torch.get_num_threads() // 4)
            loader.update(pin_memory=False, num_workers=workers)
        if not loader.get("num_workers"):
            loader.persistent_workers = False
    if cfg.filename:  # a spawned worker imports the config's own modules again
        sys.path += [str(Path(cfg.filename).resolve().parent), str(Path.cwd())]
    return RUNNERS.build(cfg)


def _prepared(cfg: Config) -> Config:
    """A copy, with a work directory."""
    cfg = apply_settings(cfg)
    if cfg.get("work_dir") is None:
        cfg.work_dir = str(work_dir.default_for(cfg.filename))
    return cfg


@_job()
def train(
    cfg: Config,
    *,
    resume: str | None = None,
    time_limit: float | None = None,
    started: float | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    optimizer_options: Collection[str] = (),
) -> Any:
    """Train, and return the runner.

    Args:
        resume: a checkpoint, or "auto" for the work directory's last. If there is none yet, the run
            starts as it would without, so one command both starts and restarts a job.
        time_limit: seconds from `started`, or from now.
        optimizer_options: the optimiser's settings, such as "lr", that come from the command and
            not from the config's file. They stay with the run until they are given again.
    """
    started = started or time.time()
    cfg, chosen = _prepared(cfg), None
    if resume is None and cfg.get("resume"):
        resume = cfg.get("load_from") or "auto"
    if resume is not None:
        source = work_dir.latest_checkpoint(Path(cfg.work_dir)) if resume == "auto" else resume
        cfg.resume, cfg.load_from = bool(source), str(source) if source else cfg.get("load_from")
    if cfg.get("resume"):
        cfg = fit.resolved_for(cfg, checkpoint.load(cfg.load_from))
    else:
        cfg = with_data(cfg)
        chosen = fit.to_data(cfg, time_limit)
        cfg = resolve(cfg)
    stock.adopt(cfg)
    if time_limit is not None:
        schedule = cfg.get("default_hooks", {}).get("param_scheduler") or {}
        if schedule.get("type") != "ProgressScheduleHook" or cfg.get("param_scheduler"):
            raise UserError(
                "--time needs a schedule that follows the run's progress. Inherit one of our "
                "configs, and leave `param_scheduler` unset."
            )
        cfg.train_cfg.time_limit = time_limit
    if amp:
        use_mixed_precision(cfg)
    if auto_scale_lr:
        if "base_batch_size" not in cfg.get("auto_scale_lr", {}):
            raise UserError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    with reusing_freed_memory():  # forked loader workers inherit this
        runner = _build_runner(cfg)
        runner.started, runner.optimizer_options = started, set(optimizer_options)
        if chosen:
            runner.logger.info(chosen)
        runner.train()
    return runner


@_job()
def test(
    cfg: Config,
    *,
    split: str | None = None,
    tta: bool = False,
    coco: bool = False,
    out: str | None = None,
    loaded: dict[str, Any] | None = None,
    apart: bool = False,
) -> dict[str, float]:
    """Score `cfg.load_from` on the test split, and write its result files and its report.

    Args:
        loaded: that checkpoint, if the caller has already opened it.
        apart: put the report beside this test's log, as is done in another run's work directory.
    """
    if out is not None and not out.endswith((".pkl", ".pickle")):
        raise UserError(f"--out writes a pickle, so its name ends in .pkl, but got {out}.")
    if not cfg.get("load_from"):
        raise UserError("A test needs a checkpoint, and the config's `load_from` names none.")
    loaded = loaded or checkpoint.load(cfg.load_from)
    cfg = fit.resolved_for(_prepared(cfg), loaded)
    stock.adopt(cfg)
    cfg.resume = False
    dataset = innermost_dataset(cfg.test_dataloader)
    if is_ours(dataset):
        _follow_checkpoint(cfg, dataset, loaded)
    if split is not None:
        dataset.split = split
    # The checkpoint's weights are already the averaged ones.
    cfg.custom_hooks = [h for h in cfg.get("custom_hooks") or [] if h["type"] != "EMAHook"]
    if tta:
        if "tta_model" not in cfg or "tta_pipeline" not in cfg:
            raise UserError("--tta needs a config with `tta_model` and `tta_pipeline`.")
        cfg.model = ConfigDict(**cfg.tta_model, module=cfg.model)
        dataset.pipeline = cfg.tta_pipeline
        dataset.pop("batch_shapes_cfg", None)
    runner = _build_runner(cfg)
    runner.opened = loaded
    if apart or not work_dir.is_free_for(Path(cfg.work_dir), cfg.load_from):
        runner.report_dir = Path(runner.log_dir)
    ours = [
        metric for metric in runner.test_evaluator.metrics if isinstance(metric, ProtocolMetric)
    ]
    for metric in ours:
        metric.results_dir = metric.results_dir or str(Path(runner.log_dir, "results"))
        metric.coco = coco or metric.coco
        if isinstance(metric, PointMetric) and (own := checkpoint.stored_description(loaded)):
            metric.thresholds = metric.thresholds or own.thresholds.values
    if out is not None:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=out))
    with reusing_freed_memory():
        scores = runner.test()
    if ours and ours[0].outcome:
        page = runner.report_dir / "report.html"
        title = f"{cfg.load_from} on the {dataset.get('split', 'test')} split"
        write_errors_page(page, title, *ours[0].outcome, checkpoint.stored_thresholds(loaded))
        runner.logger.info(f"The report is {page}.")
    return checkpoint.plain(scores)


def _follow_checkpoint(cfg: Config, dataset: Any, loaded: dict[str, Any]) -> None:
    """Test by its class names, with the labels ignored and the images held out that it had."""
    meta = loaded.get("meta", {})
    if meta.get("ignore_classes") and not dataset.get("ignore_classes"):
        present = open_configured(dataset).layout.classes
        dataset.ignore_classes = [name for name in meta["ignore_classes"] if name in present]
    if classes := checkpoint.class_names(loaded):
        set_classes(cfg, classes)
    parts.follow_in_test(cfg, meta.get("split"))
