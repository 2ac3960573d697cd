"""Adapts the last OpenMMLab releases to today's torch. Import it before mmdet or mmyolo.

Each module holds one adaptation and the reason for it.
"""

from . import installation

installation.check()

from . import (  # noqa: E402
    config_bases,
    mlflow_names,
    mmcv_ops,
    quiet,
    safe_load,
    ssd_head,
    versions,
)

quiet.install()
mmcv_ops.install()
versions.import_detection_packages()
config_bases.install()
safe_load.install()
ssd_head.install()
mlflow_names.install()
