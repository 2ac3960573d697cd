"""One image as a model is to see it: in memory or, if it is a large raster, still in its file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .bands import Bands, visible
from .framing import size_wh
from .headers import check_size, image_header, place_of
from .images import is_raster, read_image, turned
from .place import Place
from .raster_image import RasterImage
from .rasters import Overview, open_raster
from .windows import Held, HeldRows, Patch, Ratio, Source, Zoomed, whole

MOST_HELD = 2**23  # pixels. A larger raster is read by windows.
_MOST_DRAWN = 2**25  # pixels, of such a raster's picture
_PIECE = 2048  # the side of the square that is decoded at once
_UNSMOOTH_MARGIN = 2  # an overview that leaves pixels out is still averaged by this much


@dataclass(frozen=True, eq=False)
class View:
    """How a scene is brought to a zoom: from which of its copies, and by what ratio."""

    overview: int | None
    from_wh: np.ndarray
    ratio: Ratio

    @property
    def size_wh(self) -> np.ndarray:
        return self.ratio.of(self.from_wh)

    @property
    def extent_wh(self) -> np.ndarray:
        """The size with its fractions of a pixel, which boxes are scaled by."""
        return self.from_wh * self.ratio.zoom_xy


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Upright, and in a model's bands.

    Attributes:
        nodata_colour: what missing pixels look like, if an object may look the same.
        ground_xy: the metres that a pixel covers across and down, if that is known.
    """

    size_wh: np.ndarray
    nodata_colour: np.ndarray | None = None
    place: Place | None = None
    ground_xy: np.ndarray | None = None

    @property
    def fill(self) -> np.ndarray | int:
        return 0 if self.nodata_colour is None else self.nodata_colour

    def view(self, zoom_xy: np.ndarray) -> View:
        return View(None, self.size_wh, Ratio.near(zoom_xy, self.size_wh))

    @contextmanager
    def opened(self, view: View) -> Iterator[Source]:
        raise NotImplementedError

    def pixels(self) -> np.ndarray:
        """All of them, at full size."""
        raise NotImplementedError

    def reduced(self) -> Patch:
        """All of it, at a size that is safe to hold."""
        raise NotImplementedError

    def picture(self) -> np.ndarray:
        return visible(self.reduced().pixels)


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldScene(Scene):
    patch: Patch

    @contextmanager
    def opened(self, view: View) -> Iterator[Source]:
        yield Zoomed(Held(self.patch, self.fill), view.ratio, self.size_wh)

    def pixels(self) -> np.ndarray:
        return self.patch.pixels

    def reduced(self) -> Patch:
        return self.patch


@dataclass(frozen=True, eq=False, kw_only=True)
class RasterScene(Scene):
    path: Path
    bands: Bands
    overviews: list[Overview]

    def view(self, zoom_xy: np.ndarray) -> View:
        """From the smallest overview that has all the detail that the zoom keeps."""
        wanted_wh = np.floor(self.size_wh * zoom_xy)
        fine_enough = [
            each
            for each in self.overviews
            if (each.size_wh >= wanted_wh * (0.99 if each.is_smooth else _UNSMOOTH_MARGIN)).all()
        ]
        if not fine_enough:
            return super().view(zoom_xy)
        overview = min(fine_enough, key=lambda each: each.size_wh)
        from_wh = np.array(overview.size_wh)
        return View(overview.level, from_wh, Ratio.near(zoom_xy * self.size_wh / from_wh, from_wh))

    @contextmanager
    def opened(self, view: View) -> Iterator[Source]:
        with open_raster(self.path) as raster:
            stored = _Stored(RasterImage(raster, self.bands), view, self.fill)
            width = view.from_wh[0]
            if view.overview is not None or raster.block_wh[0] < width:
                yield Zoomed(stored, view.ratio, np.full(2, _PIECE))
                return
            rows_wh = np.array([width, math.ceil(_PIECE**2 / width)])
            if view.ratio.zoom_xy.prod() <= 1:  # the rows are held at whichever size is smaller
                yield HeldRows(Zoomed(stored, view.ratio, rows_wh))
            else:
                rows = HeldRows(Zoomed(stored, super().view(np.ones(2)).ratio, rows_wh))
                yield Zoomed(rows, view.ratio, view.from_wh)

    def pixels(self) -> np.ndarray:
        return read_image(self.path, self.bands)

    def reduced(self) -> Patch:
        # By a whole factor, which is several times faster to average.
        factor = math.ceil(math.sqrt(self.size_wh.prod() / _MOST_DRAWN))
        view = self.view(np.full(2, 1 / factor))
        with self.opened(view) as source:
            patch = source.read(whole(source))
        shape = (*view.size_wh[::-1], self.bands.channels)
        return patch or Patch(np.full(shape, self.fill, np.uint8), np.zeros(shape[:2], bool))


@dataclass(frozen=True, eq=False)
class _Stored:
    """An open raster's pixels, or one of its overviews."""

    image: RasterImage
    view: View
    fill: np.ndarray | int

    @property
    def size_wh(self) -> np.ndarray:
        return self.view.from_wh

    def read(self, window: np.ndarray) -> Patch | None:
        if self.view.overview is None and self.image.is_blank(window.tolist()):
            return None
        pixels, valid = self.image.read(window.tolist(), self.view.overview)
        return Patch(pixels, valid) if valid is None or valid.any() else None


def scene_of(pixels: np.ndarray, ground_xy: np.ndarray | None = None) -> HeldScene:
    return HeldScene(size_wh=size_wh(pixels), patch=Patch(pixels), ground_xy=ground_xy)


def read_scene(path: Path, bands: Bands) -> Scene:
    """Only a large raster's pixels are left for later."""
    if not is_raster(path):
        pixels = read_image(path, bands)
        return HeldScene(patch=Patch(pixels), **_placed(path, size_wh(pixels)))
    upright_wh, orientation = image_header(path)
    facts = _placed(path, np.array(upright_wh))
    with open_raster(path) as raster:
        image = RasterImage(raster, bands)
        facts["nodata_colour"] = image.nodata_colour
        if math.prod(upright_wh) > MOST_HELD and orientation == 1:
            overviews = raster.overviews()
            return RasterScene(path=path.absolute(), bands=bands, overviews=overviews, **facts)
        check_size(path, *upright_wh)
        pixels, valid = image.read((0, 0, *raster.size_wh))
    valid = None if valid is None else turned(valid, orientation)
    return HeldScene(patch=Patch(turned(pixels, orientation), valid), **facts)


def _placed(path: Path, size_wh: np.ndarray) -> dict[str, Any]:
    place = place_of(path)
    ground_xy = place.ground_xy(size_wh) if place else None
    return {"size_wh": size_wh, "place": place, "ground_xy": ground_xy}
