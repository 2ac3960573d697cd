"""An ONNX graph in ONNX Runtime: on a GPU, or on a CPU for which OpenVINO has no wheel."""

import hashlib
import math
import re
from typing import Any

import numpy as np

from ..core.selection import candidates
from ..errors import UserError
from . import model_cache, runtimes

_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
}
_GPU_BATCH = 4


class ORTNetwork:
    """Gives the rows above `score_thr`. Threads may call it at once."""

    def __init__(self, session: Any, score_thr: float = -math.inf) -> None:
        self.session, self.score_thr = session, score_thr
        # TensorRT would build its engine again for each new size of batch.
        self.batch = _GPU_BATCH if session.get_providers()[0] == _PROVIDERS["cuda"] else 1

    def __call__(self, images: np.ndarray) -> tuple[Any, Any]:
        outputs = self.session.run(["boxes", "scores"], {"images": images})
        return candidates(zip(*outputs, strict=True), self.score_thr)


def _providers(device: str, content: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each takes what those before it cannot run. None is asked for 16 bits, which blur boxes."""
    if not re.fullmatch(r"cpu|coreml|(cuda|tensorrt)(:\d+)?", device):
        raise UserError(
            f"An export runs on cpu, cuda, tensorrt or coreml, or on a numbered GPU such as "
            f"cuda:1, but got {device}."
        )
    kind, _, number = device.partition(":")
    gpu: dict[str, Any] = {"device_id": int(number or 0)}
    chain: dict[str, dict[str, Any]] = {}
    if kind == "tensorrt":
        chain["tensorrt"] = gpu | _engine_cache(content)
    if kind in ("tensorrt", "cuda"):
        chain["cuda"] = gpu | {"cudnn_conv_algo_search": "HEURISTIC"}  # or each size is tuned
    if kind == "coreml":
        chain["coreml"] = {"ModelFormat": "MLProgram"}
    chain["cpu"] = {}
    return [(_PROVIDERS[name], options) for name, options in chain.items()]


def _engine_cache(content: bytes) -> dict[str, Any]:
    """An engine takes minutes to build."""
    if (folder := model_cache.folder()) is None:
        return {}
    model_cache.prune(folder)
    version = runtimes.onnxruntime().__version__
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_engine_cache_prefix": hashlib.sha256(content + version.encode()).hexdigest(),
    }


class NoProvider(UserError):
    """ONNX Runtime lacks the device, or could not start it."""


def open_session(content: bytes, device: str) -> Any:
    """Raises `ValueError` if `content` is no model."""
    onnxruntime, providers = runtimes.onnxruntime(), _providers(device, content)
    wanted = providers[0][0]
    problem = f"Cannot use the device {device}: ONNX Runtime"
    if wanted not in onnxruntime.get_available_providers():
        raise NoProvider(f"{problem} has no {wanted}. docs/export.md says how to install it.")
    if device.startswith(("cuda", "tensorrt")):
        onnxruntime.preload_dlls()  # the CUDA libraries that came with torch
    try:
        session = onnxruntime.InferenceSession(content, providers=providers)
    except Exception as error:  # its errors have no base class of their own
        raise ValueError(str(error)) from error
    if session.get_providers()[0] != wanted:  # it has fallen back to the CPU
        raise NoProvider(f"{problem} could not start its {wanted}.")
    return session
