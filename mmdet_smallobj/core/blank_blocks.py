"""Tells from a TIFF's stored blocks that a window holds nothing, without decoding them.

Blocks of nodata are left out of a sparse file, and compress to the same few bytes in any other. So
one is decoded, and the rest are known by their bytes. Overviews are never asked, since a small
island of data may be missing from them.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from .raster_file import RasterFile

Window = Sequence[int]  # x1, y1, x2, y2
_LEAST_COMPRESSION = 16  # of a block of one value, by any method


def _blocks_in(window: Window, block_wh: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The row and the column of each block that the window touches."""
    (x1, y1, x2, y2), (width, height) = window, block_wh
    return product(range(y1 // height, -(-y2 // height)), range(x1 // width, -(-x2 // width)))


class BlankBlocks:
    """Of some bands of a file. `is_blank` decodes one window to judge it."""

    def __init__(
        self,
        file: RasterFile,
        numbers: Sequence[int],
        is_blank: Callable[[Window], bool],
    ) -> None:
        self._file, self._is_blank = file, is_blank
        dataset = file.dataset()
        self._size_wh, self._block_wh = dataset.shape[::-1], dataset.block_shapes[0][::-1]
        by_pixel = dataset.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "PIXEL"
        self._numbers = [1] if by_pixel else numbers
        pixel_bytes = np.dtype(dataset.dtypes[0]).itemsize * (dataset.count if by_pixel else 1)
        self._most_bytes = np.prod(self._block_wh) * pixel_bytes / _LEAST_COMPRESSION
        self._known: set[tuple[Any, ...]] = set()

    def cover(self, window: Window) -> bool:
        """False may also mean that only decoding would tell."""
        if self._file.driver != "GTiff":
            return False
        with self._file.path.open("rb") as stored:
            return all(self._one(stored, *block) for block in _blocks_in(window, self._block_wh))

    def _one(self, stored: Any, row: int, column: int) -> bool:
        dataset, contents = self._file.dataset(), []
        for number in self._numbers:
            offset, size = (
                dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", number)
                for item in ("OFFSET", "SIZE")
            )
            if size is None and self._block_wh[1] == 1:  # GDAL may be splitting one long strip
                return False
            if int(size or 0) > self._most_bytes:
                return False
            stored.seek(int(offset or 0))
            contents.append(stored.read(int(size or 0)))
        first = np.multiply((column, row), self._block_wh)
        last = np.minimum(first + self._block_wh, self._size_wh)
        key = (*(last - first), *contents)  # a block at the edge is judged by only a part of it
        if key not in self._known and self._is_blank([*first, *last]):
            self._known.add(key)
        return key in self._known
