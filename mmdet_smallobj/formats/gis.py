"""Georeferenced rasters, with layers of points, boxes or polygons on them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..core.boxes import centres
from ..core.headers import IMAGE_SUFFIXES
from ..core.records import Record
from ..errors import UserError
from .areas import Areas, layers_beside
from .blocks import centred_inside, cut, data_at, is_large
from .coverage import check_coverage
from .format import Format, LabelFiles
from .ground import Footprints, place_of
from .layer_labels import Labels
from .layer_roles import Roles, is_area_name
from .layers import SUFFIXES, is_layer_file, read_layers
from .layout import POINTS, Findings, Layout
from .reading import Tree, is_ours, is_wanted
from .split_lists import image_splits
from .splits import role

_HEIGHTS = re.compile(r"(?i)(?<![a-z])n?(dsm|dtm|dem|chm)(?![a-z])")
_MANY_TILES = 10
_MOSTLY = 2 / 3


def _layer_files(root: Path, tree: Tree, each: int | None = None) -> list[Path]:
    if root.is_file() and not is_wanted(root.name, IMAGE_SUFFIXES):
        return [root] * is_layer_file(root)
    return [p for p in tree.files(SUFFIXES, each) if is_layer_file(p) and not is_ours(p)]


def evidence(root: Path, tree: Tree) -> list[Path]:
    return [path for path in _layer_files(root, tree, each=20) if not is_area_name(path.stem)]


def open_layout(
    root: Path,
    tree: Tree,
    findings: Findings,
    class_column: str | None = None,
    aoi: str | None = None,
) -> Layout:
    """`root` may also be one file of labels, or one raster."""
    splits, listed = image_splits(tree, findings)
    if not splits:
        raise UserError(f"{tree.root} has layers but no rasters. Give the folder that holds both.")
    files = _layer_files(root, tree)
    layers = []
    for path in files:
        with findings.guard():
            layers += read_layers(path)
    every_layer = [*layers, *layers_beside(files, tree, aoi)]
    roles = Roles(every_layer, splits, tree.root)
    areas = Areas(every_layer, roles, aoi)
    layers = [layer for layer in layers if not (layer in areas.layers or roles.is_area(layer))]
    labels = Labels(layers, roles, class_column, findings)
    if not labels.classes:
        empty = f"The layers of {root} have no points or polygons to take as labels."
        raise UserError(findings.faults[0] if findings.faults else empty)
    if root.is_file() and root not in files:
        splits, listed = {"default": [root]}, False
    reader = _Reader(labels, areas, findings)
    return Layout(
        labels.classes,
        {name: partial(reader.read, name, images, listed) for name, images in splits.items()},
        POINTS if labels.are_points else "coco",
        nameless=labels.nameless,
        on_ground=True,
    )


@dataclass(frozen=True)
class _Reader:
    labels: Labels
    areas: Areas
    findings: Findings

    def read(self, split: str, images: Sequence[Path], listed: bool) -> list[Record]:
        wholes = [self.labels.on(raster, self.findings) for raster in self._rasters(images)]
        if not any(len(record.labels) for record in wholes):
            if role(split) != "test":
                raise self.labels.nowhere(wholes[0].image)
            return [block for whole in wholes for block in cut(replace(whole, labelled=False))]
        wholes = self._less_labels_on_nodata(wholes)
        unlabelled = self._unlabelled([r for r in wholes if not self.areas.speak_of(r)], listed)
        wholes = [record for record in wholes if record not in unlabelled]
        return [block for whole in wholes for block in self.areas.blocks_of(whole, self.findings)]

    def _rasters(self, images: Sequence[Path]) -> list[Path]:
        rasters = []
        for image in images:
            with self.findings.guard():
                if place_of(image):
                    rasters.append(image)
                else:
                    self.findings.note("images that are not georeferenced, left out", image)
        if not rasters:
            raise UserError(
                f"{images[0]} is not georeferenced, so no layer can be put on it. Use the GeoTIFF "
                "that was labelled, or give the labels in pixels, as CSV."
            )
        imagery = [raster for raster in rasters if not _HEIGHTS.search(raster.stem)] or rasters
        for raster in sorted(set(rasters) - set(imagery)):
            self.findings.note("height models beside the imagery, left out", raster)
        return imagery

    def _less_labels_on_nodata(self, wholes: list[Record]) -> list[Record]:
        """Where rasters overlap, a label that is meant for one may lie on another's border."""
        footprints, cleared = Footprints(wholes), list(wholes)
        for row in sorted(
            {row for row, other, _ in footprints.meeting(footprints) if row != other}
        ):
            record = wholes[row]
            if record.image and not self.labels.has_own(record):
                blank = centred_inside(record)
                blank[blank] = ~data_at(record.image, centres(record.boxes[blank]))
                self.findings.note("labels on nodata, left out", record.image, blank.sum())
                cleared[row] = record.only(~blank)
        return cleared

    def _unlabelled(self, wholes: list[Record], listed: bool) -> set[Record]:
        """Of the rasters with no area of interest. A tile among labelled ones is merely empty."""
        busy = {record for record in wholes if centred_inside(record).any()}
        for record in wholes:
            if is_large(record) and record in busy:
                check_coverage([record])
        tiles = [record for record in wholes if not is_large(record)]
        busy_tiles = [record for record in tiles if record in busy]
        one_file_each = all(map(self.labels.has_own, busy_tiles))
        if not listed and not (one_file_each and len(busy_tiles) >= _MANY_TILES):
            check_coverage(busy_tiles)
        tiles_are_labelled = listed or len(busy_tiles) >= _MOSTLY * len(tiles)
        unlabelled = set()
        for record in (r for r in wholes if r not in busy and not self.labels.has_own(r)):
            if tiles_are_labelled and not is_large(record):
                self.findings.note("rasters with no label on them, taken as empty", record.image)
            else:
                self.findings.note("rasters with no label on them, left out", record.image)
                unlabelled.add(record)
        return unlabelled


FORMAT = Format(
    "gis",
    LabelFiles(
        "GeoTIFFs with a GeoJSON, GeoPackage or Shapefile",
        evidence,
        open_layout,
        rank=3,
        options=("class_column", "aoi"),
    ),
)
