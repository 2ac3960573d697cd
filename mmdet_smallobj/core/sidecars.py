"""The small files that lie beside an image, and say where it is or which of it is valid."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import UserError

# These replace the image's suffix.
_WORLD_FILES = {
    **dict.fromkeys((".tif", ".tiff"), (".tfw", ".tifw", ".tiffw")),
    **dict.fromkeys((".jpg", ".jpeg", ".jfif"), (".jgw", ".jpw", ".jpgw", ".jpegw")),
    ".png": (".pgw", ".pngw"),
    ".jp2": (".j2w", ".jp2w"),
}
_ANY_WORLD_FILE, _CRS = ".wld", ".prj"
# These follow it.
METADATA = ".aux.xml"
_TIFFS = (".ovr", ".msk", ".msk.ovr")
SIDECAR_SUFFIXES = {_ANY_WORLD_FILE, _CRS, *_TIFFS}.union(*_WORLD_FILES.values())


def _beside(path: Path, stem: str, endings: Iterable[str]) -> list[Path]:
    names = (stem + cased for ending in endings for cased in (ending, ending.upper()))
    return list(filter(os.path.isfile, map(path.with_name, names)))  # which takes any length


def _world_files(path: Path) -> list[Path]:
    return _beside(path, path.stem, [*_WORLD_FILES.get(path.suffix.lower(), ()), _ANY_WORLD_FILE])


def metadata_files(path: Path) -> list[Path]:
    return _beside(path, path.name, [METADATA])


def masks_and_overviews(path: Path) -> list[Path]:
    return _beside(path, path.name, _TIFFS)


def may_place(path: Path) -> bool:
    """Whether any of them could say where the image is. This needs no GDAL."""
    return bool(_world_files(path) or metadata_files(path))


def transform_beside(path: Path) -> Any:
    """From a world file, as an `Affine`. None if there is none."""
    import affine

    for file in _world_files(path):
        try:
            return affine.loadsw(file.read_text("utf-8-sig").replace(",", "."))
        except ValueError as error:
            raise UserError(f"{file} is not a world file, which holds six numbers.") from error
    return None


def crs_beside(path: Path) -> Any:
    """A world file holds no CRS, so photogrammetry programs write a .prj with it."""
    from rasterio import crs, errors

    for file in _beside(path, path.stem, [_CRS]):
        try:
            return crs.CRS.from_wkt(file.read_text("utf-8-sig", "replace"))
        except errors.CRSError as error:
            raise UserError(f"{file} is not a CRS in WKT. Replace or remove it.") from error
    return None
