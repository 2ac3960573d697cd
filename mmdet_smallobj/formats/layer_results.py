"""Reads detections from a layer of a map, and puts them on a split's rasters."""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from ..core.detections import Detections
from ..core.headers import IMAGE_SUFFIXES
from ..errors import UserError
from .csv_table import SCORE_HEADINGS, plain_heading
from .format import Found, Split
from .ground import MapShapes, place_of
from .layer_roles import class_column_of, classes_in
from .layers import Layer, read_layers
from .layout import NAMELESS, POINTS
from .reading import is_wanted
from .scored import checked_score, image_finder

_ANYWHERE, _ELSEWHERE = -1, -2  # in place of a record's index


def read_layer_results(path: Path, split: Split) -> Found:
    """A detection is for the raster that its `source` names, or else for any that it lies on."""
    parts = [[Detections.empty()] for _ in split.records]
    classes: dict[str, int] = {}
    layers = [layer for layer in read_layers(path) if len(layer.shapes)]
    for layer in layers:
        scores, homes, labels = _scores(layer, split), _homes(layer, split), _labels(layer, classes)
        shapes = MapShapes(layer.shapes, layer.crs, layer)
        for index, record in enumerate(split.records):
            if not (record.image and record.size_wh and (place := place_of(record.image))):
                raise UserError(
                    f"{record.image or record.name} is not a georeferenced image, so {path} "
                    "cannot be put on it. Score results in pixels instead."
                )
            rows, found = shapes.on(place, record.size_wh)
            own = Detections(shapely.bounds(found).reshape(-1, 4), scores[rows], labels[rows])
            parts[index].append(own[np.isin(homes[rows], (index, _ANYWHERE))])
    results = [Detections.joined(each).best_first() for each in parts]
    if layers and not any(map(len, results)):
        raise UserError(
            f"{path} has nothing on the split's rasters, such as {split.records[0].image}. If it "
            "is for another split, name that with --split."
        )
    for record, each in zip(split.records, results, strict=True):
        split.findings.note("rasters with no detection, taken as empty", record.name, not len(each))
    return Found(results, list(classes))


def _scores(layer: Layer, split: Split) -> np.ndarray:
    column = next((name for name in layer.columns if plain_heading(name) in SCORE_HEADINGS), None)
    if column is None:
        if split.layout.protocol != POINTS:
            raise UserError(f"{layer} has no score column, and AP ranks detections by one.")
        return np.ones(len(layer.shapes))
    try:
        return np.array([checked_score(value) for value in layer.columns[column]])
    except (ValueError, TypeError):
        raise UserError(f"{layer} has a feature whose {column} is not a number.") from None


def _labels(layer: Layer, classes: dict[str, int]) -> np.ndarray:
    """`classes` gains those that are new."""
    column, count = class_column_of(layer, None), len(layer.shapes)
    names = classes_in(layer, column, range(count)) if column else [NAMELESS] * count
    return np.array([classes.setdefault(name, len(classes)) for name in names])


def _homes(layer: Layer, split: Split) -> np.ndarray:
    sources = list(map(str, layer.columns.get("source", [None] * len(layer.shapes))))
    image_of, homes = image_finder(split.records), {}
    for source, count in Counter(sources).items():
        if not is_wanted(Path(source).name, IMAGE_SUFFIXES):
            homes[source] = _ANYWHERE
        elif (index := image_of(source)) is not None:
            homes[source] = index
        else:
            homes[source] = _ELSEWHERE
            split.findings.note("detections on images outside the split, left out", source, count)
    return np.array([homes[source] for source in sources])
