"""mmengine's Runner with derived settings, CPU-only distribution and our checkpoints."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config
from mmengine.dist import barrier, broadcast_object_list, is_distributed
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import nn

from .. import __version__
from ..compat import process_group, safe_load
from ..core.config_tree import innermost_dataset
from ..core.thresholds import Thresholds
from ..errors import UserError
from ..files import replacing
from ..formats.layout import find_class
from ..models.weights import carry_classes
from ..weights.shipped import shipped_model
from . import checkpoint, devices, fit, parts, resuming, work_dir
from .best import ResultsHook
from .console import ConsoleHook
from .curves import CurvesHook
from .data_settings import reading_of
from .derived import resolve
from .folded_evaluation import FoldedEvaluationHook
from .hooks import DivergenceHook
from .loop import ProgressLoop
from .mining import MiningHook
from .replay import ReplayHook


@RUNNERS.register_module()
class SmallObjRunner(Runner):
    """Set `runner_type = "SmallObjRunner"` to get this from MMDetection's own scripts too.

    Attributes:
        opened: the checkpoint that `load_from` names, once somebody has read it.
        optimizer_options: the optimiser's settings that a command gave, now or earlier in the run.
        report_dir: where `metrics.json` goes.
    """

    is_training = False
    opened: dict[str, Any] | None = None
    optimizer_options: set[str]
    _timestamp: str
    _resume: bool
    _load_from: str | None

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        started = time.time()
        runner = super().from_cfg(resolve(cfg))
        runner.started, runner.optimizer_options = started, set()
        runner.report_dir = Path(runner.work_dir)
        hooks = ResultsHook(), CurvesHook(), DivergenceHook(), devices.UntunedEvaluationHook()
        for hook in (*hooks, FoldedEvaluationHook(), MiningHook(), runner.console):
            runner.register_hook(hook)
        if runner.cfg.get("cuda_graph"):
            runner.register_hook(ReplayHook())
        for hook in runner.hooks:
            if getattr(hook, "max_keep_ckpts", None) == 1:
                hook.max_keep_ckpts = 2  # mmengine deletes the old one before it writes the new
        return runner

    @property
    def detector(self) -> nn.Module:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def build_logger(self, *arguments: Any, **options: Any) -> Any:
        logger, self.console = super().build_logger(*arguments, **options), ConsoleHook()
        logger.handlers[0].addFilter(self.console.shows)
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """One for each run. mmengine reuses one by name, and with it the first run's folder."""
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, "name": self.log_dir}
        return super().build_visualizer(visualizer)

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        devices.check(self.launcher)
        workers = {"mp_start_method": "fork", **env_cfg.get("mp_cfg", {})}
        if sys.platform in ("darwin", "win32"):  # a fork is unsafe on one, and absent on the other
            workers["mp_start_method"] = "spawn"
        torch.multiprocessing.set_start_method(workers["mp_start_method"], force=True)
        if self.distributed and not is_distributed():
            process_group.start(self.launcher, env_cfg.get("dist_cfg", {}))
        super().setup_env({**env_cfg, "mp_cfg": workers})
        # Two commands that start in the same second must not share a log's folder.
        name = [
            work_dir.new_folder(Path(self.work_dir, self.timestamp)).name if not self.rank else ""
        ]
        broadcast_object_list(name)
        self._timestamp = name[0]

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        model.train()  # MMYOLO freezes stages only here, and DDP must find them frozen
        if self.cfg.get("channels_last"):
            model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.distributed and process_group.is_on_cpu():
            return process_group.wrap_on_cpu(model, self.cfg.get("find_unused_parameters", False))
        return super().wrap_model(model_wrapper_cfg, model)

    def dump_config(self) -> None:
        """Left to `call_hook`, so that no test or failed start replaces a run's record."""

    def call_hook(self, fn_name: str, **arguments: Any) -> None:
        super().call_hook(fn_name, **arguments)
        if fn_name == "before_train":
            folder = Path(self.cfg.filename or "").resolve().parent
            if folder != Path(self.work_dir).resolve():  # never the user's file
                super().dump_config()

    def train(self) -> nn.Module:
        self.is_training, folder = True, Path(self.work_dir)
        if self._resume and not self._load_from:
            self._load_from = str(work_dir.latest_checkpoint(folder) or "") or None
            self._resume = self._load_from is not None
        if self._load_from and getattr(self.detector, "pretrained", None):
            self.detector.pretrained = None  # type: ignore[assignment]  # spare the download
        with self._running(), work_dir.claimed(folder) if self.rank == 0 else nullcontext():
            if self._resume and self._load_from:
                self.opened = checkpoint.load(self._load_from)
                parts.follow_in_training(self.cfg, self.opened.get("meta", {}).get("split"))
                self._train_dataloader = deepcopy(self.cfg.train_dataloader)
                self._val_dataloader = deepcopy(self.cfg.get("val_dataloader"))
            work_dir.check_free(folder, self._load_from if self._resume else None)
            model = super().train()
        barrier()  # or another rank could go on to open best.pth before the first has written it
        return model

    def test(self) -> dict[str, Any]:
        with self._running():
            return super().test()

    @contextmanager
    def _running(self) -> Iterator[None]:
        """A notebook keeps a failed run's frames, so its bar and its workers are ended here."""
        device = next(self.model.parameters()).device
        self.logger.info(f"Running on {devices.describe(device, self.world_size)}.")
        try:
            with safe_load.guarded():  # for the weights that an `init_cfg` names
                yield
        finally:
            self.console.close()
            for loop in (self._train_loop, self._val_loop, self._test_loop):
                if hasattr(loop, "dataloader"):
                    loop.dataloader._iterator = None

    def resume(self, filename: str, **options: Any) -> None:
        self.opened = self.opened or checkpoint.load(filename)
        configured = list(self.cfg.optim_wrapper.get("optimizer", ()))
        # Format 1 does not say which settings came from the command, so any of them may have.
        earlier_options = set(self.opened.get("meta", {}).get("optimizer_options", configured))
        wanted = resuming.base_settings(self.optim_wrapper, configured)
        super().resume(
            filename, **{"resume_param_scheduler": bool(self.param_schedulers), **options}
        )
        resuming.apply_settings(self, wanted, kept=earlier_options - self.optimizer_options)
        self.optimizer_options |= earlier_options
        sampler: Any = getattr(self.train_dataloader.batch_sampler, "sampler", None)
        if hasattr(sampler, "seed"):  # it was built before the checkpoint gave its seed
            sampler.seed = self.seed

    def load_checkpoint(self, filename: str, map_location: Any = None) -> dict[str, Any]:
        """Always onto the CPU, where the optimiser's step counters have to stay."""
        loaded, self.opened = self.opened or checkpoint.load(filename), None
        is_resuming = self.is_training and self._resume
        if is_resuming and "message_hub" not in loaded:
            raise UserError(
                f"{filename} holds weights only. Resume from an epoch_N.pth, or start a new run "
                "from these weights with --load-from."
            )
        if self.is_training and not is_resuming:
            loaded["state_dict"] = self._fitting_weights(loaded, filename)
        else:
            if is_resuming and checkpoint.class_names(loaded) not in ((), self.classes):
                raise UserError(
                    f"{filename} was trained on other classes than the data has. Resume with the "
                    "same --data, or start a new run from it with --load-from."
                )
            wrapped = "module." if self.cfg.model.get("module") else ""  # test-time augmentation
            model = self.detector.get_submodule(wrapped.rstrip("."))
            checkpoint.check_whole(model, loaded["state_dict"], filename)
            loaded["state_dict"] = {wrapped + k: v for k, v in loaded["state_dict"].items()}
        loaded["state_dict"] = self.detector.state_dict() | loaded["state_dict"]
        self.call_hook("after_load_checkpoint", checkpoint=loaded)
        self.detector.load_state_dict(loaded["state_dict"], strict=False)
        if is_resuming and "loop" in loaded and isinstance(self.train_loop, ProgressLoop):
            self.train_loop.load_state_dict(loaded["loop"])
            self.train_loop.batch = loaded["meta"].get("batch", 0)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}.")
        return loaded

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.train_dataloader.dataset.metainfo.get("classes") or ())

    def _fitting_weights(self, loaded: dict[str, Any], filename: str) -> dict[str, Any]:
        """Those that a new run starts from. The log names the rest."""
        weights, old, new = loaded["state_dict"], checkpoint.class_names(loaded), self.classes
        if shipped := shipped_model(filename):
            self.logger.warning(
                f"The terms of {shipped.name} also hold for what you train from it: "
                f"{shipped.licence}."
            )
        if part := self.cfg.get("load_only"):
            weights = {k: v for k, v in weights.items() if k.startswith(f"{part}.")}
        elif old and old != new:
            carry_classes(self.detector, weights, old, new)
            unseen = ", ".join(name for name in new if find_class(name, old) < 0)
            self.logger.info(f"Classes that the checkpoint lacks, so fresh: {unseen or 'none'}.")
        weights, fresh = checkpoint.adapt_for_fine_tuning(self.detector, weights, filename)
        layers = sorted({".".join(name.split(".")[: 3 if "head" in name else 2]) for name in fresh})
        self.logger.info(
            f"Not taken from the checkpoint, so fresh: {', '.join(layers) or 'nothing'}."
        )
        return weights

    def save_progress(self) -> None:
        """A checkpoint from between the ordinary ones. The next of those replaces it."""
        path = Path(self.work_dir, work_dir.INTERRUPTED)
        self.save_checkpoint(self.work_dir, path.name)
        if self.rank == 0:
            with replacing(path.with_name(work_dir.POINTER)) as pointer:
                pointer.write_text(str(path))

    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
        thresholds: Thresholds | None = None,
        **unused: Any,
    ) -> None:
        """Without the optimiser a run cannot resume, so all other training state goes with it."""
        meta = {"epoch": self.epoch, "iter": self.iter, **(meta or {})}
        if self.rank == 0:
            self._write_checkpoint(Path(out_dir, filename), save_optimizer, meta, thresholds)
        if save_optimizer and isinstance(self.train_loop, ProgressLoop):
            self.train_loop.note_saved(meta["iter"])

    def _write_checkpoint(
        self, path: Path, resumable: bool, meta: dict[str, Any], thresholds: Thresholds | None
    ) -> None:
        if resumable and meta["epoch"] == self.epoch and isinstance(self.train_loop, ProgressLoop):
            # A hook that saves after a step counts that step, before the loop has.
            meta["batch"] = self.train_loop.batch + meta["iter"] - self.iter
        dataset = innermost_dataset(self.cfg.train_dataloader)
        content: dict[str, Any] = {
            "meta": {
                "seed": self.seed,
                "version": __version__,
                "dataset_meta": self.train_dataloader.dataset.metainfo,
                "split": dataset.get("split"),
                "ignore_classes": list(dataset.get("ignore_classes", ())),
                "fit": fit.record(self.cfg),
                "reading": reading_of(self.cfg),
                "optimizer_options": sorted(self.optimizer_options),
                **meta,
            },
            **checkpoint.model_record(self.cfg, self.detector, self.classes, thresholds),
            "state_dict": self.detector.state_dict(),
        }
        self.call_hook("before_save_checkpoint", checkpoint=content)
        if resumable:
            content |= self._training_state()
        else:
            for key in ("ema_state_dict", "mistakes"):
                content.pop(key, None)
        checkpoint.save(content, path)
        if resumable and path.name != work_dir.INTERRUPTED:
            Path(self.work_dir, work_dir.INTERRUPTED).unlink(missing_ok=True)

    def _training_state(self) -> dict[str, Any]:
        hub = self.message_hub.state_dict()
        hub["runtime_info"].pop("cfg", None)
        state = {
            "optimizer": self.optim_wrapper.state_dict(),
            "message_hub": {**hub, "log_scalars": {}},
        }
        if self.param_schedulers:
            state["param_schedulers"] = [item.state_dict() for item in self.param_schedulers]
        if isinstance(self.train_loop, ProgressLoop):
            state["loop"] = self.train_loop.state_dict()
        return state
