"""Reads TIFF and JPEG 2000 through GDAL. OpenCV and Pillow scramble or refuse many of them."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, TiffImagePlugin

from ..errors import UserError
from .bands import COLOUR, GREY, unnamed
from .blank_blocks import BlankBlocks
from .blank_blocks import Window as Window
from .borrowed import Borrowed
from .depth import sample_of
from .place import Place
from .raster_file import RasterFile, driver_of, open_file

_SAMPLED_WHOLE = 2**22  # pixels. A larger raster is sampled in cells from all over it.
_CELL = 2**16  # pixels, unless the file's blocks are larger
_SAMPLED_PIXELS, _SAMPLED_FOR_ALPHA, _SAMPLE_STEP = 2**24, 2**22, 4
_OPAQUE = 0.9  # of an alpha band's pixels that are not clear. Infrared is often marked as alpha.
_CACHED_BYTES = 48 * 2**20  # enough for the blocks that a tile shares with the one before it


class Overview(NamedTuple):
    """A smaller copy that a file holds. Unless it `is_smooth`, it may just leave pixels out."""

    level: int
    size_wh: tuple[int, int]
    is_smooth: bool


def _cache_size() -> int:
    from rasterio.env import get_gdal_config

    return get_gdal_config("GDAL_CACHEMAX")


def _set_cache_size(size: int) -> None:
    from rasterio.env import set_gdal_config

    set_gdal_config("GDAL_CACHEMAX", size)


# GDAL would keep decoded blocks up to a twentieth of all RAM.
_small_cache = Borrowed(_CACHED_BYTES, _cache_size, _set_cache_size)


def is_raster(path: Path) -> bool:
    return driver_of(path) in ("GTiff", "JP2OpenJPEG")


def raster_header(path: Path) -> tuple[tuple[int, int], int]:
    """The width and height as they are stored, and the EXIF orientation, which GDAL leaves out."""
    with open_file(path) as raster, path.open("rb") as file:
        size_wh, orientation = raster.dataset().shape[::-1], 1
        if raster.driver == "GTiff":
            start = file.read(16)
            if start[:4] != b"MM\0+":  # the one kind that Pillow cannot parse
                tags = TiffImagePlugin.ImageFileDirectory_v2(
                    start[: 16 if b"+" in start[:4] else 8]
                )
                file.seek(tags.next)
                tags.load(file)
                orientation = tags.get(ExifTags.Base.Orientation, 1)
    return size_wh, orientation


@contextmanager
def open_raster(path: Path) -> Iterator["Raster"]:
    with _small_cache, open_file(path) as file:
        if "complex" in file.dataset().dtypes[0]:
            raise UserError(f"{path} has complex pixels. Save their magnitude instead.")
        yield Raster(file)


def _colour_pages(file: RasterFile) -> list[int]:
    """Three grey pages are red, green and blue. Later pages that are only previews give none."""
    names = file.dataset().subdatasets
    numbers = [int(m[1]) for name in names[:4] if (m := re.match(r"GTIFF_DIR:(\d+):", name))]
    pages = [n for n in numbers if file.dataset(page=n).shape == file.dataset().shape]
    if len(pages) < 2:
        return []
    if [file.dataset(page=number).count for number in pages] != [1, 1, 1]:
        raise UserError(f"{file.path} has {len(names)} pages. Save each as an image.")
    return pages


def _has_mask(dataset: Any) -> bool:
    """One of its own, inside the file or beside it, and not one made from alpha or nodata."""
    flags = {flag.name for flag in dataset.mask_flag_enums[0]}
    return flags <= {"per_dataset"}


class Raster:
    """An open file's values, as they are stored. Use it in the thread that opened it."""

    def __init__(self, file: RasterFile) -> None:
        dataset = file.dataset()
        self.path, self.size_wh = file.path, (dataset.width, dataset.height)
        self.dtype, self.block_wh = np.dtype(dataset.dtypes[0]), dataset.block_shapes[0][::-1]
        self._file, self._pages = file, _colour_pages(file)
        self._roles = [colour.name for colour in dataset.colorinterp]
        self._descriptions, self._has_mask = dataset.descriptions, _has_mask(dataset)
        is_stated = dataset.nodata is not None and not math.isnan(dataset.nodata)
        self._nodata = dataset.nodata if is_stated and self._roles[0] != "palette" else None
        self._blank_blocks: dict[tuple[int, ...], BlankBlocks] = {}

    @cached_property
    def place(self) -> Place | None:
        return self._file.place()

    @cached_property
    def band_names(self) -> list[str]:
        """Without an alpha band."""
        if self._pages or self._roles[0] == "palette":
            return list(COLOUR)
        count = len(self._roles) - self._has_alpha
        if count == 1:
            return list(GREY)
        names: list[str] = []
        for text, role in zip(self._descriptions[:count], self._roles, strict=False):
            name = (text or "").strip().lower()
            name = role if role in COLOUR and name not in COLOUR else name
            names.append(name if name and name not in names else unnamed(len(names) + 1))
        return names

    @property
    def nodata(self) -> float | None:
        """The value that marks missing pixels, unless a mask or alpha marks them."""
        return None if self._has_mask or self._has_alpha else self._nodata

    def overviews(self) -> list[Overview]:
        """Those that can stand in for the file."""
        overviews = []
        for level in range(0 if self._pages else len(self._file.dataset().overviews(1))):
            dataset = self._file.dataset(level)
            method = dataset.tags(1).get("RESAMPLING", "NEAREST")
            is_smooth = self._file.driver != "GTiff" or not method.startswith(("NEAR", "MODE"))
            if _has_mask(dataset) == self._has_mask:
                overviews.append(Overview(level, dataset.shape[::-1], is_smooth))
        return overviews

    @property
    def _has_alpha(self) -> bool:
        return bool(self._opaque_share >= _OPAQUE)

    @cached_property
    def _opaque_share(self) -> float:
        """Of a last band that is marked as alpha."""
        if self._roles[-1] != "alpha":
            return 0
        last = [len(self._roles)]
        clear = BlankBlocks(self._file, last, lambda window: not self._read(last, window).any())

        def not_clear(window: Window) -> np.ndarray:
            values = np.zeros(0) if clear.cover(window) else self._read(last, window)
            return values[values > 0]

        values = self._gathered(not_clear, _SAMPLED_FOR_ALPHA)
        return np.mean((values == values.max()) & (values >= 255)) if len(values) else 0

    def sample(self, numbers: list[int]) -> np.ndarray:
        """(N, bands): valid pixels from all over the raster, however few of its pixels are."""
        nothing = self._read(numbers, (0, 0, 1, 1))[0, :0]

        def valid_in(window: Window) -> np.ndarray:
            if self.is_blank(numbers, window):
                return nothing
            values = sample_of(*self.read(numbers, window))
            is_whole = tuple(window) == (0, 0, *self.size_wh)
            return values if is_whole else values[::_SAMPLE_STEP].copy()

        return self._gathered(valid_in, _SAMPLED_PIXELS)

    def _gathered(self, take: Callable[[Window], np.ndarray], pixels: int) -> np.ndarray:
        """What `take` gives from cells of whole blocks, until that many `pixels` gave some."""
        size_wh = np.array(self.size_wh)
        if size_wh.prod() <= _SAMPLED_WHOLE:
            return take((0, 0, *self.size_wh))
        width, height = self.block_wh
        cell_wh = np.array([width, height * math.ceil(_CELL / width / height)])
        columns, rows = -(-size_wh // cell_wh)
        order = np.random.default_rng(0).permutation(columns * rows)
        corners = np.column_stack([order % columns, order // columns]) * cell_wh
        parts = (take([*corner, *np.minimum(corner + cell_wh, size_wh)]) for corner in corners)
        first = next(parts)
        others = islice(filter(len, parts), math.ceil(pixels / cell_wh.prod()))
        return np.concatenate([first, *others])

    def is_blank(self, numbers: list[int], window: Window) -> bool:
        """Whether the file shows, with next to no decoding, that the window has no valid pixel."""
        if self._has_mask:
            return not self._mask(window).any()
        if self._pages or (self.nodata is None and self.dtype.kind != "f" and not self._has_alpha):
            return False

        def has_none(block: Window) -> bool:
            valid = self.read(numbers, block)[1]
            return valid is not None and not valid.any()

        deciding = (len(self._roles),) if self._has_alpha else tuple(numbers)
        if deciding not in self._blank_blocks:
            self._blank_blocks[deciding] = BlankBlocks(self._file, deciding, has_none)
        return self._blank_blocks[deciding].cover(window)

    def read(
        self, numbers: list[int], window: Window, overview: int | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The window's (H, W, bands) values, and (H, W) which are valid, or None if all are."""
        if self._has_alpha and not self._has_mask:
            values = self._read([*numbers, len(self._roles)], window, overview)
            return values[..., :-1], values[..., -1] > 0
        values = self._read(numbers, window, overview)
        if self._has_mask:
            return values, self._mask(window, overview)
        if self._nodata is None and values.dtype.kind != "f":
            return values, None
        # Band by band, which is several times faster than reducing the last axis.
        return values, reduce(np.logical_or, map(self._is_data, values.transpose(2, 0, 1)))

    def _is_data(self, band: np.ndarray) -> np.ndarray:
        if self._nodata is None:
            return ~np.isnan(band)
        if band.dtype.kind == "f":
            return ~np.isnan(band) & (band != self._nodata)
        return np.not_equal(band, int(self._nodata))  # a float would turn the band into floats

    def _mask(self, window: Window, overview: int | None = None) -> np.ndarray:
        return self._file.dataset(overview).read_masks(1, window=_spans(window)) > 0

    def _read(self, numbers: list[int], window: Window, overview: int | None = None) -> np.ndarray:
        spans = _spans(window)
        if self._pages:
            pages = (self._file.dataset(page=self._pages[number - 1]) for number in numbers)
            return np.dstack([page.read(1, window=spans) for page in pages])
        dataset = self._file.dataset(overview)
        if self._roles[0] == "palette":
            colours = np.array(list(self._file.dataset().colormap(1).values()), np.uint8)
            return colours[:, np.subtract(numbers, 1)][dataset.read(1, window=spans)]
        values = np.empty((*(last - first for first, last in spans), len(numbers)), self.dtype)
        dataset.read(numbers, window=spans, out=values.transpose(2, 0, 1))
        return values


def _spans(window: Window) -> tuple[tuple[int, int], ...]:
    """As GDAL takes it: the rows, and then the columns."""
    x1, y1, x2, y2 = map(int, window)
    return (y1, y2), (x1, x2)
