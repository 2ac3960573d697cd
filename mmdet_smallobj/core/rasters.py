"""Reads TIFF and JPEG 2000 through GDAL. OpenCV and Pillow scramble or refuse many of them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, TiffImagePlugin

from ..errors import UserError
from .bands import COLOUR, GREY, unnamed
from .depth import sample_of
from .place import Place

# By a file's first bytes. GDAL gets no choice, as some of its drivers read other files and URLs.
_DRIVERS = {
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "GTiff"),
    **dict.fromkeys((b"\0\0\0\x0c", b"\xff\x4f\xff\x51"), "JP2OpenJPEG"),
}
_NAME = "raster"
_SAMPLED_WHOLE = 2**22  # pixels. A larger raster is sampled in a grid of small windows.
_GRID, _PATCH = 32, 32
_OPAQUE = 0.9  # of an alpha band's pixels that are not clear. Infrared is often marked as alpha.

Window = Sequence[int]  # x1, y1, x2, y2

warnings.filterwarnings("ignore", "Dataset has no geotransform", module="rasterio")


def _driver(path: Path) -> str | None:
    with path.open("rb") as file:
        return _DRIVERS.get(file.read(4))


def is_raster(path: Path) -> bool:
    return _driver(path) is not None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rasterio

    def opener(name: str, mode: str = "rb") -> IO[bytes]:
        """Python opens the file, so that its name may hold any bytes."""
        if name != _NAME:
            raise FileNotFoundError(name)
        return path.open("rb")

    try:
        with (
            rasterio.Env(),  # which sends GDAL's and libtiff's warnings to the log
            rasterio.open(_NAME, driver=_driver(path), opener=opener) as raster,
        ):
            yield raster
    except rasterio.errors.RasterioError as error:
        raise UserError(f"{path} cannot be read as an image. Replace or remove it.") from error


def raster_header(path: Path) -> tuple[tuple[int, int], int]:
    """The width and height as they are stored, and the EXIF orientation, which GDAL leaves out."""
    with _opened(path) as raster, path.open("rb") as file:
        size_wh, orientation = (raster.width, raster.height), 1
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
    with _opened(path) as file, ExitStack() as stack:
        if "complex" in file.dtypes[0]:
            raise UserError(f"{path} has complex pixels. Save their magnitude instead.")
        yield Raster(path, file, _colour_pages(file, path, stack))


def _colour_pages(file: Any, path: Path, stack: ExitStack) -> list[Any]:
    """Three grey pages are red, green and blue. Later pages that are only previews give none."""
    import rasterio

    pages = [stack.enter_context(rasterio.open(name)) for name in file.subdatasets[:4]]
    pages = [page for page in pages if page.shape == file.shape]
    if len(pages) < 2:
        return []
    if [page.count for page in pages] != [1, 1, 1]:
        raise UserError(f"{path} has {len(file.subdatasets)} pages. Save each as an image.")
    return pages


class Raster:
    """An open file's values, as they are stored. One thread at a time may read it."""

    def __init__(self, path: Path, file: Any, pages: list[Any]) -> None:
        self.path, self.size_wh = path, (file.width, file.height)
        self._file, self._pages = file, pages
        self._roles = [colour.name for colour in file.colorinterp]

    @cached_property
    def place(self) -> Place | None:
        transform = self._file.transform
        if not self._file.crs or transform.is_identity or transform.is_degenerate:
            return None
        return Place(self._file.crs.to_wkt(), tuple(transform)[:6])

    @cached_property
    def band_names(self) -> list[str]:
        """Without an alpha band."""
        if self._pages or self._roles[0] == "palette":
            return list(COLOUR)
        count = self._file.count - (self._opaque_share >= _OPAQUE)
        if count == 1:
            return list(GREY)
        names: list[str] = []
        for text, role in zip(self._file.descriptions[:count], self._roles, strict=False):
            name = (text or "").strip().lower()
            name = role if role in COLOUR and name not in COLOUR else name
            names.append(name if name and name not in names else unnamed(len(names) + 1))
        return names

    @cached_property
    def _opaque_share(self) -> float:
        """Of a last band that is marked as alpha. NaN if it is clear throughout."""
        if self._roles[-1] != "alpha":
            return 0
        values = np.concatenate([self._read([self._file.count], w).ravel() for w in self._sampled])
        values = values[values > 0]
        return np.mean((values == values.max()) & (values >= 255)) if len(values) else np.nan

    @cached_property
    def _sampled(self) -> list[Window]:
        width, height = self.size_wh
        if width * height <= _SAMPLED_WHOLE:
            return [(0, 0, width, height)]
        xs, ys = (np.arange(1, 2 * _GRID, 2) * side // (2 * _GRID) for side in self.size_wh)
        return [(x, y, min(x + _PATCH, width), min(y + _PATCH, height)) for y in ys for x in xs]

    def sample(self, numbers: list[int]) -> np.ndarray:
        """(N, bands): valid pixels from all over the raster."""
        return np.concatenate([sample_of(*self.read(numbers, window)) for window in self._sampled])

    def read(self, numbers: list[int], window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """The window's (H, W, bands) values, and (H, W) which are valid, or None if all are."""
        values = self._read(numbers, window)
        if not self._opaque_share < _OPAQUE:
            return values, self._read([self._file.count], window)[..., 0] > 0
        missing = np.isnan(values) if values.dtype.kind == "f" else None
        if self._file.nodata is not None and self._roles[0] != "palette":
            stated = values == self._file.nodata
            missing = stated if missing is None else missing | stated
        return values, None if missing is None else ~missing.all(2)

    def _read(self, numbers: list[int], window: Window) -> np.ndarray:
        x1, y1, x2, y2 = map(int, window)
        spans = (y1, y2), (x1, x2)
        if self._pages:
            return np.dstack([self._pages[number - 1].read(1, window=spans) for number in numbers])
        if self._roles[0] == "palette":
            colours = np.array(list(self._file.colormap(1).values()), np.uint8)
            return colours[:, np.subtract(numbers, 1)][self._file.read(1, window=spans)]
        values = np.empty((y2 - y1, x2 - x1, len(numbers)), self._file.dtypes[0])
        self._file.read(numbers, window=spans, out=values.transpose(2, 0, 1))
        return values
