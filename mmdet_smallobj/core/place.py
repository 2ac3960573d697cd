"""Where an image lies on the map."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

_DEGREES = "EPSG:4326"
_EARTH_CENTRED = "EPSG:4978"  # in metres, with no projection's distortion
MAP_COLUMNS = ("map_x", "map_y", "longitude", "latitude")
LOCAL_GRID = 'LOCAL_CS["Unknown",UNIT["metre",1]]'  # for a file that names no CRS
# For each EXIF orientation: where the upright image's x and y axes run in the stored one.
_STORED_AXES = {
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}


@lru_cache
def parsed_crs(wkt: str) -> Any:
    """As rasterio's `CRS`."""
    from rasterio.crs import CRS

    return CRS.from_wkt(wkt)


@lru_cache
def crs_code(wkt: str) -> str | None:
    """Such as EPSG:32633, however the CRS is spelt."""
    code = parsed_crs(wkt).to_authority(confidence_threshold=90)
    return ":".join(code) if code else None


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

    def upright(self, orientation: int, stored_wh: tuple[int, int]) -> Self:
        """Of an image once it has been turned. Its georeference is of the stored pixels."""
        if orientation not in _STORED_AXES:
            return self
        axes = np.transpose(_STORED_AXES[orientation])
        corner = self.to_map((axes.sum(1) < 0) * np.array(stored_wh))
        steps = np.reshape(self.transform, (2, 3))[:, :2] @ axes
        return replace(self, transform=tuple(np.column_stack([steps, corner]).ravel().tolist()))

    @cached_property
    def is_on_earth(self) -> bool:
        """Not so for a site's own grid, another planet's, or coordinates that their CRS lacks."""
        from rasterio._err import CPLE_BaseError

        if not (parsed_crs(self.crs).is_geographic or parsed_crs(self.crs).is_projected):
            return False
        try:
            return bool(abs(self.to_degrees(np.array([[0.5, 0.5]]))[0, 1]) <= 90)
        except CPLE_BaseError:
            return False

    def to_degrees(self, pixels_xy: np.ndarray) -> np.ndarray:
        """(..., 2) to longitudes from -180 to 180 and latitudes, in WGS 84."""
        from rasterio import warp

        xs, ys = self.to_map(pixels_xy).reshape(-1, 2).T
        longitudes, latitudes = np.array(warp.transform(parsed_crs(self.crs), _DEGREES, xs, ys))
        return np.column_stack([(longitudes + 180) % 360 - 180, latitudes]).reshape(pixels_xy.shape)

    def columns(self, pixels_xy: np.ndarray) -> dict[str, np.ndarray]:
        """(N, 2) points as a table's columns, named by `MAP_COLUMNS`. Degrees may be NaN."""
        degrees = self.to_degrees(pixels_xy) if self.is_on_earth else pixels_xy * np.nan
        return dict(zip(MAP_COLUMNS, [*self.to_map(pixels_xy).T, *degrees.T], strict=True))

    def ground_xy(self, size_wh: Any) -> np.ndarray | None:
        """The metres that the middle pixel covers across and down, if it `is_on_earth`."""
        from rasterio import warp

        if not self.is_on_earth:
            return None
        system = parsed_crs(self.crs)
        xs, ys = self.to_map(np.array([(0, 0), (1, 0), (0, 1)]) + np.divide(size_wh, 2)).T
        points = np.transpose(warp.transform(system, _EARTH_CENTRED, xs, ys, np.zeros(3)))
        return np.linalg.norm(points[1:] - points[0], axis=1)
