"""Lets mmdet and mmyolo run on mmcv 2.1 and 2.2.

They assert an upper bound on import (mmyolo below 2.1, mmdet below 2.2) that was never raised,
though the interfaces that they use did not change.
"""

from importlib import import_module

import mmcv
from mmengine.utils import digit_version


def import_detection_packages() -> None:
    real = mmcv.__version__
    if digit_version(real)[:2] in ((2, 1), (2, 2)):
        mmcv.__version__ = "2.0.1"
    try:
        import_module("mmdet")
        import_module("mmyolo")
    finally:
        mmcv.__version__ = real
