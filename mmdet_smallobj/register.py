"""Import this, or name it in `custom_imports`, to use our modules in any config.

mmdet and mmyolo are sibling scopes and bare names resolve only upward, so everything is
registered in mmengine's root registries.
"""

from . import compat, models
from .datasets.registered import dataset, sampler, transforms
from .engine import hooks, loop, optimizer, runner, schedule
from .evaluation import metrics

__all__ = [
    "compat",
    "dataset",
    "hooks",
    "loop",
    "metrics",
    "models",
    "optimizer",
    "runner",
    "sampler",
    "schedule",
    "transforms",
]
