"""Starts and ends a distributed job's process group, on a machine with no GPU too.

Whatever the backend, mmengine selects a CUDA device and gives DDP device ids, and it never ends the
group. mmyolo converts its models to SyncBN, which has no CPU kernel.
"""

import atexit
import gc
from typing import Any
from unittest import mock

from mmengine.device import get_device
from mmengine.dist import init_dist
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from torch import distributed, nn


def is_on_cpu() -> bool:
    """Apple's GPU has no collectives, so there several processes share the CPU."""
    return get_device() in ("cpu", "mps")


def start(launcher: str, dist_cfg: dict[str, Any]) -> None:
    if is_on_cpu():
        with mock.patch("torch.cuda.set_device"):
            init_dist(launcher, **{**dist_cfg, "backend": "gloo"})
    elif get_device() == "cuda" and not distributed.is_nccl_available():  # on Windows
        init_dist(launcher, **{**dist_cfg, "backend": "gloo"})
    else:
        init_dist(launcher, **dist_cfg)
    atexit.register(_end)


def _end() -> None:
    """Or NCCL's warning is a job's last line, and a thread of Gloo's may abort the process."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
    gc.collect()  # DDP holds the group too, from within the runner's cycles


def abandon() -> None:
    """After one rank's error. NCCL's orderly end could wait for the others, which wait for it."""
    if distributed.is_initialized() and distributed.get_backend() == "nccl":
        distributed.distributed_c10d._abort_process_group()


def wrap_on_cpu(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    return MMDistributedDataParallel(
        module=revert_sync_batchnorm(model),
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
