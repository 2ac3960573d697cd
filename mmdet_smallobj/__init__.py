"""Small-object detectors for MMDetection and MMYOLO.

Importing the package is instant. `import mmdet_smallobj.register` loads the OpenMMLab stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .api.export import export
    from .api.inspect import inspect
    from .api.label import label
    from .api.score import score
    from .api.test import test
    from .api.train import train
    from .core.detections import Detections
    from .inference.detector import Detector

__version__ = "0.4.0"
__all__ = [
    "Detections",
    "Detector",
    "UserError",
    "export",
    "inspect",
    "label",
    "score",
    "test",
    "train",
]

_HOMES = {"Detections": "core.detections", "Detector": "inference.detector"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES.get(name, f'api.{name}')}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
