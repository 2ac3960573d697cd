"""Folder listings, text and image sizes, for all readers."""

from collections.abc import Collection
from pathlib import Path

from PIL import ExifTags, Image

from ..errors import UserError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


def is_wanted(path: Path, suffixes: Collection[str]) -> bool:
    """Whether the file has one of `suffixes`, in any case, and is not hidden litter like `._x`."""
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


def files_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The wanted files of a folder, in order of name. A folder that is not there has none."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), key=str) if folder.is_dir() else ():
        if is_wanted(path, suffixes) and found.setdefault(path.stem, path) != path:
            raise UserError(f"{path} and {found[path.stem].name} share a name. Remove one.")
    return found


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def image_size_wh(path: Path) -> tuple[int, int]:
    """The size that the image has once it is turned upright, from its header alone."""
    try:
        with Image.open(path) as image:
            turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if turned else image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image. Replace or remove it.") from error
