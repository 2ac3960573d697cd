"""Distributed runs on a machine with no GPU.

Whatever the backend, mmengine selects a CUDA device and gives DDP device ids. mmyolo converts
its models to SyncBN, which has no CPU kernel.
"""

import atexit
import gc
from typing import Any
from unittest import mock

from mmengine.dist import init_dist
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from torch import distributed, nn


def init_gloo(launcher: str, dist_cfg: dict[str, Any]) -> None:
    with mock.patch("torch.cuda.set_device"):
        init_dist(launcher, **{**dist_cfg, "backend": "gloo"})
    atexit.register(_end_gloo)


def _end_gloo() -> None:
    """A thread of Gloo's that is still freeing a tensor when Python ends aborts the process."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
    gc.collect()  # DDP holds the group too, from within the runner's cycles


def wrap(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    return MMDistributedDataParallel(
        module=revert_sync_batchnorm(model),
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
