"""The objects in a dataset's layers, with their classes, to be looked up by raster."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..core.headers import image_size_wh
from ..core.records import Record
from ..errors import UserError
from .blocks import MARGIN
from .ground import MapShapes, place_of, reprojected
from .layer_roles import Roles, class_column_of, classes_in
from .layers import Layer
from .layout import NAMELESS, Findings, classes_of, find_class
from .pairing import NO_IMAGE
from .reading import composed
from .shapes import ENCLOSED

_POINT, _LINE, _POLYGON = range(3)  # shapely's dimensions
_OBJECTS_A_PLOT = 5


class Objects(NamedTuple):
    """A layer's points or polygons, with each one's class."""

    layer: Layer
    shapes: np.ndarray
    names: list[str]
    has_column: bool


class _Sheet(NamedTuple):
    shapes: MapShapes
    labels: np.ndarray


class Labels:
    """The objects of all layers. Those that share their rasters and system are searched at once."""

    def __init__(
        self, sources: Sequence[Layer], roles: Roles, class_column: str | None, findings: Findings
    ) -> None:
        self._layers = layers = [_objects(each, roles, class_column, findings) for each in sources]
        self.classes = classes_of(Counter(name for each in layers for name in each.names))
        self.nameless = len(self.classes) == 1 and not any(each.has_column for each in layers)
        self.are_points = _are_points(layers)
        self._with_own: set[Path | None] = set()
        alike = defaultdict(list)
        for each in layers:
            rasters = roles.rasters_for(each.layer)
            findings.note(NO_IMAGE, each.layer, not rasters)
            self._with_own.update(rasters if roles.is_for_one_raster(each.layer) else ())
            alike[tuple(rasters), each.layer.crs].append(each)
        self._sheets: dict[Path, list[_Sheet]] = defaultdict(list)
        for (targets, crs), group in alike.items():
            names = [name for each in group for name in each.names]
            table = {name: find_class(name, self.classes) for name in set(names)}
            shapes = MapShapes(np.concatenate([each.shapes for each in group]), crs, group[0].layer)
            sheet = _Sheet(shapes, np.array([table[name] for name in names], int))
            for raster in targets:
                self._sheets[raster].append(sheet)
        _check_for_plots(layers)

    def has_own(self, whole: Record) -> bool:
        """Whether a layer is named after its raster."""
        return whole.image in self._with_own

    def on(self, raster: Path, findings: Findings) -> Record:
        """The whole raster, with the objects on it and just around it."""
        size_wh, place = image_size_wh(raster), place_of(raster)
        assert place is not None
        shapes, labels = np.zeros(0, object), np.zeros(0, int)
        for sheet in self._sheets[raster]:
            rows, found = sheet.shapes.on(place, size_wh, MARGIN)
            shapes, labels = np.append(shapes, found), np.append(labels, sheet.labels[rows])
        slanted = shapely.area(shapes) < 0.98 * shapely.area(shapely.envelope(shapes))
        findings.note(ENCLOSED, raster, slanted.sum())
        boxes, name = shapely.bounds(shapes).reshape(-1, 4), composed(raster.stem)
        return Record(name, raster, size_wh, boxes, labels, np.zeros(len(labels), bool))

    def nowhere(self, raster: Path | None) -> UserError:
        first = next(each for each in self._layers if len(each.shapes))
        x, y = shapely.get_coordinates(first.shapes[0])[0]
        return UserError(
            f"No label lies on {raster}. The first of {first.layer} is at x {x:.8g}, y {y:.8g} in "
            f"{first.layer.crs or 'no stated system':.60}. Check its coordinate system in a GIS."
        )


def _are_points(layers: Sequence[Objects]) -> bool:
    examples = {
        dimension: each.layer
        for each in layers
        for dimension in set(shapely.get_dimensions(each.shapes).tolist())
    }
    if len(examples) > 1:
        raise UserError(
            f"{examples[_POINT]} has points and {examples[_POLYGON]} has polygons, and a model "
            "learns one kind. If the polygons mark the ground that is labelled, name their layer "
            "with --aoi. Otherwise give only the labels' file as the dataset."
        )
    return _POINT in examples


def _objects(layer: Layer, roles: Roles, class_column: str | None, findings: Findings) -> Objects:
    """Each point of a MultiPoint is an object. The parts of a MultiPolygon are one."""
    kinds = np.where(shapely.is_empty(layer.shapes), -1, shapely.get_dimensions(layer.shapes))
    findings.note("features with no geometry, left out", layer, (kinds < 0).sum())
    findings.note("lines, left out", layer, (kinds == _LINE).sum())
    clicks = np.flatnonzero(kinds == _POINT)
    points, owners = shapely.get_parts(layer.shapes[clicks], return_index=True)
    polygons = np.flatnonzero(kinds == _POLYGON)
    shapes, rows = np.append(points, layer.shapes[polygons]), np.append(clicks[owners], polygons)
    if len(rows) and (column := class_column_of(layer, class_column)):
        return Objects(layer, shapes, classes_in(layer, column, rows.tolist()), True)
    name = roles.class_in_name(layer)
    if len(rows) and (name != NAMELESS or layer.columns):
        findings.note(f"layers with no class column (see --class-column), taken as {name!r}", layer)
    return Objects(layer, shapes, [name] * len(rows), False)


def _check_for_plots(layers: Sequence[Objects]) -> None:
    """A few polygons around many of another layer's objects are plots, and not objects."""
    if len(layers) < 2:
        return
    most = max(layers, key=lambda each: len(each.shapes))
    tree = shapely.STRtree(shapely.centroid(most.shapes))
    for each in layers:
        if 0 < _OBJECTS_A_PLOT * len(each.shapes) <= len(most.shapes):
            moved = partial(reprojected, source=each.layer.crs, target=most.layer.crs)
            enclosed = np.unique(tree.query(shapely.transform(each.shapes, moved), "contains")[1])
            if len(enclosed) > max(_OBJECTS_A_PLOT * len(each.shapes), len(most.shapes) / 5):
                raise UserError(
                    f"The polygons of {each.layer} lie around the objects of {most.layer}. If they "
                    f"mark the ground that is labelled, add --aoi {each.layer.name}. Otherwise "
                    "give only the labels' file as the dataset."
                )
