"""Import this, or name it in `custom_imports`, to use our modules in any config.

mmdet and mmyolo are sibling scopes and bare names resolve only upward, so everything is
registered in mmengine's root registries.
"""

from . import compat, models
from .data import crops, dataset, mosaic, packing, sampler, transforms
from .engine import best, loop, muon, optimizer, precision, runner, schedule
from .evaluation import metrics
from .models.aerial import losses

__all__ = [
    "best",
    "compat",
    "crops",
    "dataset",
    "loop",
    "losses",
    "metrics",
    "models",
    "mosaic",
    "muon",
    "optimizer",
    "packing",
    "precision",
    "runner",
    "sampler",
    "schedule",
    "transforms",
]
