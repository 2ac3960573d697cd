"""A raster as one model sees it: a source of windows of bytes."""

from functools import cached_property

import numpy as np

from .bands import Bands
from .depth import Scaling
from .rasters import Raster, Window


class RasterImage:
    """All its windows share one scaling, so that an object looks the same in each."""

    def __init__(self, raster: Raster, bands: Bands) -> None:
        self.size_wh = raster.size_wh
        self._raster, self._bands = raster, bands
        self._numbers = bands.find(raster.band_names, raster.path)

    @cached_property
    def _scaling(self) -> Scaling:
        return self._bands.scaling_for(self._raster.sample(self._numbers), self._raster.path)

    @cached_property
    def nodata_colour(self) -> np.ndarray | None:
        """The bytes of missing pixels, if an object may have the same, as a white car has 255."""
        nodata, dtype = self._raster.nodata, self._raster.dtype
        if nodata is None:
            return None
        if dtype != np.uint8 and not min(self._scaling.lows) <= nodata <= max(self._scaling.highs):
            return None
        pixel = np.full((1, 1, len(self._numbers)), nodata, dtype)
        pixel = pixel if dtype == np.uint8 else self._scaling(pixel)
        return self._bands.arranged(pixel, self._raster.path)[0, 0]

    def is_blank(self, window: Window) -> bool:
        return self._raster.is_blank(self._numbers, window)

    def read(
        self, window: Window, overview: int | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """(H, W, channels) bytes, and (H, W) which are valid, or None if all are.

        Missing pixels are black, unless they have a `nodata_colour`.
        """
        # Three bands are read in the order that they will have in memory, which spares a slow copy.
        step = -1 if len(self._numbers) == 3 else 1
        pixels, valid = self._raster.read(self._numbers[::step], window, overview)
        pixels = pixels[..., ::step]
        if pixels.dtype != np.uint8:
            pixels = self._scaling(pixels)
        pixels = self._bands.arranged(pixels, self._raster.path)
        if valid is None or valid.all():
            return pixels, None
        if self.nodata_colour is None:
            pixels *= valid[..., None]
        return pixels, valid
