"""Where an image lies on the map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_EARTH_CENTRED = "EPSG:4978"  # in metres, with no projection's distortion


@dataclass(frozen=True)
class Place:
    """A coordinate reference system, and the affine step from pixels to its x and y.

    Attributes:
        crs: as WKT.
        transform: a to f of x = a·column + b·row + c and y = d·column + e·row + f. Columns and
            rows count from the image's corner.
    """

    crs: str
    transform: tuple[float, ...]

    def to_map(self, pixels_xy: np.ndarray) -> np.ndarray:
        """(..., 2) to the same shape."""
        matrix = np.reshape(self.transform, (2, 3))
        return pixels_xy @ matrix[:, :2].T + matrix[:, 2]

    def to_pixels(self, map_xy: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self.transform, (2, 3))
        return (map_xy - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T

    def ground_xy(self, size_wh: Any) -> np.ndarray | None:
        """The metres that a pixel in the image's middle covers, across and down.

        None for a site's own grid, which does not say where on Earth it is.
        """
        from rasterio import crs, warp

        system = crs.CRS.from_wkt(self.crs)
        if not (system.is_geographic or system.is_projected):
            return None
        xs, ys = self.to_map(np.array([(0, 0), (1, 0), (0, 1)]) + np.divide(size_wh, 2)).T
        points = np.transpose(warp.transform(system, _EARTH_CENTRED, xs, ys, np.zeros(3)))
        return np.linalg.norm(points[1:] - points[0], axis=1)
