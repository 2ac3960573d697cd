"""The rules by which a recipe follows its data. docs/recipe.md gives them in words."""

import math

import numpy as np

from ..core.framing import STRIDE
from .measure import Sizes

_USUAL_SIDE, _SMALL_SIDE = 40, 20  # what the median object and the tenth percentile become
_LEAST_ZOOM, _MOST_ZOOM = 0.125, 1.4  # the second doubles the arithmetic of a frame
_POINT_SPACING, _MOST_POINT_ZOOM = 24, 2.0
_POINT_SIZES = (16, 48)
FEW_CROPS = 1000  # cover a dataset so small that turning it teaches more than its shadows do
_PASSES = 100  # over the pixels, in a run whose length nobody has set
_LEAST_CROPS, _MOST_CROPS_ON_CPU, _MOST_CROPS_ON_GPU = 24_000, 150_000, 6_000_000
_LEAST_CROPS_AN_EPOCH, _LEAST_EPOCHS = 1200, 5
_MINED, _MINING_CROPS, _MINING_SECONDS = 0.2, 20_000, 20 * 60


def _spacing(sizes: Sizes) -> float:
    return float(np.median(sizes.spacings)) if len(sizes.spacings) else _POINT_SPACING


def zoom_for(sizes: Sizes, points: bool) -> float:
    """Points that lie far apart may still be tiny objects, so their images are never shrunk."""
    if points:
        return round(float(np.clip(_POINT_SPACING / _spacing(sizes), 1, _MOST_POINT_ZOOM)), 1)
    if not len(sizes.sides):
        return 1.0
    small, usual = np.percentile(sizes.sides, [10, 50])
    zoom = np.clip(max(_USUAL_SIDE / usual, _SMALL_SIDE / small), _LEAST_ZOOM, _MOST_ZOOM)
    return 1.0 if abs(zoom - 1) < 0.1 else float(f"{zoom:.2g}")


def point_size_for(sizes: Sizes, zoom: float) -> int:
    return round(float(np.clip(_spacing(sizes) * zoom, *_POINT_SIZES)))


def crop_for(sizes: Sizes, zoom: float, least: int) -> int:
    """Nine objects in ten should fit the largest of four windows. It grows by half at most."""
    large = np.percentile(sizes.longest, 90) * zoom if len(sizes.longest) else 0
    return STRIDE * math.ceil(np.clip(1.5 * large, least, 1.5 * least) / STRIDE)


def repeats_for(sizes: Sizes, zoom: float, crop: int) -> int:
    """The crops that show each of an image's pixels about once."""
    return max(round(sizes.pixels * zoom**2 / crop**2), 1)


def length_for(images: int, repeats: int, on_gpu: bool) -> tuple[int, int]:
    """The crops from each image in an epoch, and the epochs, of a run that suits the machine."""
    most = _MOST_CROPS_ON_GPU if on_gpu else _MOST_CROPS_ON_CPU
    crops = min(max(_PASSES * images * repeats, _LEAST_CROPS), most)
    an_epoch = min(max(images * repeats, _LEAST_CROPS_AN_EPOCH), crops / _LEAST_EPOCHS)
    repeats = max(round(an_epoch / images), 1)
    return repeats, max(round(crops / (images * repeats)), 1)


def mined_for(crops: int, time_limit: float | None) -> float:
    """The share of windows on false detections. A short run does not win back the search's time."""
    is_long = time_limit >= _MINING_SECONDS if time_limit else crops >= _MINING_CROPS
    return _MINED if is_long else 0
