"""A raster as one model sees it: a source of windows of bytes."""

from functools import cached_property

import numpy as np

from .bands import Bands
from .depth import Scaling
from .rasters import Raster, Window


class RasterImage:
    """All its windows share one scaling, so that an object looks the same in each."""

    def __init__(self, raster: Raster, bands: Bands) -> None:
        self.size_wh, self.place = raster.size_wh, raster.place
        self._raster, self._bands = raster, bands
        self._numbers = bands.find(raster.band_names, raster.path)

    @cached_property
    def _scaling(self) -> Scaling:
        return self._bands.scaling_for(self._raster.sample(self._numbers), self._raster.path)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """(H, W, channels) bytes, and (H, W) which are valid, or None if all are."""
        pixels, valid = self._raster.read(self._numbers, window)
        if pixels.dtype != np.uint8:
            pixels = self._scaling(pixels)
            if valid is not None:
                pixels[~valid] = 0
        return self._bands.arranged(pixels, self._raster.path), valid
