"""Brings shapes on a map, and images that show the same ground, into one frame."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..core import headers
from ..core.place import Place, parsed_crs
from ..core.records import Record
from ..errors import UserError
from .reading import until_edited

_LON_LAT = "EPSG:4326"
_STEPS = 16  # along a long edge, which bends when it is reprojected
_known_place = until_edited(headers.place_of)


def place_of(path: Path) -> Place | None:
    """An image that had none is asked again, as it may have gained a world file."""
    return _known_place(path) or headers.place_of(path)


@cache
def _system(crs: str) -> Any:
    from rasterio import Env
    from rasterio.crs import CRS

    with Env():  # which keeps PROJ's complaints off the terminal
        return parsed_crs(crs) if "[" in crs else CRS.from_authority(*crs.split(":"))


@cache
def _is_on_earth(crs: str) -> bool:
    return _system(crs).is_geographic or _system(crs).is_projected


@cache
def _differ(source: str, target: str) -> bool:
    return _is_on_earth(source) and _is_on_earth(target) and _system(source) != _system(target)


def reprojected(xy: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """Coordinates with no system are taken to be in the other. NaN where there is no way."""
    from rasterio import Env, _err, warp

    if not (len(xy) and source and target and _differ(source, target)):
        return xy
    try:
        with Env():
            return np.transpose(warp.transform(_system(source), _system(target), *xy.T))
    except _err.CPLE_BaseError:
        return np.full_like(xy, np.nan)


class MapShapes:
    """Geometries in one coordinate system, to be looked up by the image that they lie on."""

    def __init__(self, shapes: np.ndarray, crs: str | None, source: object) -> None:
        try:
            self._crs = crs if crs and _system(crs) is not None else None
        except (ValueError, TypeError):
            raise UserError(f"{source} has an unknown coordinate system: {crs!s:.80}.") from None
        self._tree = shapely.STRtree(shapes)

    def on(
        self, place: Place, size_wh: Sequence[int], margin: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of those that come within `margin` pixels of it, and their shapes in pixels."""
        frame = shapely.box(-margin, -margin, *np.add(size_wh, margin))
        outline = shapely.get_coordinates(densified(frame))
        outline = reprojected(place.to_map(outline), place.crs, self._crs)
        rows = np.zeros(0, int)
        if np.isfinite(outline).all():
            rows = np.sort(self._tree.query(shapely.Polygon(outline), "intersects"))

        def to_pixels(xy: np.ndarray) -> np.ndarray:
            return place.to_pixels(reprojected(xy, self._crs, place.crs)).round(3)

        return rows, shapely.transform(self._tree.geometries[rows], to_pixels)


def densified(shapes: Any) -> Any:
    return shapely.segmentize(shapes, shapely.length(shapes) / (4 * _STEPS))


class Footprints:
    """The ground that each record shows. One that is not georeferenced meets no other."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self._corners = [_corners(record) for record in records]
        polygons = [
            corners if corners is None else shapely.Polygon(corners) for corners in self._corners
        ]
        self.shapes = np.array(polygons, object)

    def meeting(self, others: "Footprints") -> list[tuple[int, int, float]]:
        """Each of these and of `others` that overlap, with the shared part of the smaller one."""
        ours, theirs = shapely.STRtree(others.shapes).query(self.shapes, "intersects")
        a, b = self.shapes[ours], others.shapes[theirs]
        shares = shapely.area(shapely.intersection(a, b)) / shapely.area([a, b]).min(0)
        pairs = zip(ours.tolist(), theirs.tolist(), shares.tolist(), strict=True)
        return [pair for pair in pairs if pair[2] > 0.002]  # neighbours only touch

    def in_pixels_of(self, index: int, shapes: np.ndarray) -> np.ndarray:
        """Over one block, the step between the map and its pixels is as good as affine."""
        origin, across, _, down = np.asarray(self._corners[index])
        to_shares = np.linalg.inv([across - origin, down - origin])
        size_wh = np.array(self._records[index].size_wh)
        return shapely.transform(shapes, lambda xy: (xy - origin) @ to_shares * size_wh)


def _corners(record: Record) -> np.ndarray | None:
    """In longitude and latitude, or on a site's own grid."""
    if record.image is None or record.size_wh is None or not (place := place_of(record.image)):
        return None
    x1, y1, x2, y2 = record.window or (0, 0, *record.size_wh)
    on_map = place.to_map(np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], float))
    corners = reprojected(on_map, place.crs, _LON_LAT)
    return corners if np.isfinite(corners).all() else None
