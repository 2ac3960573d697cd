"""Lets detections find their image again, while a list of them stays as small as their boxes."""

import weakref
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from .bands import Bands, visible
from .framing import size_wh
from .images import ORDINARY, as_pixels
from .scene import Scene, read_scene, scene_of

_MOST_HELD_BYTES = 2**26
# So that `detector(array).plot()` works although nobody else holds the array.
_latest: deque[np.ndarray] = deque(maxlen=4)


def _nothing() -> Any:
    """As a weak reference whose object has gone."""


def _scene(image: Any, bands: Bands) -> Scene:
    if isinstance(image, str | Path):
        return read_scene(Path(image), bands)
    return scene_of(as_pixels(image, bands))


class Origin:
    """A file, which is read again, or an image in memory, for as long as somebody holds it."""

    def __init__(self, source: Any = None, bands: Bands = ORDINARY) -> None:
        self._bands, self._path = bands, None
        self._source = self._pixels = _nothing
        if isinstance(source, str | Path):
            self._path = Path(source).absolute()
        elif source is not None:
            self._source = weakref.ref(source)

    def point_at(self, pixels: np.ndarray) -> None:
        """The image as the model took it."""
        self._pixels = weakref.ref(pixels)

    def hold_briefly(self, pixels: np.ndarray) -> None:
        """Keep the pixels until a few more images have been through a detector."""
        if pixels.nbytes <= _MOST_HELD_BYTES:
            _latest.append(pixels)
            self.point_at(pixels)

    def picture(self, image: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """BGR bytes of this image or of another, reduced if it is a large raster, and its size."""
        if image is None and (pixels := self._pixels()) is not None:
            return visible(pixels), size_wh(pixels)
        if image is None:
            image = self._path or self._source()
        if image is None:
            raise UserError("These detections do not hold their image. Call `plot(image)`.")
        try:
            scene = _scene(image, self._bands)
        except UserError:  # a thermal model's boxes may be wanted on a colour photo
            scene = _scene(image, ORDINARY)
        return scene.picture(), scene.size_wh

    def __reduce__(self) -> tuple[type, tuple[Path | None, Bands]]:
        return type(self), (self._path, self._bands)

    def __repr__(self) -> str:
        return f"Origin({self._path or 'in memory'})"
