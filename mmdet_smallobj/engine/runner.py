"""mmengine's Runner with derived settings, CPU-only distribution and our checkpoints."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed, master_only
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import nn

from .. import __version__
from ..compat import cpu_distributed
from ..core.thresholds import Thresholds
from ..errors import UserError
from ..files import replacing
from ..models.weights import carry_classes
from . import checkpoint, work_dir
from .config_tree import innermost_dataset
from .curves import CurvesHook
from .derived import resolve
from .hooks import DivergenceHook, ResultsHook
from .loop import ProgressLoop

_BANNERS = ("\n---", "Config:", "Hooks will be", "Exp name:", "Distributed training is not used")


@RUNNERS.register_module()
class SmallObjRunner(Runner):
    """Set `runner_type = "SmallObjRunner"` to get this from MMDetection's own scripts too."""

    is_training = False
    _resume: bool
    _load_from: str | None

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        started = time.time()
        runner = super().from_cfg(resolve(cfg))
        runner.started = started
        for hook in (ResultsHook(), CurvesHook(), DivergenceHook()):
            runner.register_hook(hook)
        for hook in runner.hooks:
            if getattr(hook, "max_keep_ckpts", None) == 1:
                hook.max_keep_ckpts = 2  # mmengine deletes the old one before it writes the new
        return runner

    @property
    def detector(self) -> nn.Module:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def build_logger(self, *arguments: Any, **options: Any) -> Any:
        """mmengine's 500 opening lines go to the log file only."""
        logger = super().build_logger(*arguments, **options)
        console = logger.handlers[0]
        console.addFilter(lambda record: not str(record.msg).startswith(_BANNERS))
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """One for each run. mmengine reuses one by name, and with it the first run's folder."""
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, "name": self.log_dir}
        return super().build_visualizer(visualizer)

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.distributed and get_device() == "cpu" and not is_distributed():
            torch.multiprocessing.set_start_method(
                env_cfg.get("mp_cfg", {}).get("mp_start_method", "fork"), force=True
            )
            cpu_distributed.init_gloo(self.launcher, env_cfg.get("dist_cfg", {}))
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        model.train()  # MMYOLO freezes stages only here, and DDP must find them frozen
        if self.cfg.get("channels_last"):
            model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.distributed and get_device() == "cpu":
            return cpu_distributed.wrap(model, self.cfg.get("find_unused_parameters", False))
        return super().wrap_model(model_wrapper_cfg, model)

    def dump_config(self) -> None:
        """Left to `load_or_resume`, so that no test or failed start replaces a run's record."""

    def train(self) -> nn.Module:
        self.is_training, folder = True, Path(self.work_dir)
        if self._resume and not self._load_from:
            self._load_from = str(work_dir.latest_checkpoint(folder) or "") or None
            self._resume = self._load_from is not None
        if self._load_from and getattr(self.detector, "pretrained", None):
            self.detector.pretrained = None  # type: ignore[assignment]  # spare the download
        with work_dir.claimed(folder) if self.rank == 0 else nullcontext():
            work_dir.check_free(folder, self._load_from if self._resume else None)
            return super().train()

    def load_or_resume(self) -> None:
        super().load_or_resume()
        folder = Path(self.cfg.filename or "").resolve().parent
        if self.is_training and folder != Path(self.work_dir).resolve():  # never the user's file
            super().dump_config()

    def resume(self, filename: str, **options: Any) -> None:
        super().resume(
            filename, **{"resume_param_scheduler": bool(self.param_schedulers), **options}
        )
        sampler = self.train_dataloader.sampler
        if hasattr(sampler, "seed"):  # it was built before the checkpoint gave its seed
            sampler.seed = self.seed

    def load_checkpoint(self, filename: str, map_location: Any = "cpu") -> dict[str, Any]:
        loaded = checkpoint.load(filename, map_location)
        resuming = self.is_training and self._resume
        if resuming and "message_hub" not in loaded:
            raise UserError(
                f"{filename} holds weights only. Resume from an epoch_N.pth, or start a new run "
                "from these weights with --load-from."
            )
        if self.is_training and not resuming:
            loaded["state_dict"] = self._fitting_weights(loaded, filename)
        else:
            if resuming and checkpoint.class_names(loaded) not in ((), self._classes):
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
        if resuming and "loop" in loaded and isinstance(self.train_loop, ProgressLoop):
            self.train_loop.load_state_dict(loaded["loop"])
            self.train_loop.batch = loaded["meta"].get("batch", 0)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}.")
        return loaded

    @property
    def _classes(self) -> tuple[str, ...]:
        return tuple(self.train_dataloader.dataset.metainfo.get("classes") or ())

    def _fitting_weights(self, loaded: dict[str, Any], filename: str) -> dict[str, Any]:
        """Those that a new run starts from. The log names the rest."""
        weights, old, new = loaded["state_dict"], checkpoint.class_names(loaded), self._classes
        if part := self.cfg.get("load_only"):
            weights = {k: v for k, v in weights.items() if k.startswith(f"{part}.")}
        elif old and old != new:
            carry_classes(self.detector, weights, old, new)
            unseen = ", ".join(name for name in new if name not in old)
            self.logger.info(f"Classes that the checkpoint lacks, so fresh: {unseen or 'none'}.")
        weights, fresh = checkpoint.adapt_for_fine_tuning(self.detector, weights, filename)
        parts = sorted({".".join(name.split(".")[: 3 if "head" in name else 2]) for name in fresh})
        self.logger.info(
            f"Not taken from the checkpoint, so fresh: {', '.join(parts) or 'nothing'}."
        )
        return weights

    @master_only
    def save_interrupted(self) -> None:
        """A checkpoint from within an epoch. The next ordinary one replaces it."""
        path = Path(self.work_dir, work_dir.INTERRUPTED)
        self.save_checkpoint(self.work_dir, path.name, meta={"batch": self.train_loop.batch})
        with replacing(path.with_name(work_dir.POINTER)) as pointer:
            pointer.write_text(str(path))
        self.logger.info(f"Stopped after step {self.iter}. Add --resume to go on from {path}.")

    @master_only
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
        content: dict[str, Any] = {
            "meta": {
                "epoch": self.epoch,
                "iter": self.iter,
                "seed": self.seed,
                "version": __version__,
                "dataset_meta": self.train_dataloader.dataset.metainfo,
                "split": innermost_dataset(self.cfg.train_dataloader).get("split"),
                **(meta or {}),
            },
            **checkpoint.model_record(self.cfg, self.detector, self._classes, thresholds),
            "state_dict": self.detector.state_dict(),
        }
        self.call_hook("before_save_checkpoint", checkpoint=content)
        if save_optimizer:
            content |= self._training_state()
        else:
            content.pop("ema_state_dict", None)
        checkpoint.save(content, Path(out_dir, filename))
        if save_optimizer and filename != work_dir.INTERRUPTED:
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
