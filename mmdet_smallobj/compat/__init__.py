"""Adapts the last OpenMMLab releases to today's torch. Import it before mmdet or mmyolo.

Each module holds one adaptation and the reason for it.
"""

from . import installation

installation.check()

from . import config_bases, mmcv_ops, quiet, safe_load, ssd_head, versions  # noqa: E402

quiet.install()
mmcv_ops.install()
versions.import_detection_packages()
config_bases.install()
safe_load.install()
ssd_head.install()
