"""Opens a file with GDAL, which sees that file and its own sidecars, and nothing else.

Left to itself, GDAL opens whatever a file or its sidecars name, on this machine or on the network.
Here Python opens each file for it, which also lets a name hold any bytes.
"""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from ..errors import UserError
from . import sidecars
from .place import LOCAL_GRID, Place

# By a file's first bytes. GDAL gets no choice, as some of its drivers read other files and URLs.
_DRIVERS = {
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "GTiff"),
    **dict.fromkeys((b"\0\0\0\x0c", b"\xff\x4f\xff\x51"), "JP2OpenJPEG"),
    b"\xff\xd8\xff": "JPEG",
    b"\x89PNG": "PNG",
}
_NAME = "raster.tif"  # by which GDAL knows any file, whatever its kind

warnings.filterwarnings("ignore", "Dataset has no geotransform", module="rasterio")


def driver_of(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(4)
    return _DRIVERS.get(start) or _DRIVERS.get(start[:3])


class RasterFile:
    """A file's datasets: itself, its pages and its overviews. Use it in one thread."""

    def __init__(self, path: Path, with_sidecars: bool = True) -> None:
        self.path, self.driver = path, driver_of(path)
        self._datasets: dict[tuple[int | None, int | None], Any] = {}
        beside = (
            [*sidecars.metadata_files(path), *_plain_tiffs_beside(path)] if with_sidecars else []
        )
        self._files = {_NAME + file.name.removeprefix(path.name): file for file in [path, *beside]}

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
                opened = rasterio.open(_NAME, driver=self.driver, opener=self._open)
            self._datasets[overview, page] = opened
            if opened.get_tag_item("OVERVIEW_FILE", "OVERVIEWS") is not None:
                raise UserError(
                    f"{self.path} or its {sidecars.METADATA} names another file as its overviews. "
                    f"Remove that entry, and keep overviews in the file or in {self.path.name}.ovr."
                )
        return self._datasets[overview, page]

    def close(self) -> None:
        while self._datasets:
            self._datasets.popitem()[1].close()

    def place(self) -> Place | None:
        """Of the pixels as they are stored."""
        transform = self.dataset().transform
        if transform.is_identity:
            transform = sidecars.transform_beside(self.path)
        if transform is None or transform.is_degenerate:
            return None
        crs = self.dataset().crs or sidecars.crs_beside(self.path)
        return Place(crs.to_wkt() if crs else LOCAL_GRID, tuple(transform)[:6])

    def _open(self, name: str, mode: str = "rb") -> IO[bytes]:
        if name not in self._files:
            raise FileNotFoundError(name)
        return self._files[name].open("rb")


def _plain_tiffs_beside(path: Path) -> list[Path]:
    """Its masks and overviews. GDAL would open them with any driver, so each is checked first."""
    tiffs = sidecars.masks_and_overviews(path)
    for sidecar in tiffs:
        if driver_of(sidecar) != "GTiff":
            raise UserError(f"{sidecar} is not a TIFF. Replace or remove it.")
        with open_file(sidecar, with_sidecars=False) as file:
            file.dataset()
    return tiffs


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
