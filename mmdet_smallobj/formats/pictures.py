"""A record's pixels for people to look at, whatever its bands."""

from pathlib import Path

import numpy as np

from ..core import rasters
from ..core.bands import COLOUR, Bands
from ..core.images import is_raster, read_record
from ..core.records import Record


def picture_of(record: Record) -> np.ndarray:
    """BGR. Of many bands that do not say which are colours, the first three."""
    image = Path(str(record.image))
    if is_raster(image):
        with rasters.open_raster(image) as raster:
            names = raster.band_names
        if len(names) > 3 and not set(COLOUR) <= set(names):
            return read_record(record, Bands(numbers=(1, 2, 3)))
    return read_record(record)
