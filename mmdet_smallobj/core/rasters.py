"""Reads TIFF and JPEG 2000 through GDAL. OpenCV and Pillow scramble or refuse many of them."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, TiffImagePlugin

from ..errors import UserError
from .depth import to_bytes

# By a file's first bytes. GDAL gets no choice, as some of its drivers read other files and URLs.
_DRIVERS = {
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "GTiff"),
    **dict.fromkeys((b"\0\0\0\x0c", b"\xff\x4f\xff\x51"), "JP2OpenJPEG"),
}
_NAME = "raster"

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


def read_raster(path: Path) -> np.ndarray:
    """As it is stored: (H, W, 3) BGR bytes, or (H, W, 1) grey ones."""
    with _opened(path) as raster:
        if raster.colorinterp[0].name == "palette":
            colours = np.array(list(raster.colormap(1).values()), np.uint8)
            return colours[:, 2::-1][raster.read(1)]
        if "complex" in raster.dtypes[0]:
            raise UserError(f"{path} has complex pixels. Save their magnitude instead.")
        pixels = _pages(raster, path) if raster.subdatasets else None
        if pixels is None:
            pixels = _bands(raster, _visible_bands(raster, path))
        if pixels.dtype == np.uint8:
            return pixels
        missing = (
            np.isnan(pixels)
            if raster.nodata is None
            else np.isnan(pixels) | (pixels == raster.nodata)
        )
    valid = ~missing.all(2)
    pixels = to_bytes(pixels, valid)
    pixels[~valid] = 0
    return pixels


def _bands(raster: Any, numbers: list[int]) -> np.ndarray:
    pixels = np.empty((raster.height, raster.width, len(numbers)), raster.dtypes[0])
    raster.read(numbers, out=pixels.transpose(2, 0, 1))
    return pixels


def _visible_bands(raster: Any, path: Path) -> list[int]:
    """Blue, green and red, or the grey band. A second or fourth band is alpha or infrared."""
    names = [colour.name for colour in raster.colorinterp]
    if {"red", "green", "blue"} <= set(names):
        return [names.index(name) + 1 for name in ("blue", "green", "red")]
    if raster.count <= 4:
        return [1] if raster.count < 3 else [3, 2, 1]
    raise UserError(
        f"{path} has {raster.count} bands, and does not say which are red, green and blue. Save "
        "those three, as with `gdal_translate -b 3 -b 2 -b 1`."
    )


def _pages(raster: Any, path: Path) -> np.ndarray | None:
    """Three grey pages are red, green and blue. None if the later pages are only previews."""
    import rasterio

    with ExitStack() as stack:
        pages = [stack.enter_context(rasterio.open(name)) for name in raster.subdatasets[:4]]
        pages = [page for page in pages if page.shape == raster.shape]
        if len(pages) < 2:
            return None
        if [page.count for page in pages] != [1, 1, 1]:
            raise UserError(f"{path} has {len(raster.subdatasets)} pages. Save each as an image.")
        return np.dstack([page.read(1) for page in reversed(pages)])
