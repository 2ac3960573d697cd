"""Says what a job runs on, and stops one that would pass over a GPU or share one between ranks."""

import os
import re
import shutil
import subprocess
from typing import Any

import torch
import torchvision
from mmengine.hooks import Hook

from ..errors import UserError

# PyPI's torch is built for CUDA 13. The last build for 12.6 takes older drivers and older cards.
_LAST_FOR_12 = "torch==2.14.1 torchvision==0.29.1"
_DRIVER_FOR_13, _DRIVER_FOR_12 = 580, 525
_OLDEST_FOR_13, _OLDEST_FOR_12, _NEWEST_FOR_12 = 7.5, 5.0, 9.0
_UPDATE = f"Update NVIDIA's driver to version {_DRIVER_FOR_13} or later."
_ON_THE_CPU = "To use the CPU, set CUDA_VISIBLE_DEVICES=-1."


def describe(device: torch.device, processes: int) -> str:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "cpu":
        name = f"the CPU (threads: {torch.get_num_threads()})"
    else:
        name = device.type
    return f"{name}, in each of {processes} processes" if processes > 1 else name


def check(launcher: str) -> None:
    if problem := gpu_problem():
        raise UserError(problem)
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if launcher == "pytorch" else 1
    if torch.cuda.is_available() and ranks > (gpus := torch.cuda.device_count()):
        raise UserError(
            f"Each process needs a GPU of its own, but there are {ranks} processes and torch sees "
            f"{gpus} GPU{'s' * (gpus > 1)}. Start {gpus}. {_ON_THE_CPU}"
        )


def gpu_problem() -> str | None:
    """Why torch cannot use the NVIDIA GPU that this machine has, with the cure."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):  # the last is Slurm's
        return None
    if torch.cuda.is_available() and all(map(_has_kernels, range(torch.cuda.device_count()))):
        return None
    names = _ask_driver("name")
    if not names:
        return None
    driver = int(_ask_driver("driver_version")[0].partition(".")[0])
    cure = _UPDATE
    if driver >= _DRIVER_FOR_12:  # an older one cannot tell the compute capability
        cure = _cure(driver, min(map(float, _ask_driver("compute_cap"))))
    return (
        f"torch {torch.__version__} cannot use this machine's {names[0]}, with driver {driver}. "
        f"{cure} {_ON_THE_CPU}"
    )


def _has_kernels(gpu: int) -> bool:
    """Code such as sm_86 runs on later cards of its generation, and compute_86 on all later."""
    card = torch.cuda.get_device_properties(gpu)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(  # AMD's builds have other names
        (card.major, card.minor) >= (int(major), int(minor))
        and (kind == "compute" or card.major == int(major))
        for kind, major, minor in built
    )


def _ask_driver(field: str) -> list[str]:
    """One answer for each card. There are none without NVIDIA's driver, or without a card."""
    tool = shutil.which("nvidia-smi")
    if tool is None:
        return []
    query = [tool, f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return [] if answer.returncode else answer.stdout.splitlines()


def _cure(driver: int, capability: float) -> str:
    if driver >= _DRIVER_FOR_13 and capability >= _OLDEST_FOR_13:
        build = "cu132"
        pins = " ".join(
            f"{m.__name__}=={m.__version__.split('+')[0]}" for m in (torch, torchvision)
        )
    elif driver >= _DRIVER_FOR_12 and _OLDEST_FOR_12 <= capability <= _NEWEST_FOR_12:
        build, pins = "cu126", _LAST_FOR_12
    elif capability >= _OLDEST_FOR_12:
        return _UPDATE
    else:
        return "No build of torch runs on so old a card."
    if torch.version.cuda == f"{build[2:4]}.{build[4:]}":
        return "That is the right build, so check CUDA_VISIBLE_DEVICES and the driver."
    index = f"https://download.pytorch.org/whl/{build}"
    return f"Run `pip install --force-reinstall {pins} --index-url {index}`."


class UntunedEvaluationHook(Hook):
    """cuDNN's tuning pays for training's one shape, but would start again for each frame size."""

    def before_val(self, runner: Any) -> None:
        self._tuned, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False

    def after_val(self, runner: Any) -> None:
        torch.backends.cudnn.benchmark = self._tuned

    before_test, after_test = before_val, after_val
