"""Training and testing, as the commands and the demo run them."""

import time
from pathlib import Path
from typing import Any

import torch
from mmdet.evaluation import DumpDetResults
from mmengine import Config, ConfigDict
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.registry import RUNNERS

from ..errors import UserError
from ..evaluation.metrics import ProtocolMetric
from ..formats.splits import HELD_OUT, KEPT
from ..memory import reuse_freed_memory
from ..reports.errors_page import write_errors_page
from . import checkpoint
from .config import config_mistakes
from .config_tree import innermost_dataset
from .data_settings import is_ours, set_classes
from .derived import resolve
from .precision import use_mixed_precision
from .work_dir import latest_checkpoint


def _build_runner(cfg: Config) -> Any:
    cfg.setdefault("runner_type", "SmallObjRunner")
    for loader in filter(None, (cfg.get(f"{s}_dataloader") for s in ("train", "val", "test"))):
        if get_device() == "cpu":  # the network, not the loader, is then what needs the cores
            workers = min(loader.get("num_workers", 0), torch.get_num_threads() // 4)
            loader.update(pin_memory=False, num_workers=workers)
        if not loader.get("num_workers"):
            loader.persistent_workers = False
    return RUNNERS.build(cfg)


def _resolved(cfg: Config) -> Config:
    cfg = resolve(cfg)
    if cfg.get("work_dir") is None:
        cfg.work_dir = str(Path("work_dirs", Path(cfg.filename).stem))
    return cfg


@config_mistakes()
def train(
    cfg: Config,
    *,
    resume: str | None = None,
    time_limit: float | None = None,
    started: float | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
) -> Any:
    """Train, and return the runner.

    Args:
        resume: a checkpoint, or "auto" for the work directory's last. If there is none yet, the run
            starts as it would without, so one command both starts and restarts a job.
        time_limit: seconds from `started`, or from now.
    """
    started = started or time.time()
    cfg = _resolved(cfg)
    if resume is not None:
        source = latest_checkpoint(Path(cfg.work_dir)) if resume == "auto" else resume
        cfg.resume, cfg.load_from = bool(source), str(source) if source else cfg.get("load_from")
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
    reuse_freed_memory()  # forked loader workers inherit this
    runner = _build_runner(cfg)
    runner.started = started
    runner.train()
    return runner


@config_mistakes()
def test(
    cfg: Config,
    *,
    split: str | None = None,
    tta: bool = False,
    coco: bool = False,
    out: str | None = None,
) -> dict[str, float]:
    """Score `cfg.load_from` on the test split, and write its result files and its report."""
    cfg = _resolved(cfg)
    cfg.resume = False
    dataset = innermost_dataset(cfg.test_dataloader)
    if is_ours(dataset) and cfg.get("load_from"):
        _follow_checkpoint(cfg, dataset)
    if split is not None:
        dataset.split = split
    # The checkpoint's weights are already the averaged ones.
    cfg.custom_hooks = [h for h in cfg.get("custom_hooks") or [] if h["type"] != "EMAHook"]
    if out is not None and not out.endswith((".pkl", ".pickle")):
        raise UserError(f"--out writes a pickle, so its name ends in .pkl, but got {out}.")
    if tta:
        if "tta_model" not in cfg or "tta_pipeline" not in cfg:
            raise UserError("--tta needs `tta_model` and `tta_pipeline` in the config.")
        cfg.model = ConfigDict(**cfg.tta_model, module=cfg.model)
        dataset.pipeline = cfg.tta_pipeline
        dataset.pop("batch_shapes_cfg", None)
    runner = _build_runner(cfg)
    ours = [
        metric for metric in runner.test_evaluator.metrics if isinstance(metric, ProtocolMetric)
    ]
    for metric in ours:
        metric.results_dir = metric.results_dir or str(Path(runner.log_dir, "results"))
        metric.coco = coco or metric.coco
    if out is not None:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=out))
    scores = runner.test()
    if ours and ours[0].outcome:
        page = Path(cfg.work_dir, "report.html")
        title = f"{cfg.load_from} on the {dataset.get('split', 'test')} split"
        thresholds = checkpoint.stored_thresholds(checkpoint.load(cfg.load_from))
        write_errors_page(page, title, *ours[0].outcome, thresholds)
        print_log(f"The report is {page}.", "current")
    return scores


def _follow_checkpoint(cfg: Config, dataset: Any) -> None:
    """Test by its class names, and on a held-out part only if its training left one out."""
    loaded = checkpoint.load(cfg.load_from)
    if classes := checkpoint.class_names(loaded):
        set_classes(cfg, classes)
    if not str(loaded.get("meta", {}).get("split")).endswith(KEPT):
        dataset.split = dataset.split.removesuffix(HELD_OUT)
