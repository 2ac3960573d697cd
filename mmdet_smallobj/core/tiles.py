"""Where the tiles of an image lie. Choosing them reads no pixels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .framing import STRIDE

_EDGE = 3  # a box this near an inner edge, in pixels, counts as cut
SLACK = 8  # both tiles may claim a centre this near their seam, so that one surely does


class Tile(NamedTuple):
    """Three (x1, y1, x2, y2) regions of the image. The last two are open at the image's border."""

    window: np.ndarray  # what the network sees
    uncut: np.ndarray  # where its boxes must lie
    core: np.ndarray  # where their centres must lie


@dataclass(frozen=True, eq=False)
class Grid:
    """Tiles of one size, row by row. `xs` and `ys` are (count, 3, 2): their regions on an axis."""

    size_wh: np.ndarray
    xs: np.ndarray
    ys: np.ndarray

    def __len__(self) -> int:
        return len(self.xs) * len(self.ys)

    def __iter__(self) -> Iterator[Tile]:
        return (tile for number in range(len(self.ys)) for tile in self.row(number))

    def row(self, number: int) -> Iterator[Tile]:
        for x in self.xs:
            window, uncut, core = np.stack([x, self.ys[number]], axis=2).reshape(3, 4)
            yield Tile(window.astype(int), uncut, core)

    def rows_spanned(self, number: int) -> tuple[int, int]:
        """The first pixel row of that row of tiles, and the one after its last."""
        top, bottom = self.ys[number, 0].astype(int).tolist()
        return top, min(bottom, self.size_wh[1])

    def has_uncut(self, boxes: np.ndarray) -> np.ndarray:
        """Which boxes are whole in some tile."""
        is_whole = np.ones(len(boxes), bool)
        for axis, spans in enumerate((self.xs, self.ys)):
            firsts, lasts = spans[:, 1].T
            latest = np.searchsorted(firsts, boxes[:, axis], "right") - 1
            is_whole &= boxes[:, axis + 2] <= lasts[latest]
        return is_whole


@lru_cache(64)
def even_grid(width: int, height: int, overlap: int, pixels: int) -> Grid:
    """Of the even grids whose tiles have at most `pixels`, the one with the fewest in all."""
    grids = []
    for columns in range(1, width // overlap + 2):
        across = _side(width, columns, overlap)
        tallest = pixels // across // STRIDE * STRIDE
        if tallest >= height or tallest > overlap:
            more = 0 if tallest >= height else (height - tallest) / (tallest - overlap)
            rows = 1 + math.ceil(more)
            total = columns * across * rows * _side(height, rows, overlap)
            grids.append((total, columns, rows))
    _, columns, rows = min(grids)
    xs, ys = _spans(width, columns, overlap), _spans(height, rows, overlap)
    return Grid(np.array([width, height]), xs, ys)


def _side(length: int, count: int, overlap: int) -> int:
    return math.ceil((length + (count - 1) * overlap) / count / STRIDE) * STRIDE


def _spans(length: int, count: int, overlap: int) -> np.ndarray:
    side = _side(length, count, overlap)
    last = math.ceil(length / STRIDE) - side // STRIDE
    starts = np.arange(count) * last // max(count - 1, 1) * STRIDE
    seams = np.pad((starts[1:] + starts[:-1] + side) / 2, 1)
    firsts = np.column_stack([starts, starts + _EDGE, seams[:-1] - SLACK])
    lasts = np.column_stack([starts + side, starts + side - _EDGE, seams[1:] + SLACK])
    firsts[0, 1:], lasts[-1, 1:] = -np.inf, np.inf
    return np.stack([firsts, lasts], axis=2)


def within(boxes: np.ndarray, region: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = boxes.T
    return (x1 >= region[0]) & (y1 >= region[1]) & (x2 <= region[2]) & (y2 <= region[3])
