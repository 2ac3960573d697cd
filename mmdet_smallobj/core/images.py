"""Reads and writes pictures. In memory they are (H, W, 3) BGR bytes, or a model's own bands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..errors import UserError
from . import rasters
from .bands import COLOUR, GREY, Bands, unnamed
from .depth import sample_of
from .headers import (
    HEIF_SUFFIXES,
    RAW_SUFFIX,
    SIDEWAYS,
    check_size,
    image_header,
    image_size_wh,
    open_picture,
    place_of,
)
from .raster_image import RasterImage
from .records import Record

PADDING_GREY = 114
ORDINARY = Bands()
_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH


def read_image(
    path: str | Path, bands: Bands = ORDINARY, window: rasters.Window | None = None
) -> np.ndarray:
    """Upright, and by default whole and in colour."""
    path = Path(path)
    if is_raster(path):
        return _read_raster(path, bands, window)
    return _cut(as_pixels(decode(path), bands, path), window)


def read_record(record: Record, bands: Bands = ORDINARY) -> np.ndarray:
    """The pixels that a record's labels lie on."""
    return read_image(str(record.image), bands, record.window)


def ground_xy(path: Path) -> np.ndarray | None:
    """The metres that a pixel covers across and down, if the file is georeferenced."""
    place = place_of(path)
    return place.ground_xy(image_size_wh(path)) if place else None


def is_raster(path: Path) -> bool:
    """Whether GDAL reads it."""
    with _naming(path):
        return path.suffix.lower() != RAW_SUFFIX and rasters.is_raster(path)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error


def decode(path: Path) -> np.ndarray:
    """Any picture but a raster: upright, as grey or BGR, in its own depth."""
    with _naming(path):
        if path.suffix.lower() == RAW_SUFFIX:
            image = _read_raw(path)
        elif path.suffix.lower() in HEIF_SUFFIXES:
            image = _read_heif(path)
        else:
            image = _read_with_opencv(path)
    if image is None:
        raise UserError(f"{path} cannot be read as an image.")
    return image


def _cut(pixels: np.ndarray, window: rasters.Window | None) -> np.ndarray:
    if window is None:
        return pixels
    x1, y1, x2, y2 = window
    return np.ascontiguousarray(pixels[y1:y2, x1:x2])


def _read_with_opencv(path: Path) -> np.ndarray | None:
    try:
        return cv2.imdecode(np.fromfile(path, np.uint8), _AS_STORED)
    except cv2.error:
        image_size_wh(path)  # names the cause, if it is the size
        return None


def _read_raster(path: Path, bands: Bands, window: rasters.Window | None) -> np.ndarray:
    orientation = image_header(path)[1]
    with rasters.open_raster(path) as raster:
        x1, y1, x2, y2 = window if window and orientation == 1 else (0, 0, *raster.size_wh)
        check_size(path, x2 - x1, y2 - y1)
        pixels, _ = RasterImage(raster, bands).read((x1, y1, x2, y2))
    return pixels if orientation == 1 else _cut(turned(pixels, orientation), window)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels, turned as their EXIF orientation says."""
    pixels = pixels.swapaxes(0, 1) if orientation in SIDEWAYS else pixels
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::down, ::across])


def _read_heif(path: Path) -> np.ndarray | None:
    try:
        with open_picture(path) as picture:
            return _pixels(picture)
    except (OSError, ValueError, EOFError, RuntimeError, SyntaxError) as error:
        if getattr(error, "errno", None):  # the file system's fault, and not the content's
            raise
        return None


def _read_raw(path: Path) -> np.ndarray | None:
    """Developed with the camera's white balance."""
    import rawpy

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            check_size(path, raw.sizes.width, raw.sizes.height)
            return cv2.cvtColor(raw.postprocess(use_camera_wb=True), cv2.COLOR_RGB2BGR)
    except rawpy.LibRawError:
        return None


def _pixels(picture: Image.Image) -> np.ndarray:
    """Upright, in OpenCV's order. Grey of more than 8 bits keeps its depth."""
    upright = ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I;16"):
        return np.asarray(upright).astype(np.uint16)
    if upright.mode in ("I", "F"):
        return np.asarray(upright)
    return np.ascontiguousarray(np.asarray(upright.convert("RGB"))[..., ::-1])


def as_pixels(image: Any, bands: Bands = ORDINARY, source: object = "The image") -> np.ndarray:
    """From a PIL image or an array, which is grey, BGR or BGRA unless the model has other bands."""
    image = np.atleast_3d(_checked(image, bands))
    count, numbers = image.shape[2], bands.numbers
    if count == 3 and image.dtype == np.uint8 and numbers is None and bands.names == COLOUR:
        return image
    if count == 1:
        names: Any = GREY
    elif count == 3 or numbers is None:
        image, names = image[..., 2::-1], COLOUR
    else:
        names = [unnamed(number + 1) for number in range(count)]
    values = image.take(np.subtract(bands.find(names, source), 1), axis=2)
    if values.dtype != np.uint8:
        values = bands.scaling_for(sample_of(values), source)(values)
    return bands.arranged(values, source)


def _checked(image: Any, bands: Bands) -> np.ndarray:
    if isinstance(image, Image.Image):
        image = _pixels(image)
    is_array = isinstance(image, np.ndarray)
    depths = [np.uint8, np.uint16, *([bands.scaling.dtype] if bands.scaling else [])]
    if is_array and image.dtype in depths and image.ndim in (2, 3) and image.size:
        usual = image.shape[2:] in ((), (1,), (3,), (4,))
        if usual or bands.numbers is not None:
            return image
    got = f"{image.dtype} of shape {image.shape}" if is_array else image
    raise UserError(
        "An image is a path, a PIL image, or a uint8 or uint16 array of grey, BGR or BGRA "
        f"pixels, but got {got!s:.80}."
    )


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
