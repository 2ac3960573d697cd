"""Reads and writes pictures. In memory they are (H, W, 3) BGR bytes, as in OpenCV."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..errors import UserError
from . import rasters
from .depth import to_bytes
from .headers import (
    HEIF_SUFFIXES,
    RAW_SUFFIX,
    SIDEWAYS,
    check_size,
    image_header,
    image_size_wh,
    open_picture,
)

PADDING_GREY = 114


def read_image(path: str | Path) -> np.ndarray:
    """Upright and in colour."""
    path = Path(path)
    try:
        if path.suffix.lower() == RAW_SUFFIX:
            image = _read_raw(path)
        elif path.suffix.lower() in HEIF_SUFFIXES:
            image = _read_heif(path)
        elif rasters.is_raster(path):
            image = _read_raster(path)
        else:
            image = _read_with_opencv(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    if image is None:
        raise UserError(f"{path} cannot be read as an image.")
    return as_bgr(image)


def _read_with_opencv(path: Path) -> np.ndarray | None:
    try:
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image_size_wh(path)  # names the cause, if it is the size
        return None


def _read_raster(path: Path) -> np.ndarray:
    orientation = image_header(path)[1]
    pixels = rasters.read_raster(path)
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


def as_bgr(image: Any) -> np.ndarray:
    """From a PIL image, or an array of grey, BGR or BGRA, of 8 or 16 bits."""
    if isinstance(image, Image.Image):
        image = _pixels(image)
    if not (
        isinstance(image, np.ndarray)
        and image.dtype in (np.uint8, np.uint16)
        and image.shape[2:] in ((), (1,), (3,), (4,))
        and image.ndim > 1
        and image.size
    ):
        got = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else image
        raise UserError(
            "An image is a path, a PIL image, or a uint8 or uint16 array of grey, BGR or BGRA "
            f"pixels, but got {got!s:.80}."
        )
    if image.dtype == np.uint16:
        image = to_bytes(np.atleast_3d(image)[..., :3])
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(
        image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
    )


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
