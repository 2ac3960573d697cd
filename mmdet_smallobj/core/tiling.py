"""Detection on an image of any size, for a network that was trained on crops.

Tiles start on the network's own grid, so two tiles predict almost the same boxes where they
overlap, and NMS merges those as it would within one image. A box that a tile's edge cuts is never
used. Its object is whole in the next tile or, if it is large, in an overview at a quarter of the
scale, which is tiled in the same way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from .boxes import centres, longest_side
from .detections import Detections
from .framing import STRIDE, Network, rescale, resize, size_wh
from .images import PADDING_GREY
from .selection import Rivals, Selection, suppress

_EDGE = 3  # a box this near an inner edge, in pixels, counts as cut
_SLACK = 8  # both tiles may claim a centre this near their seam, so that one surely does
_OVERVIEW = 4  # times smaller
_SURE = 0.75  # tiles are relied on for objects up to this share of a crop, or of the overlap
_MOST_ZOOM = 8
_SAME_RESOLUTION = 0.02  # a smaller difference is not worth resampling for
_MEGAPIXEL = 2**20  # the area that gets one image's limit on detections


class Tile(NamedTuple):
    """Three (x1, y1, x2, y2) regions of the image. The last two are open at the image's border."""

    window: np.ndarray  # what the network sees
    uncut: np.ndarray  # where its boxes must lie
    core: np.ndarray  # where their centres must lie


def _side(length: int, count: int, overlap: int) -> int:
    return math.ceil((length + (count - 1) * overlap) / count / STRIDE) * STRIDE


def _spans(length: int, count: int, overlap: int) -> np.ndarray:
    """(count, 3, 2): each tile's three regions along one axis."""
    side = _side(length, count, overlap)
    last = math.ceil(length / STRIDE) - side // STRIDE
    starts = np.arange(count) * last // max(count - 1, 1) * STRIDE
    seams = np.pad((starts[1:] + starts[:-1] + side) / 2, 1)
    firsts = np.column_stack([starts, starts + _EDGE, seams[:-1] - _SLACK])
    lasts = np.column_stack([starts + side, starts + side - _EDGE, seams[1:] + _SLACK])
    firsts[0, 1:], lasts[-1, 1:] = -np.inf, np.inf
    return np.stack([firsts, lasts], axis=2)


def _within(boxes: np.ndarray, region: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = boxes.T
    return (x1 >= region[0]) & (y1 >= region[1]) & (x2 <= region[2]) & (y2 <= region[3])


@dataclass(frozen=True)
class Tiling:
    """Where tiles lie, and how their boxes become one image's.

    Args:
        crop: the side of the training crops, and so of the largest box that the network knows.
        zoom: the image is magnified by this first.
        overlap: between tiles, a multiple of 32. Objects up to this size are whole in some tile.
        pixels: the most that the network sees at once, which bounds its memory.
        resolution: the metres that a pixel of the training images covered, if they were
            georeferenced. Others that are get resampled to it, before the zoom.
        point_size: for a model of points, the side of the box that it was taught on each, in the
            network's pixels. It then gives boxes of no size.
    """

    crop: int = 256
    zoom: float = 1.0
    overlap: int = 128
    pixels: int = 1920 * 1088  # larger tiles overlap less, but are slower on a CPU
    resolution: float | None = None
    point_size: float | None = None

    def __post_init__(self) -> None:
        if self.overlap < STRIDE or self.overlap % STRIDE or self.pixels < 4 * self.overlap**2:
            raise UserError(
                "Tiles overlap by a multiple of 32, and have at least 4 × overlap² pixels, but "
                f"got overlap={self.overlap} and pixels={self.pixels}."
            )
        if not 0 < self.zoom <= _MOST_ZOOM:
            raise UserError(f"A zoom is above 0 and at most {_MOST_ZOOM}, but got {self.zoom}.")
        if self.crop < STRIDE:
            raise UserError(f"Tiling needs a crop from {STRIDE}, but got {self.crop}.")

    def resampling_xy(self, ground_xy: np.ndarray | None) -> np.ndarray:
        """What brings pixels that cover `ground_xy` metres to the training images' resolution."""
        if self.resolution is None or ground_xy is None:
            return np.ones(2)
        factors = ground_xy / self.resolution
        if factors.max() > _MOST_ZOOM:
            raise UserError(
                f"The model was trained at {self.resolution:.3g} m a pixel, and this image has "
                f"{ground_xy.max():.3g} m, which is too coarse. If its georeference is wrong, set "
                "the scale with --zoom."
            )
        return np.where(abs(factors - 1) < _SAME_RESOLUTION, 1, factors)

    def tiles(self, width: int, height: int) -> list[Tile]:
        """Of the even grids whose tiles fit in `pixels`, the one with the fewest in all."""
        grids = []
        for columns in range(1, width // self.overlap + 2):
            across = _side(width, columns, self.overlap)
            tallest = self.pixels // across // STRIDE * STRIDE
            if tallest >= height or tallest > self.overlap:
                more = 0 if tallest >= height else (height - tallest) / (tallest - self.overlap)
                rows = 1 + math.ceil(more)
                total = columns * across * rows * _side(height, rows, self.overlap)
                grids.append((total, columns, rows))
        _, columns, rows = min(grids)
        xs, ys = _spans(width, columns, self.overlap), _spans(height, rows, self.overlap)
        return [Tile(*np.stack([x, y], axis=2).reshape(3, 4)) for y in ys for x in xs]

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, ...]:
        """One input like those that `detect` gives the network."""
        zoomed = resize(image, self.zoom)
        return tuple(_cut(zoomed, self.tiles(*size_wh(zoomed))[:1]))

    def detect(
        self,
        image: np.ndarray,
        network: Network,
        select: Selection,
        ground_xy: np.ndarray | None = None,
    ) -> Detections:
        zoomed = resize(image, self.zoom * self.resampling_xy(ground_xy))
        found = self._pyramid(zoomed, network, select)
        if self.point_size is not None:
            found = _as_points(found, select.iou_threshold)
        found = rescale(found, size_wh(zoomed), size_wh(image))
        return select.limited(found, max(size_wh(image).prod() / _MEGAPIXEL, 1))

    def _pyramid(self, image: np.ndarray, network: Network, select: Selection) -> Detections:
        tiles = self.tiles(*size_wh(image))
        settled, contested = [], []
        for tile, found in zip(tiles, self._each(image, tiles, network, select), strict=True):
            # Only a large box, or one that reaches a seam, can come from elsewhere too.
            inner = tile.core + np.array([1, 1, -1, -1]) * 2 * _SLACK
            alone = _within(found.boxes, inner) & (longest_side(found.boxes) < self.overlap / 4)
            settled.append(found[alone])
            contested.append(found[~alone])
        spares = contested[0][:0]
        if self.point_size is None and (len(tiles) > 1 or size_wh(image).max() > self.crop):
            # Without the last few rows and columns, OpenCV averages whole blocks, which is faster.
            height, width = (side - side % _OVERVIEW or side for side in image.shape[:2])
            small = resize(image[:height, :width], 1 / _OVERVIEW)
            found = self._pyramid(small, network, select)
            found = rescale(found, size_wh(small), np.array([width, height]))
            large = longest_side(found.boxes) > _SURE * self.crop
            contested.append(found[large])
            spares = found[~large & (longest_side(found.boxes) > _SURE * self.overlap)]
            grown = spares.boxes + np.array([-1, -1, 1, 1]) * _SLACK
            spares = spares[~np.any([_within(grown, tile.uncut) for tile in tiles], axis=0)]
        # Spares are coarse boxes of objects that every tile may have cut. A tile's own box wins.
        rivals = Detections.joined([spares, *contested])
        ranks = rivals.scores + (np.arange(len(rivals)) >= len(spares))
        merged = suppress(rivals, select.iou_threshold, ranks)
        return Detections.joined([*settled, merged]).best_first()

    def _each(
        self, image: np.ndarray, tiles: list[Tile], network: Network, select: Selection
    ) -> Iterator[Detections]:
        batch = getattr(network, "batch", 1)
        groups = (tiles[start : start + batch] for start in range(0, len(tiles), batch))
        outputs = (network(_cut(image, group)) for group in groups)
        each = (pair for output in outputs for pair in zip(*output, strict=True))
        for tile, (boxes, scores) in zip(tiles, each, strict=True):
            boxes = boxes + np.tile(tile.window[:2], 2).astype(np.float32)
            if len(tiles) > 1:
                middles = np.tile(centres(boxes), 2)
                own = _within(boxes, tile.uncut) & _within(middles, tile.core)
                boxes, scores = boxes[own], scores[own]
            pixels = (tile.window[2:] - tile.window[:2]).prod() / self.zoom**2
            yield select(boxes, scores, max(pixels / _MEGAPIXEL, 1))


def _as_points(found: Detections, iou_threshold: float) -> Detections:
    """The boxes' centres, with one class at each place. The best is first, before and after."""
    rivals = Rivals.among(found.boxes)
    found = found[rivals.survivors(rivals.iou > iou_threshold, len(found))]
    return replace(found, boxes=np.tile(centres(found.boxes), 2))


def _cut(image: np.ndarray, tiles: list[Tile]) -> np.ndarray:
    """Tiles of one size as a batch, padded where they pass the image's edge."""
    windows = np.array([tile.window for tile in tiles], int)
    width, height = windows[0, 2:] - windows[0, :2]
    batch = np.full((len(tiles), height, width, image.shape[2]), PADDING_GREY, np.uint8)
    for inputs, (x1, y1, x2, y2) in zip(batch, windows, strict=True):
        part = image[y1:y2, x1:x2]
        inputs[: part.shape[0], : part.shape[1]] = part
    return batch
