"""What a picture's file says of itself. Reading labels needs only this, and not OpenCV."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from PIL import ExifTags, Image

from ..errors import UserError
from . import rasters, sidecars
from .borrowed import Borrowed
from .place import Place
from .raster_file import driver_of, open_file

RAW_SUFFIX = ".dng"  # for prediction only: labels are drawn on developed pictures
HEIF_SUFFIXES = frozenset({".heic", ".heif"})
IMAGE_SUFFIXES = HEIF_SUFFIXES | {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp"),
    *(".tif", ".tiff", ".jp2"),
}
MOST_PIXELS = 2**30  # OpenCV's own limit
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap the width and the height

# Pillow's own limit is below an orthophoto's size.
_our_pillow_limit = Borrowed(
    MOST_PIXELS, lambda: Image.MAX_IMAGE_PIXELS, partial(setattr, Image, "MAX_IMAGE_PIXELS")
)


def check_size(path: Path, width: int, height: int) -> None:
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
                check_size(path, *image.size)
                yield image
        except Image.DecompressionBombError as error:
            raise _too_large(path) from error


def _open_with_pillow(path: Path) -> Image.Image:
    if path.suffix.lower() in HEIF_SUFFIXES:
        import pillow_heif

        if pillow_heif.is_supported(path):  # phones also share JPEG files under this suffix
            try:
                return pillow_heif.HeifImageFile(path)
            except SyntaxError as error:
                raise OSError(str(error)) from error
    return Image.open(path)


def image_header(path: Path) -> tuple[tuple[int, int], int]:
    """The width and height once it is turned upright, and its EXIF orientation."""
    try:
        if path.suffix.lower() != RAW_SUFFIX and rasters.is_raster(path):
            size_wh, orientation = rasters.raster_header(path)
        else:
            with open_picture(path) as image:
                tags = image.getexif() if "exif" in image.info else {}
                size_wh, orientation = image.size, tags.get(ExifTags.Base.Orientation, 1)
    except OSError as error:
        raise UserError(f"{path} cannot be read as an image. Replace or remove it.") from error
    return (size_wh[::-1] if orientation in SIDEWAYS else size_wh), orientation


def place_of(path: Path) -> Place | None:
    """Where the upright image lies, by its own tags or by a world file or .aux.xml beside it."""
    try:
        if path.suffix.lower() == RAW_SUFFIX or driver_of(path) is None:
            return None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    if not rasters.is_raster(path) and not sidecars.may_place(path):
        return None
    with open_file(path) as file:
        place, stored_wh = file.place(), file.dataset().shape[::-1]
    return place and place.upright(image_header(path)[1], stored_wh)


def image_size_wh(path: Path) -> tuple[int, int]:
    return image_header(path)[0]
