"""Opens a file with GDAL, which sees that file and its own sidecars, and nothing else.

Left to itself, GDAL opens whatever a file or its sidecars name, on this machine or on the network.
Here Python opens each file for it, which also lets a name hold any bytes.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import UserError
from .place import LOCAL_GRID, Place

# By a file's first bytes. GDAL gets no choice, as some of its drivers read other files and URLs.
_DRIVERS = {
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "GTiff"),
    **dict.fromkeys((b"\0\0\0\x0c", b"\xff\x4f\xff\x51"), "JP2OpenJPEG"),
    b"\xff\xd8\xff": "JPEG",
    b"\x89PNG": "PNG",
}
# These replace a file's suffix.
WORLD_FILES = {
    *(".tfw", ".tifw", ".tiffw", ".j2w", ".jp2w", ".wld"),
    *(".jgw", ".jpw", ".jpgw", ".jpegw", ".pgw", ".pngw"),
}
CRS_FILE = ".prj"
# These follow it.
METADATA_FILE = ".aux.xml"
TIFF_SIDECARS = {".ovr", ".msk", ".msk.ovr"}
_STEM = "raster"

warnings.filterwarnings("ignore", "Dataset has no geotransform", module="rasterio")


def driver_of(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(4)
    return _DRIVERS.get(start) or _DRIVERS.get(start[:3])


def may_have_place(path: Path) -> bool:
    """Of a JPEG or a PNG: whether there is a sidecar that could place it. This needs no GDAL."""
    sidecars = [path.with_suffix(s) for suffix in WORLD_FILES for s in _cases(suffix)]
    return any(map(os.path.isfile, [*sidecars, path.with_name(path.name + METADATA_FILE)]))


def _cases(suffix: str) -> tuple[str, str]:
    return suffix, suffix.upper()


class RasterFile:
    """A file's datasets: itself, its pages and its overviews. Use it in one thread."""

    def __init__(self, path: Path, with_sidecars: bool = True) -> None:
        self.path, self.driver = path, driver_of(path)
        self._suffix = path.suffix if path.suffix[1:].isalnum() and path.suffix.isascii() else ""
        self._datasets: dict[tuple[int | None, int | None], Any] = {}
        self._tiff_sidecars = _plain_tiffs_beside(path) if with_sidecars else []

    def dataset(self, overview: int | None = None, page: int | None = None) -> Any:
        """Overviews count from 0, and pages from 1."""
        import rasterio

        if (overview, page) not in self._datasets:
            if page is not None:
                opened = rasterio.open(f"GTIFF_DIR:{page}:{self.dataset().name}", driver="GTiff")
            elif overview is not None:
                opened = rasterio.open(
                    self.dataset().name, "r", self.driver, overview_level=overview
                )
            else:
                opened = rasterio.open(_STEM + self._suffix, driver=self.driver, opener=self._open)
            self._datasets[overview, page] = opened
            if opened.get_tag_item("OVERVIEW_FILE", "OVERVIEWS") is not None:
                raise UserError(
                    f"{self.path} or its {METADATA_FILE} names another file as its overviews. "
                    f"Remove that entry, and keep overviews in the file or in {self.path.name}.ovr."
                )
        return self._datasets[overview, page]

    def close(self) -> None:
        """Frees the blocks that GDAL has decoded. A dataset that is asked for opens again."""
        while self._datasets:
            self._datasets.popitem()[1].close()

    def place(self) -> Place | None:
        """Of the pixels as they are stored."""
        transform, crs = self.dataset().transform, self.dataset().crs or self._crs_beside()
        if transform.is_identity or transform.is_degenerate:
            return None
        return Place(crs.to_wkt() if crs else LOCAL_GRID, tuple(transform)[:6])

    def _crs_beside(self) -> Any:
        """A world file holds no CRS, so photogrammetry programs write a .prj with it."""
        from rasterio import crs, errors

        for path in filter(os.path.isfile, map(self.path.with_suffix, _cases(CRS_FILE))):
            try:
                return crs.CRS.from_wkt(path.read_text("utf-8-sig", "replace"))
            except errors.CRSError as error:
                raise UserError(f"{path} is not a CRS in WKT. Replace or remove it.") from error
        return None

    def _open(self, name: str, mode: str = "rb") -> IO[bytes]:
        if name == _STEM + self._suffix:
            return self.path.open("rb")
        ending = name.removeprefix(_STEM)
        added = ending.removeprefix(self._suffix).lower()
        if name.startswith(_STEM) and "r" in mode and "/" not in name:
            sidecar = self.path.with_name(self.path.stem + ending)
            is_text = ending.lower() in WORLD_FILES or added == METADATA_FILE
            if (is_text and sidecar.is_file()) or sidecar in self._tiff_sidecars:
                return sidecar.open("rb")
        raise FileNotFoundError(name)


def _plain_tiffs_beside(path: Path) -> list[Path]:
    """Its masks and overviews. GDAL would open them with any driver, so each is checked first."""
    sidecars = [path.with_name(path.name + s) for suffix in TIFF_SIDECARS for s in _cases(suffix)]
    sidecars = list(filter(os.path.isfile, sidecars))
    for sidecar in sidecars:
        if driver_of(sidecar) != "GTiff":
            raise UserError(f"{sidecar} is not a TIFF. Replace or remove it.")
        with open_file(sidecar, with_sidecars=False) as file:
            file.dataset()
    return sidecars


@contextmanager
def open_file(path: Path, with_sidecars: bool = True) -> Iterator[RasterFile]:
    import rasterio

    try:
        # The environment sends GDAL's and libtiff's warnings to the log.
        with rasterio.Env(), closing(RasterFile(path, with_sidecars)) as file:
            yield file
    except rasterio.errors.RasterioError as error:
        raise UserError(f"{path} cannot be read as an image. Replace or remove it.") from error
    except OSError as error:
        raise UserError(f"{error.filename or path}: {error.strerror}.") from error
