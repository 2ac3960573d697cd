"""Adapts the last OpenMMLab releases to today's torch. Import it before mmdet or mmyolo.

Each module holds one adaptation and the reason for it.
"""

from ..memory import making_lasting_objects
from . import installation

installation.check()

with making_lasting_objects():
    from . import (
        config_bases,
        focal_loss,
        mlflow_names,
        mmcv_ops,
        new_python,
        quiet,
        ssd_head,
        versions,
    )

    quiet.install()
    new_python.install()
    mmcv_ops.install()
    versions.import_detection_packages()
    config_bases.install()
    ssd_head.install()
    focal_loss.install()
    mlflow_names.install()
