"""Print versions, devices, runtimes and which operators are in use."""

import argparse
import platform
from importlib import import_module

from .. import __version__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Include its output in a bug report."


def run(args: argparse.Namespace) -> None:
    from ..compat import mmcv_ops
    from ..engine.devices import gpu_problem
    from ..inference import model_cache, runtimes

    torch = import_module("torch")
    packages = ("torch", "torchvision", "numpy", "cv2", "mmengine", "mmcv", "mmdet", "mmyolo")
    rows = {"mmdet_smallobj": __version__, "python": platform.python_version()}
    rows |= {name: import_module(name).__version__ for name in packages}
    rows["mmcv"] += " (compiled)" if mmcv_ops.COMPILED else " (lite)"
    rows["cpu"] = f"{platform.machine()}, {torch.get_num_threads()} threads"
    problem = gpu_problem()
    count = torch.cuda.device_count() if torch.cuda.is_available() and not problem else 0
    gpus = [torch.cuda.get_device_name(index) for index in range(count)]
    apple = "Apple's (mps)" if torch.backends.mps.is_available() else None
    rows["gpus"] = problem or ", ".join(gpus) or apple or "none"
    rows["distributed backend"] = "nccl" if gpus else "gloo"
    rows["nms"] = "mmcv" if mmcv_ops.COMPILED else "torchvision"
    on_cuda = gpus and mmcv_ops.has_cuda_operators()
    rows["deformable convolution"] = "mmcv on GPUs, portable on the CPU" if on_cuda else "portable"
    rows["openvino"] = runtimes.openvino().__version__ if runtimes.has_openvino() else "none"
    onnxruntime = runtimes.onnxruntime()
    providers = ", ".join(onnxruntime.get_available_providers()).replace("ExecutionProvider", "")
    rows["onnxruntime"] = f"{onnxruntime.__version__} ({providers})"
    rows["model cache"] = str(model_cache.location() or "off")
    for name, value in rows.items():
        print(f"{name:<24}{value}")
