"""Cuts an image and its overviews into the network's inputs, in one pass over the image.

Each tile that is read is also shrunk into the next overview. An overview's row of tiles follows as
soon as its pixels are there, and they are then let go.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .framing import size_wh
from .images import PADDING_GREY
from .nodata import around_valid
from .tiles import Grid, Tile
from .windows import Patch, Source, pasted

OVERVIEW = 4  # times smaller


class Cut(NamedTuple):
    """A tile of the image, at `depth` 0, or of an overview.

    Attributes:
        inputs: the pixels of the tile's window, padded past the image's edge. None if it is empty.
        valid: which of those within the image are valid, or None if all are.
    """

    depth: int
    tile: Tile
    inputs: np.ndarray | None = None
    valid: np.ndarray | None = None


def in_whole_blocks(size_wh: np.ndarray) -> np.ndarray:
    """The part that is shrunk. Without the last few rows and columns, that is much faster."""
    return np.where(size_wh < OVERVIEW, size_wh, size_wh - size_wh % OVERVIEW)


def overview_wh(size_wh: np.ndarray) -> np.ndarray:
    return (size_wh // OVERVIEW).clip(1)


def cuts(source: Source, grids: Sequence[Grid]) -> Iterator[Cut]:
    """One for every tile of the `grids`, of which the first is the source's own."""
    level = _Level(source, grids, depth=0)
    for number in range(len(grids[0].ys)):
        yield from level.cut_row(number)


class _Overview:
    """A source of the rows that the level below has shrunk, and this one has not yet used."""

    def __init__(self, size_wh: np.ndarray, fill: np.ndarray | int) -> None:
        self.size_wh, self.fill = size_wh, fill
        self._parts: list[tuple[np.ndarray, Patch]] = []

    def add(self, corner_xy: np.ndarray, patch: Patch) -> None:
        if part := patch.cut(np.array([0, 0, *in_whole_blocks(size_wh(patch.pixels))])):
            first, small_wh = corner_xy // OVERVIEW, overview_wh(size_wh(part.pixels))
            self._parts.append((np.array([*first, *first + small_wh]), part.resized(small_wh)))

    def read(self, window: np.ndarray) -> Patch | None:
        return pasted(window, self._parts, self.fill)

    def forget_above(self, top: int) -> None:
        self._parts = [(window, patch) for window, patch in self._parts if window[3] > top]


class _Level:
    def __init__(self, source: Source, grids: Sequence[Grid], depth: int) -> None:
        self._source, self._grid, self._depth = source, grids[depth], depth
        self._rows_done = 0
        self._overview = self._above = None
        if depth + 1 < len(grids):
            self._overview = _Overview(grids[depth + 1].size_wh, source.fill)
            self._above = _Level(self._overview, grids, depth + 1)

    def cut_row(self, number: int) -> Iterator[Cut]:
        for tile in self._grid.row(number):
            patch = self._source.read(np.minimum(tile.window, np.tile(self._grid.size_wh, 2)))
            if patch and self._overview:
                self._overview.add(tile.window[:2], patch)
            yield self._cut(tile, patch)
        if self._above and self._overview:
            yield from self._above.catch_up(self._overview, self._grid.rows_spanned(number)[1])

    def catch_up(self, own: _Overview, rows_below: int) -> Iterator[Cut]:
        """Cut the rows of tiles that are whole, now that the level below has got that far."""
        while self._rows_done < len(self._grid.ys):
            top, bottom = self._grid.rows_spanned(self._rows_done)
            own.forget_above(top)
            if bottom > max(rows_below // OVERVIEW, 1):
                return
            yield from self.cut_row(self._rows_done)
            self._rows_done += 1

    def _cut(self, tile: Tile, patch: Patch | None) -> Cut:
        if patch and patch.valid is not None:
            inner = around_valid(patch.valid, tile.window[2:] - tile.window[:2])
            tile, patch = (
                tile._replace(window=inner + np.tile(tile.window[:2], 2)),
                patch.cut(inner),
            )
        if patch is None or (len(self._grid) > 1 and _is_flat(patch.pixels)):
            return Cut(self._depth, tile)
        inputs = padded(patch.pixels, tile.window[2:] - tile.window[:2])
        return Cut(self._depth, tile, inputs, patch.valid)


def _is_flat(pixels: np.ndarray) -> bool:
    """Many orthophotos have a black or white border that the file does not call nodata."""
    return all((part == pixels[0, 0]).all() for part in (pixels[::32, ::32], pixels))


def padded(pixels: np.ndarray, to_wh: np.ndarray) -> np.ndarray:
    right, below = to_wh - size_wh(pixels)
    if not right and not below:
        return np.ascontiguousarray(pixels)
    return np.pad(pixels, [(0, below), (0, right), (0, 0)], constant_values=PADDING_GREY)
