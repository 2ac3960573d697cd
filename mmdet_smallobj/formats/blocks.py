"""Cuts a large raster's record into blocks, and keeps a record to the ground that was labelled.

An object belongs to the block that holds its centre. In any other block, or if its centre is on
ground that is left out, the piece that shows is `ignored`. A point there becomes a region of no
size. So it is neither taught as background nor scored twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..core import rasters
from ..core.boxes import area, centres, longest_side
from ..core.records import Record
from .reading import until_edited

SIDE = 1024
MARGIN = 50  # pixels past a block's edge in which a point's object may reach into the block
_OBJECTS_A_SIDE = 3  # a block is at least this many large objects wide
_STRIP = 8  # the height of the steps in which regions follow a slanted edge
_PROBE, _THINNEST = 16, 8
Window = tuple[int, int, int, int]


def image_name(record: Record) -> str:
    """A block's name is its image's, an @ and its corner."""
    return record.name.rpartition("@")[0] if record.window else record.name


def is_large(record: Record) -> bool:
    return max(record.size_wh or [0]) > SIDE


def centred_inside(record: Record) -> np.ndarray:
    """(N,): which objects have their centres on the image."""
    xy = centres(record.boxes)
    return np.all((xy >= 0) & (xy < record.size_wh), axis=1)


def _least_side(record: Record) -> float:
    sides = longest_side(record.boxes)
    return _OBJECTS_A_SIDE * float(np.percentile(sides, 90)) if len(sides) else 0


def within(boxes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """(N,): whether each point is in any of the boxes, which lack their right and lower edges."""
    point, box = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.points(xy))
    inside = np.zeros(len(xy), bool)
    inside[point[(xy[point] < boxes[box, 2:]).all(1)]] = True
    return inside


def near_each(windows: Sequence[Window], boxes: np.ndarray) -> list[np.ndarray]:
    """For each window, the rows of the boxes that come within the margin of it."""
    frames = np.reshape(windows, (-1, 4)) + MARGIN * np.array([-1, -1, 1, 1])
    window, row = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.box(*frames.T))
    rows = row[np.lexsort((row, window))]
    return np.split(rows, np.cumsum(np.bincount(window, minlength=len(frames))))[:-1]


def cut(record: Record, side: float = SIDE, labelled_area: Any = None) -> list[Record]:
    """Even blocks of at most `side`, less those with no data and those outside `labelled_area`.

    That is a shapely geometry in the record's pixels, or None for all of it.
    """
    assert record.size_wh is not None and record.image is not None
    side, whole = max(side, _least_side(record)), shapely.box(0, 0, *record.size_wh)
    # Half a pixel, so that an area that was drawn along the image's edge leaves no sliver.
    grown = whole if labelled_area is None else labelled_area.buffer(0.5, join_style="mitre")
    ground = whole.intersection(grown)
    parts = [part for frame in _frames(ground) for part in _grid(frame, side, ground)]
    windows = [window for window, _ in parts]
    rows = zip(near_each(windows, record.boxes), near_each(windows, record.regions), strict=True)
    blocks = []
    for (window, inside), (objects, regions) in zip(parts, rows, strict=True):
        near = replace(record.only(objects), regions=record.regions[regions])
        block = _moved(near, window)
        outside = shapely.box(*window).difference(inside)
        block = without(block, shapely.affinity.translate(outside, -window[0], -window[1]))
        if not block.ignored.all() or not block.window or _has_data(record.image, block.window):
            blocks.append(block)
    return blocks


def _frames(ground: Any) -> list[np.ndarray]:
    """Boxes around its parts that do not overlap, so that a small plot is a block of its own."""
    parts, count = shapely.get_parts(ground), -1
    parts = parts[shapely.area(parts) > 0]
    while len(parts) != count:
        count, parts = len(parts), shapely.get_parts(shapely.union_all(shapely.envelope(parts)))
    return [_whole_pixels(bounds) for bounds in sorted(shapely.bounds(parts).tolist())]


def _whole_pixels(bounds: Sequence[float]) -> np.ndarray:
    """Inward, which undoes the half pixel."""
    rounded = np.round(bounds, 2)
    return np.append(np.ceil(rounded[:2]), np.floor(rounded[2:])).astype(int)


def _grid(frame: np.ndarray, side: float, ground: Any) -> Iterator[tuple[Window, Any]]:
    """Each cell's window, shrunk to the ground in it, and that ground."""
    xs, ys = (
        np.linspace(start, end, int(np.ceil((end - start) / side)) + 1).round()
        for start, end in frame.reshape(2, 2).T
    )
    for (y1, y2), (x1, x2) in product(pairwise(ys), pairwise(xs)):
        inside = ground.intersection(shapely.box(x1, y1, x2, y2))
        if inside.area:
            left, top, right, bottom = _whole_pixels(inside.bounds).tolist()
            if min(right - left, bottom - top) >= _THINNEST:
                yield (left, top, right, bottom), inside


def _moved(record: Record, window: Window) -> Record:
    """With its labels counted from the window's corner, and not yet cut at its edges."""
    x1, y1, x2, y2 = window
    if (x2 - x1, y2 - y1) == record.size_wh:
        return record
    left, top = (record.window or (0, 0))[:2]
    return replace(
        record,
        name=f"{image_name(record)}@{left + x1},{top + y1}",
        size_wh=(x2 - x1, y2 - y1),
        boxes=record.boxes - (x1, y1, x1, y1),
        regions=record.regions - (x1, y1, x1, y1),
        window=(left + x1, top + y1, left + x2, top + y2),
    )


def without(record: Record, ground: Any) -> Record:
    """With that ground, a geometry in its pixels, as regions, and its labels cut at its edges."""
    assert record.size_wh is not None
    covers = _covering(ground.intersection(shapely.box(0, 0, *record.size_wh)))
    owned = centred_inside(record) & ~within(covers, centres(record.boxes))
    is_point, was_point = longest_side(record.boxes) == 0, longest_side(record.regions) == 0
    boxes, regions = (each.clip(0, record.size_wh * 2) for each in (record.boxes, record.regions))
    points = [record.regions[was_point], record.boxes[is_point & ~owned]]
    regions = np.vstack([regions[area(regions) > 0], covers, *points])
    record = replace(record, boxes=boxes, regions=regions, ignored=record.ignored | ~owned)
    return record.only(owned | (area(boxes) > 0))


def _covering(ground: Any) -> np.ndarray:
    """(R, 4) boxes of whole pixels that cover it, and little else."""
    if not ground.area:
        return np.zeros((0, 4))
    left, top, right, bottom = ground.bounds
    tops = np.arange(np.floor(top), bottom, _STRIP)
    pieces = shapely.get_parts(shapely.box(left, tops, right, tops + _STRIP) & ground)
    bounds = shapely.bounds(pieces[shapely.area(pieces) > 0]).round(2)
    steps = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])])
    boxes: list[list[float]] = []
    for x1, y1, x2, y2 in steps[np.lexsort(steps.T[[1, 2, 0]])].tolist():
        if boxes and (boxes[-1][0], *boxes[-1][2:]) == (x1, x2, y1):
            boxes[-1][3] = y2
        else:
            boxes.append([x1, y1, x2, y2])
    return np.reshape(boxes, (-1, 4))


@until_edited
def _has_data(image: Path, window: Window) -> bool:
    """Most blocks that have any show it in their middle, which is quicker to read."""
    middle = np.reshape(window, (2, 2)).mean(0, keepdims=True)
    return bool(data_at(image, middle)[0]) or _any_data(image, [window])[0]


def data_at(image: Path, xy: np.ndarray) -> np.ndarray:
    """(N,): whether there is imagery around each of these pixels."""
    order = np.argsort(xy[:, 1])  # as the file has them
    corners = xy[order].astype(int) - _PROBE // 2
    found = np.zeros(len(xy), bool)
    found[order] = _any_data(image, np.hstack([corners, corners + _PROBE]).tolist())
    return found


def _any_data(image: Path, windows: Sequence[Sequence[int]]) -> list[bool]:
    """A border of pure black or white is no data either, even where the file does not say so."""
    if not windows or not rasters.is_raster(image):
        return [True] * len(windows)
    found = []
    with rasters.open_raster(image) as raster:
        numbers = [*range(1, len(raster.band_names) + 1)][:3]
        for window in np.clip(windows, 0, raster.size_wh * 2):
            if raster.is_blank(numbers, window):
                found.append(False)
                continue
            values, valid = raster.read(numbers, window)
            values = values if valid is None else values[valid]
            found.append(bool(values.any() and (values != 255).any()))
    return found
