"""What this machine can run a model with.

The ONNX runtimes are imported without their telemetry, which both send as soon as they load.
"""

import ctypes
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def openvino() -> Any:
    """The runtime alone. Its converter, which we don't need, is the part that reports."""
    converter = "openvino.tools.ovc"
    if converter in sys.modules:
        return import_module("openvino")
    sys.modules[converter] = None  # type: ignore[assignment]  # its import then fails, as is allowed
    try:
        return import_module("openvino")
    finally:
        del sys.modules[converter]


def onnxruntime(module: str = "onnxruntime") -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_module(module)


def has_openvino() -> bool:
    """It has no wheel for some platforms."""
    return "openvino" in sys.modules or find_spec("openvino") is not None


def may_have_gpu() -> bool:
    """False if torch would surely find no accelerator, which is known without importing it."""
    if sys.platform == "darwin" or Path("/dev/kfd").exists():  # Apple's, and AMD's
        return True
    if any(find_spec(f"torch_{kind}") for kind in ("npu", "mlu", "musa", "dipu")):
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
