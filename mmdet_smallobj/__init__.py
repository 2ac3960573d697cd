"""Small-object detectors for MMDetection and MMYOLO.

Importing the package is instant. `import mmdet_smallobj.register` loads the OpenMMLab stack.
"""

from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .inference.detector import Detector

__version__ = "0.2.0"
__all__ = ["Detector", "UserError"]


def __getattr__(name: str) -> Any:
    if name == "Detector":
        from .inference.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
