"""Reads and writes pictures. In memory they are (H, W, 3) BGR bytes, as in OpenCV."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import UserError

PADDING_GREY = 114
RAW_SUFFIX = ".dng"  # for prediction only: labels are drawn on developed pictures
_HEIF_SUFFIXES = frozenset({".heic", ".heif"})
IMAGE_SUFFIXES = _HEIF_SUFFIXES | {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
}
MOST_PIXELS = 2**30  # OpenCV's own limit


class _OurPillowLimit:
    """Pillow's limit is below an orthophoto's size, and there is one for the whole process.

    So ours replaces it only from when a first thread enters until the last one leaves.
    """

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._hosts_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS = self._hosts_limit


_our_pillow_limit = _OurPillowLimit()


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} is over the limit of {MOST_PIXELS:,} pixels.")


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """As `PIL.Image.open`, but under our own size limit, and for HEIC files too."""
    with _our_pillow_limit:
        try:
            with _open_with_pillow(path) as image:
                _check_size(path, *image.size)
                yield image
        except Image.DecompressionBombError as error:
            raise _too_large(path) from error


def _open_with_pillow(path: Path) -> Image.Image:
    if path.suffix.lower() in _HEIF_SUFFIXES:
        import pillow_heif

        if pillow_heif.is_supported(path):  # phones also share JPEG files under this suffix
            try:
                return pillow_heif.HeifImageFile(path)
            except SyntaxError as error:
                raise OSError(str(error)) from error
    return Image.open(path)


def read_image(path: str | Path) -> np.ndarray:
    """Upright and in colour."""
    path = Path(path)
    try:
        if path.suffix.lower() == RAW_SUFFIX:
            image = _read_raw(path)
        elif path.suffix.lower() in _HEIF_SUFFIXES:
            image = _read_heif(path)
        else:
            image = _read_with_opencv(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    if image is None:
        raise UserError(f"{path} cannot be read as an image.")
    if image.dtype not in (np.uint8, np.uint16):
        raise UserError(f"{path} has {image.dtype} pixels. Save it with 8 or 16 bits.")
    return as_bgr(image)


def _read_with_opencv(path: Path) -> np.ndarray | None:
    try:
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image_size_wh(path)  # names the cause, if it is the size
        return None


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
            _check_size(path, raw.sizes.width, raw.sizes.height)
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
        with open_picture(path) as image:
            tags = image.getexif() if "exif" in image.info else {}
            orientation = tags.get(ExifTags.Base.Orientation, 1)
            return (image.size[::-1] if orientation in (5, 6, 7, 8) else image.size), orientation
    except OSError as error:
        raise UserError(f"{path} cannot be read as an image. Replace or remove it.") from error


def image_size_wh(path: Path) -> tuple[int, int]:
    return image_header(path)[0]
