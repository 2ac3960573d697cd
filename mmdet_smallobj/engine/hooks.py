"""Stops a run when it diverges."""

from typing import Any

from mmengine.hooks import Hook

from ..errors import UserError


class DivergenceHook(Hook):
    """Stops at the first loss that is not finite, before any checkpoint can be written."""

    priority = "HIGHEST"

    def after_train_iter(self, runner: Any, *, outputs: dict[str, Any], **unused: Any) -> None:
        if outputs["loss"].isfinite():
            return
        parts = [name for name, value in outputs.items() if not value.isfinite().all()]
        rate = max(group["lr"] for group in runner.optim_wrapper.param_groups)
        cure = "Check the starting weights and the losses' settings."
        if runner.iter:
            cure = "Lower optim_wrapper.optimizer.lr or leave out --amp, and --resume."
        raise UserError(
            f"Training has diverged: {', '.join(parts[1:] or parts)} stopped being finite at step "
            f"{runner.iter + 1}, at a learning rate of {rate:.3g}. The checkpoints are from before "
            f"that. {cure}"
        )
