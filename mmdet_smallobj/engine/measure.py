"""What a training set's pixels and objects are like, as far as a recipe depends on it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..core.bands import COLOUR, GREY, Bands, checked_numbers, is_grey
from ..core.boxes import area, longest_side
from ..core.depth import Scaling, extent, sample_of
from ..core.images import decode, ground_xy, is_raster
from ..core.rasters import open_raster
from ..core.records import Record
from ..core.sampling import evenly
from ..core.tiling import Tiling

_IMAGES, _PHOTOS = 48, 8  # that are looked at. The first is for rasters and deep pictures.
_PIXELS = 2**15  # from each of them
_LEAST_CONTRAST = 1 / 8  # of all images' range, that a usual one must span for them to share it
_RECORDS = 2000  # whose objects are measured


class _Look(NamedTuple):
    """One file's band names, and (N, bands) of its pixels."""

    path: Path
    names: tuple[str, ...]
    values: np.ndarray


def _look_at(path: Path) -> _Look:
    if is_raster(path):
        with open_raster(path) as raster:
            names = tuple(raster.band_names)
            values = raster.sample(list(range(1, len(names) + 1)))
    else:
        values = sample_of(np.atleast_3d(decode(path))[..., 2::-1])
        names = GREY if values.shape[1] == 1 else COLOUR
    return _Look(path, names, evenly(values, _PIXELS).copy())


def bands_of(records: Sequence[Record], numbers: Sequence[int] | None, most: int | None) -> Bands:
    """Those of `numbers`, or all that the images share if there are no more than `most`."""
    paths = list(dict.fromkeys(record.image for record in records if record.image))
    with ThreadPoolExecutor(4) as pool:
        looks = list(pool.map(_look_at, evenly(paths, _PHOTOS)))
        if any(look.names != COLOUR or look.values.dtype != np.uint8 for look in looks):
            looks = list(pool.map(_look_at, evenly(paths, _IMAGES)))
    bands = _chosen(looks, numbers) if numbers is not None else _shared(looks, most)
    taken = [look.values[:, np.subtract(bands.find(look.names, look.path), 1)] for look in looks]
    return replace(bands, scaling=_scaling(taken, each_band=bands.names != COLOUR))


def _chosen(looks: list[_Look], numbers: Sequence[int]) -> Bands:
    numbers, (path, names, _) = checked_numbers(numbers), looks[0]
    Bands(numbers=numbers).find(names, path)  # which refuses a band that is not there
    chosen = tuple(names[number - 1] for number in numbers)
    return Bands(chosen) if chosen in (COLOUR, GREY) else Bands(chosen, numbers, len(names))


def _shared(looks: list[_Look], most: int | None) -> Bands:
    names, counts = looks[0].names, {len(look.names) for look in looks}
    if counts <= {1, 3}:
        is_bytes = [look.values.dtype == np.uint8 for look in looks]
        greys = (
            look.names == GREY or (plain and is_grey(look.values))
            for look, plain in zip(looks, is_bytes, strict=True)
        )
        return Bands(GREY if all(greys) else COLOUR)
    if len(counts) > 1 or len(names) > (most or len(names)):
        return Bands()
    # Pretrained weights expect the colours first.
    ordered = sorted(names, key=lambda name: COLOUR.index(name) if name in COLOUR else len(COLOUR))
    return Bands(tuple(ordered), tuple(names.index(name) + 1 for name in ordered), len(names))


def _scaling(samples: list[np.ndarray], each_band: bool) -> Scaling | None:
    """None for bytes, and where images lie so far apart that each is better stretched alone."""
    if len({(each.dtype, each.shape[1]) for each in samples}) > 1 or samples[0].dtype == np.uint8:
        return None
    pooled = np.concatenate(samples)
    usual_span = np.median([np.ptp(extent(each)) for each in samples])
    if usual_span < _LEAST_CONTRAST * np.ptp(extent(pooled)):
        return None
    return Scaling.suiting(pooled, each_band)


def resolution_of(records: Sequence[Record]) -> float | None:
    """The median of the metres that a pixel covers, if most images are georeferenced."""
    paths = [record.image for record in evenly(records, _IMAGES) if record.image]
    grounds = {path: ground_xy(path) for path in set(paths)}
    known = [np.sqrt(xy.prod()) for path in paths if (xy := grounds[path]) is not None]
    return float(f"{np.median(known):.4g}") if 2 * len(known) > len(paths) else None


@dataclass(frozen=True)
class Sizes:
    """In pixels at the training images' usual resolution.

    Attributes:
        sides, longest: of each box, as the root of its area and as its longer side.
        spacings: from each point to the nearest other in its image.
        pixels: the mean area of an image.
    """

    sides: np.ndarray
    longest: np.ndarray
    spacings: np.ndarray
    pixels: float


def sizes_of(records: Sequence[Record], resolution: float | None) -> Sizes:
    resampling_xy, parts, pixels = Tiling(resolution=resolution).resampling_xy, [], []
    for record in evenly(records, _RECORDS if resolution is None else 4 * _IMAGES):
        assert record.image and record.size_wh
        scale_xy = resampling_xy(ground_xy(record.image) if resolution else None)
        boxes = record.boxes[~record.ignored] * np.tile(scale_xy, 2)
        points, solid = boxes[longest_side(boxes) == 0, :2], boxes[area(boxes) > 0]
        nearest = KDTree(points).query(points, [2])[0].ravel() if len(points) > 1 else []
        parts.append((np.sqrt(area(solid)), longest_side(solid), nearest))
        pixels.append(np.prod(record.size_wh * scale_xy))
    sides, longest, spacings = map(np.concatenate, zip(*parts, strict=True))
    return Sizes(sides, longest, spacings[spacings > 0], float(np.mean(pixels)))
