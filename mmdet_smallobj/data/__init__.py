"""Datasets, transforms and the sampler for mmengine.

A spawned loader worker imports this package first, when it unpickles its dataset.
"""

from .. import compat as compat
