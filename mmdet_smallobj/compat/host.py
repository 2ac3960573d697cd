"""Undoes what building and running an mmengine Runner does to the process around it."""

import multiprocessing
import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import torch
from mmengine import DefaultScope, MessageHub, MMLogger
from mmengine.visualization import Visualizer


@contextmanager
def left_as_found() -> Iterator[None]:
    with ExitStack() as undo:
        _keep_process_settings(undo)
        _keep_torch_settings(undo)
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        for manager in (DefaultScope, MessageHub, MMLogger, Visualizer):
            undo.callback(_restore_instances, manager, manager._instance_dict.copy())
        yield


def _keep_process_settings(undo: ExitStack) -> None:
    undo.callback(sys.path.__setitem__, slice(None), sys.path.copy())
    start_method = multiprocessing.get_start_method(allow_none=True)
    undo.callback(multiprocessing.set_start_method, start_method, force=True)
    undo.callback(cv2.setNumThreads, cv2.getNumThreads())
    for name in {"OMP_NUM_THREADS", "MKL_NUM_THREADS"} - os.environ.keys():
        undo.callback(os.environ.pop, name, None)
    if sys.platform != "win32":
        import resource

        open_files = resource.RLIMIT_NOFILE
        undo.callback(resource.setrlimit, open_files, resource.getrlimit(open_files))


def _keep_torch_settings(undo: ExitStack) -> None:
    cudnn = torch.backends.cudnn
    for flag in ("benchmark", "deterministic"):
        undo.callback(setattr, cudnn, flag, getattr(cudnn, flag))
    undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    undo.enter_context(torch.random.fork_rng(gpus))


def _restore_instances(manager: type, earlier: dict[str, object]) -> None:
    """mmengine keeps every instance for good, and takes the newest as the current one."""
    instances = vars(manager)["_instance_dict"]
    for name in instances.keys() - earlier.keys():
        for handler in getattr(instances.pop(name), "handlers", ()):
            handler.close()
