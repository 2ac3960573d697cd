"""mmengine's Runner with derived settings, CPU-only distribution and our checkpoints."""

import time
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed, master_only
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner, find_latest_checkpoint
from torch import nn

from .. import __version__
from ..compat import cpu_distributed
from ..errors import UserError
from . import checkpoint
from .derived import resolve
from .hooks import ResultsHook
from .loop import ProgressLoop

_BANNERS = ("\n---", "Config:", "Hooks will be", "Exp name:", "Distributed training is not used")


@RUNNERS.register_module()
class SmallObjRunner(Runner):
    """Set `runner_type = "SmallObjRunner"` to get this from MMDetection's own scripts too."""

    is_training = False

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        started = time.time()
        runner = super().from_cfg(resolve(cfg))
        runner.started = started
        runner.register_hook(ResultsHook())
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
        if self.cfg.get("channels_last"):
            model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.distributed and get_device() == "cpu":
            return cpu_distributed.wrap(model, self.cfg.get("find_unused_parameters", False))
        return super().wrap_model(model_wrapper_cfg, model)

    def dump_config(self) -> None:
        """Left to `train`, so that a test never replaces the record of how a run was trained."""

    def train(self) -> nn.Module:
        self.is_training = True
        work_dir = Path(self.work_dir)
        resumes = self._resume and (self._load_from or find_latest_checkpoint(self.work_dir))
        if not resumes and any([*work_dir.glob("best.pth"), *work_dir.glob("epoch_*.pth")]):
            raise UserError(
                f"{work_dir} already holds a run. Go on with it (--resume), choose another "
                "--work-dir, or delete it."
            )
        if Path(self.cfg.filename or "").resolve().parent != work_dir.resolve():
            super().dump_config()  # never over the user's own file
        if (resumes or self._load_from) and getattr(self.detector, "pretrained", None):
            self.detector.pretrained = None  # type: ignore[assignment]  # spare the download
        return super().train()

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
            loaded["state_dict"], fresh = checkpoint.adapt_for_fine_tuning(
                self.detector, loaded["state_dict"], filename
            )
            parts = sorted({".".join(name.split(".")[:2]) for name in fresh})
            self.logger.info(f"Not in the checkpoint, so fresh: {', '.join(parts) or 'nothing'}.")
        else:
            wrapped = "module." if self.cfg.model.get("module") else ""  # test-time augmentation
            model = self.detector.get_submodule(wrapped.rstrip("."))
            checkpoint.check_whole(model, loaded["state_dict"], filename)
            loaded["state_dict"] = {wrapped + k: v for k, v in loaded["state_dict"].items()}
        loaded["state_dict"] = self.detector.state_dict() | loaded["state_dict"]
        self.call_hook("after_load_checkpoint", checkpoint=loaded)
        self.detector.load_state_dict(loaded["state_dict"], strict=False)
        if resuming and "loop" in loaded and isinstance(self.train_loop, ProgressLoop):
            self.train_loop.load_state_dict(loaded["loop"])
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}.")
        return loaded

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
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
                **(meta or {}),
            },
            "inference": checkpoint.inference_config(self.cfg),
            "state_dict": self.detector.state_dict(),
        }
        self.call_hook("before_save_checkpoint", checkpoint=content)
        if save_optimizer:
            content |= self._training_state()
        else:
            content.pop("ema_state_dict", None)
        checkpoint.save(content, Path(out_dir, filename))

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
