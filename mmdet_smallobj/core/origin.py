"""Lets detections find their image again, while a list of them stays as small as their boxes."""

import weakref
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .bands import Bands
from .images import ORDINARY, as_pixels, read_image

_MOST_HELD_BYTES = 2**26
# So that `detector(array).plot()` works although nobody else holds the array.
_latest: deque[np.ndarray] = deque(maxlen=4)


def pixels_of(image: Any, bands: Bands = ORDINARY) -> np.ndarray:
    """From a file's path, an array or a PIL image. By default they are BGR bytes."""
    return read_image(image, bands) if isinstance(image, str | Path) else as_pixels(image, bands)


class Origin:
    """A file, which is read again, or an image in memory, for as long as somebody holds it."""

    def __init__(self, source: str | Path | np.ndarray | Image.Image | None) -> None:
        self._path, self._references = None, []
        if isinstance(source, str | Path):
            self._path = Path(source).absolute()
        elif source is not None:
            self._references.append(weakref.ref(source))

    def hold_briefly(self, pixels: np.ndarray) -> None:
        """Keep the pixels until a few more images have been through a detector."""
        if self._path is None and pixels.nbytes <= _MOST_HELD_BYTES:
            _latest.append(pixels)
            self._references.insert(0, weakref.ref(pixels))

    def image(self) -> Path | np.ndarray | Image.Image | None:
        images = (reference() for reference in self._references)
        return next((image for image in images if image is not None), self._path)

    def __reduce__(self) -> tuple[type, tuple[Path | None]]:
        return type(self), (self._path,)

    def __repr__(self) -> str:
        return f"Origin({self._path or 'in memory'})"
