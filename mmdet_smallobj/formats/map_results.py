"""Writes detections as layers of a map: boxes as polygons, and a point model's as points."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..core.detections import Detections
from ..core.place import Place, crs_code
from ..core.text import printable
from ..errors import UserError
from .format import Result

GEOPACKAGE, GEOJSON = "detections.gpkg", "detections.geojson"
MAP_FORMATS = {"geojson": GEOJSON, "gpkg": GEOPACKAGE}
_LAYER = "detections"
_DECIMALS = 8  # of a degree, which is a millimetre
_ROWS_AT_ONCE = 2**18  # adding to a layer is three times as slow as writing it


def check_placed(path: object, place: Place | None, file_format: str) -> None:
    """Refuse an image whose objects would be missing from the format's file."""
    if place is None:
        raise UserError(
            f"{path} is not georeferenced, so it has no place in --format {file_format}. It needs "
            "a transform of its own or a world file. Leave it out, or choose another format."
        )
    if MAP_FORMATS[file_format] == GEOJSON and not place.is_on_earth:
        raise UserError(
            f"{path} has no CRS that puts it on Earth, and GeoJSON is in Earth's degrees. Give it "
            "the right one, in the file or in a .prj beside it, or choose --format gpkg."
        )


def _vertices(found: Detections, as_points: bool) -> np.ndarray:
    """(N, 1, 2) points, or (N, 5, 2) closed rings, in pixels."""
    columns = [[0, 1]] if as_points else [[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]
    return found.boxes.astype(float)[:, columns]


def _anticlockwise(rings: np.ndarray) -> np.ndarray:
    first, second = rings[:, 1] - rings[:, 0], rings[:, 2] - rings[:, 0]
    is_clockwise = first[:, 0] * second[:, 1] < first[:, 1] * second[:, 0]
    return np.where(is_clockwise[:, None, None], rings[:, ::-1], rings)


def geojson_text(
    results: Iterable[Result], classes: Sequence[str], as_points: bool
) -> Iterator[str]:
    """As RFC 7946 has it, with one feature on each line."""
    yield f'{{"type": "FeatureCollection", "name": "{_LAYER}", "features": ['
    separator = "\n"
    for result in results:
        place, source = result.found.place, printable(str(result.image))
        for found in filter(len, result.found.parts()):
            assert place is not None
            geometries = _geometries(place.to_degrees(_vertices(found, as_points)))
            rows = zip(geometries, found.labels.tolist(), found.scores.tolist(), strict=True)
            for geometry, label, score in rows:
                properties = {"class": classes[label], "score": round(score, 6), "source": source}
                feature = {"type": "Feature", "properties": properties, "geometry": geometry}
                yield separator + json.dumps(feature)
                separator = ",\n"
    yield "\n]}\n"


def _geometries(vertices: np.ndarray) -> Iterator[dict[str, Any]]:
    if vertices.shape[1] == 1:
        for (point,) in vertices.round(_DECIMALS).tolist():
            yield {"type": "Point", "coordinates": point}
        return
    longitudes = vertices[..., 0]
    longitudes[(np.ptp(longitudes, axis=1) > 180)[:, None] & (longitudes < 0)] += 360
    for ring in _anticlockwise(vertices).round(_DECIMALS).tolist():
        if max(ring)[0] <= 180:
            yield {"type": "Polygon", "coordinates": [ring]}
        else:
            yield {"type": "MultiPolygon", "coordinates": _cut_at_antimeridian(ring)}


def _cut_at_antimeridian(ring: list[list[float]]) -> list[list[Any]]:
    """The polygons on either side, of a ring whose longitudes go on past 180."""
    import shapely

    parts = []
    for west, turn in ((0, 0), (180, 360)):
        part = shapely.clip_by_rect(shapely.Polygon(ring), west, -90, west + 180, 90)
        if part.area:
            corners = shapely.get_coordinates(shapely.orient_polygons(part)) - (turn, 0)
            parts.append([corners.round(_DECIMALS).tolist()])
    return parts


def write_geopackage(
    path: Path, results: Iterable[Result], classes: Sequence[str], as_points: bool
) -> None:
    """The georeferenced `results`, which are gone through once for each CRS: it gets a layer."""
    from pyogrio import raw

    systems = list(dict.fromkeys(filter(None, map(_system, results))))
    # pyogrio would take some names for archives or URLs, and refuses those that are not UTF-8.
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, GEOPACKAGE)
        for system, layer in zip(systems, _layer_names(systems), strict=True):
            own = (result for result in results if _system(result) == system)
            for number, (geometries, *fields) in enumerate(_rows(own, classes, as_points)):
                raw.write(
                    scratch,
                    geometries,
                    fields,
                    ["class", "score", "source"],
                    layer=layer,
                    geometry_type="Point" if as_points else "Polygon",
                    crs=system,
                    append=number > 0,
                    dataset_options={"VERSION": "1.2"},  # later ones make older GDALs warn
                )
        shutil.copyfile(scratch, path)


def _system(result: Result) -> str | None:
    place = result.found.place
    return (crs_code(place.crs) or place.crs) if place else None


def _layer_names(systems: list[str]) -> Iterator[str]:
    numbers = count(1)
    for system in systems:
        name = next(numbers) if "[" in system else system.replace(":", "_")
        yield f"{_LAYER}_{name}" if systems[1:] else _LAYER


def _rows(
    results: Iterable[Result], classes: Sequence[str], as_points: bool
) -> Iterator[list[np.ndarray]]:
    """Columns of geometries and fields. Each write opens the file, so small images share one."""
    import shapely

    names, rows = np.array(classes, object), 0
    waiting: list[tuple[np.ndarray, ...]] = []
    for result in results:
        place, source = result.found.place, printable(str(result.image))
        assert place is not None
        for found in result.found.parts():
            if rows >= _ROWS_AT_ONCE:
                yield list(map(np.concatenate, zip(*waiting, strict=True)))
                waiting, rows = [], 0
            vertices = place.to_map(_vertices(found, as_points))
            if as_points:
                shapes = shapely.points(vertices[:, 0])
            else:
                shapes = shapely.polygons(_anticlockwise(vertices))
            scores, sources = found.scores.astype(float).round(6), np.array([source], object)
            waiting.append(
                (shapely.to_wkb(shapes), names[found.labels], scores, sources.repeat(len(found)))
            )
            rows += len(found)
    yield list(map(np.concatenate, zip(*waiting, strict=True)))
