"""Imports the ONNX runtimes without their telemetry, which both send as soon as they load."""

import os
import sys
from importlib import import_module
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
