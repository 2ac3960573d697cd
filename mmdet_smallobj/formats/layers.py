"""Reads the layers of a GeoJSON, GeoPackage or Shapefile, and nothing that such a file points to.

GDAL chooses its driver by a file's content, and some drivers, like GeoJSON's linked systems, open
URLs. So GeoJSON is parsed here, and GDAL sees the others only once their content is known.
"""

import re
import shutil
import sqlite3
import warnings
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely

from ..errors import UserError
from .reading import composed, entries, load_json, opening, until_edited

SUFFIXES = frozenset({".geojson", ".json", ".gpkg", ".shp"})
_LON_LAT = "EPSG:4326"
_GEOJSON = re.compile(rb'"type"\s*:\s*"Feature(Collection)?"')
_MAGIC = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
_VIRTUAL = re.compile(r"(?is)\bvirtual\b.*\busing\b")
_SPATIAL_INDEX = re.compile(r'(?i)CREATE VIRTUAL TABLE ("([^"]|"")*"|\w+) USING rtree ?\([\w, ]*\)')
# QGIS keeps the latest edits of an open GeoPackage in its -wal file.
_COMPANIONS = {".gpkg": (".gpkg-wal",), ".shp": (".shx", ".dbf", ".prj", ".cpg")}


@dataclass(frozen=True, eq=False)
class Layer:
    """Features on a map.

    Attributes:
        crs: as WKT or as "EPSG:4326". None if the file does not say.
        shapes: (N,) shapely geometries, with None for a feature that has none.
        columns: each one's N values, with None where there is none.
    """

    path: Path
    name: str
    crs: str | None
    shapes: np.ndarray
    columns: dict[str, list[Any]]

    def __str__(self) -> str:
        is_the_file = self.name == composed(self.path.stem)
        return str(self.path) if is_the_file else f"{self.path} (layer {self.name})"


def is_layer_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return bool(_GEOJSON.search(opening(path, 2**12))) if suffix == ".json" else suffix in SUFFIXES


def read_layers(path: Path) -> list[Layer]:
    return _read_with_gdal(path) if path.suffix.lower() in _MAGIC else [_read_geojson(path)]


@until_edited
def _read_geojson(path: Path) -> Layer:
    content = load_json(path)
    content = content if isinstance(content, dict) else {}
    features = [content] if content.get("type") == "Feature" else content.get("features")
    shapes, rows = [], []
    with entries(path, features, "features") as items:
        for item in items:
            shapes.append(_shape(item["geometry"]))
            rows.append(dict(item.get("properties") or {}))
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    crs = _stated_crs(content.get("crs"), path)
    if crs is None and (abs(shapely.get_coordinates(shapes)) <= (360, 90)).all():
        crs = _LON_LAT
    return Layer(path, composed(path.stem), crs, np.array(shapes, object), columns)


def _shape(geometry: Any) -> Any:
    try:
        shape = geometry and shapely.geometry.shape(geometry)
    except (shapely.errors.ShapelyError, IndexError) as error:
        raise ValueError(f"its geometry is broken ({error})") from None
    if shape and not np.isfinite(shape.bounds).all():
        raise ValueError("its coordinates are not finite numbers")
    return shape or None


def _stated_crs(member: Any, path: Path) -> str | None:
    """From the `crs` that GeoJSON had until 2016, and that QGIS still writes."""
    if not member:
        return None
    if re.search(r"CRS:?84", str(member)):
        return _LON_LAT
    if code := re.search(r"(?i)(EPSG|ESRI)[:/]+(?:[\d.]+[:/])?(\d+)", str(member)):
        return f"{code[1].upper()}:{code[2]}"
    raise UserError(f"{path} names its coordinate system with no EPSG code. Save it with one.")


def _read_with_gdal(path: Path) -> list[Layer]:
    """From a copy with a plain name, as pyogrio takes a ! or ? in a path for part of a URL."""
    import pyogrio

    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if file.read(len(_MAGIC[suffix])) != _MAGIC[suffix]:
            raise UserError(f"{path} is not what its suffix says. Save the layer again.")
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        copy = Path(folder, "layer" + suffix)
        shutil.copyfile(path, copy)
        copied = _copy_companions(path, copy, _COMPANIONS[suffix])
        if suffix == ".shp" and (lacking := sorted({".shx", ".dbf"} - copied)):
            raise UserError(f"{path} needs {path.with_suffix(lacking[0]).name} beside it.")
        try:
            if suffix == ".shp":
                return [_layer(path, composed(path.stem), copy, None)]
            return [_layer(path, composed(name), copy, name) for name in _tables(copy, path)]
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, sqlite3.Error):
            raise UserError(f"{path} is damaged or cut short. Save the layer again.") from None
        except UnicodeDecodeError:
            raise UserError(f"{path} has text that is not UTF-8. Save it again as UTF-8.") from None


def _copy_companions(path: Path, copy: Path, suffixes: Collection[str]) -> set[str]:
    copied = set()
    for suffix in suffixes:
        spellings = path.with_suffix(suffix), path.with_suffix(suffix.upper())
        if companion := next(filter(Path.is_file, spellings), None):
            shutil.copyfile(companion, copy.with_suffix(suffix))
            copied.add(suffix)
    return copied


def _tables(copy: Path, path: Path) -> list[str]:
    """A GeoPackage's layers of features. A virtual table may stand for any file or URL."""
    with closing(sqlite3.connect(copy)) as database:
        schema = [str(sql) for (sql,) in database.execute("SELECT sql FROM sqlite_master")]
        if not all(map(_SPATIAL_INDEX.fullmatch, filter(_VIRTUAL.search, schema))):
            raise UserError(f"{path} has a virtual table. Export its layers to a new GeoPackage.")
        features = "SELECT table_name FROM gpkg_contents WHERE data_type = 'features'"
        return [name for (name,) in database.execute(features)]


def _layer(path: Path, name: str, copy: Path, table: str | None) -> Layer:
    from pyogrio import raw

    about, _, shapes, values = raw.read(copy, table, force_2d=True, datetime_as_string=True)
    columns = {
        heading: [None if value != value else value for value in column.tolist()]  # NaN is null
        for heading, column in zip(about["fields"].tolist(), values, strict=True)
    }
    crs = about["crs"] if about["crs"] and "Undefined" not in about["crs"][:40] else None
    return Layer(path, name, crs, shapely.from_wkb(shapes, on_invalid="fix"), columns)
