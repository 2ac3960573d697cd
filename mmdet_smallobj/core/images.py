"""Reads and writes pictures. In memory they are (H, W, 3) BGR bytes, as in OpenCV."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..errors import UserError

PADDING_GREY = 114
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
MOST_PIXELS = 2**30  # OpenCV's own limit

# Pillow's own limit is below an orthophoto's size. It refuses at twice the value.
Image.MAX_IMAGE_PIXELS = MOST_PIXELS


def read_image(path: str | Path) -> np.ndarray:
    """Upright and in colour."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    except cv2.error:
        image_size_wh(Path(path))  # names the cause, if it is the size
        image = None
    if image is None:
        raise UserError(f"{path} cannot be read as an image.")
    if image.dtype not in (np.uint8, np.uint16):
        raise UserError(f"{path} has {image.dtype} pixels. Save it with 8 or 16 bits.")
    return as_bgr(image)


def as_bgr(image: Any) -> np.ndarray:
    """From grey, BGR or BGRA, of 8 or 16 bits."""
    if not (
        isinstance(image, np.ndarray)
        and image.dtype in (np.uint8, np.uint16)
        and image.shape[2:] in ((), (1,), (3,), (4,))
        and image.ndim > 1
        and image.size
    ):
        got = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else image
        raise UserError(
            f"An image is a path, or a uint8 or uint16 array of grey, BGR or BGRA pixels, but got "
            f"{got!s:.80}."
        )
    if image.dtype == np.uint16:
        # Sensors of 10 to 14 bits fill only the low end, which would otherwise come out black.
        bits = max((int(np.atleast_3d(image)[..., :3].max()).bit_length() + 1) // 2 * 2, 8)
        image = cv2.convertScaleAbs(image, alpha=255 / (2**bits - 1))
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(
        image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
    )


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)


def image_header(path: Path) -> tuple[tuple[int, int], int]:
    """The width and height once it is turned upright, and its EXIF orientation."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            tags = image.getexif() if "exif" in image.info else {}
            orientation = tags.get(ExifTags.Base.Orientation, 1)
            return (image.size[::-1] if orientation in (5, 6, 7, 8) else image.size), orientation
    except Image.DecompressionBombError as error:
        raise UserError(f"{path} is over the limit of {MOST_PIXELS:,} pixels.") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read as an image. Replace or remove it.") from error


def image_size_wh(path: Path) -> tuple[int, int]:
    return image_header(path)[0]
