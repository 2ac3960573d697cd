"""Images as sources of windows, which can be resampled without ever being held whole."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Protocol, Self

import numpy as np

from .framing import resize_to, size_wh

_FINEST_RATIO = 64  # the largest denominator of a zoom, which is then right to a hundredth
_MOST_SHRINKING = 1024


class Patch(NamedTuple):
    """(H, W, channels) bytes, and (H, W) which of them are valid, or None if all are."""

    pixels: np.ndarray
    valid: np.ndarray | None = None

    def cut(self, window: np.ndarray) -> Self | None:
        """None if nothing in the window is valid."""
        x1, y1, x2, y2 = window
        valid = None if self.valid is None else self.valid[y1:y2, x1:x2]
        if valid is not None and not valid.any():
            return None
        return type(self)(self.pixels[y1:y2, x1:x2], None if np.all(valid) else valid)

    def resized(self, to_wh: np.ndarray) -> Self:
        """A pixel is valid if a part of it is."""
        if self.valid is None:
            return type(self)(resize_to(self.pixels, to_wh))
        valid = resize_to(self.valid[..., None] * np.uint8(255), to_wh) > 0
        return type(self)(resize_to(self.pixels, to_wh), valid)

    def extended(self, to_wh: np.ndarray) -> Self:
        """With its last row and column repeated."""
        right, below = to_wh - size_wh(self.pixels)
        if not right and not below:
            return self
        margins = [(0, below), (0, right)]
        valid = None if self.valid is None else np.pad(self.valid, margins, "edge")
        return type(self)(np.pad(self.pixels, [*margins, (0, 0)], "edge"), valid)


class Source(Protocol):
    """An image of `size_wh`. Missing pixels have the colour `fill`."""

    @property
    def size_wh(self) -> np.ndarray: ...

    @property
    def fill(self) -> np.ndarray | int: ...

    def read(self, window: np.ndarray) -> Patch | None:
        """Of x1, y1, x2, y2 within the image. None if no pixel there is valid."""


@dataclass(frozen=True, eq=False)
class Held:
    """An image in memory."""

    patch: Patch
    fill: np.ndarray | int = 0

    @property
    def size_wh(self) -> np.ndarray:
        return size_wh(self.patch.pixels)

    def read(self, window: np.ndarray) -> Patch | None:
        return self.patch.cut(window)


def whole(source: Source) -> np.ndarray:
    """The window that is all of it."""
    return np.array([0, 0, *source.size_wh])


def relative(window: np.ndarray, corner_xy: np.ndarray) -> np.ndarray:
    return window - np.tile(corner_xy, 2)


def pasted(
    window: np.ndarray, parts: Iterable[tuple[np.ndarray, Patch | None]], fill: np.ndarray | int
) -> Patch | None:
    """The window, from patches and their own windows. What none of them covers is missing."""
    width, height = window[2:] - window[:2]
    pixels, valid = None, np.zeros((height, width), bool)
    for own, patch in parts:
        shared = own.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        if patch is None or (shared[2:] <= shared[:2]).any():
            continue
        if (part := patch.cut(relative(shared, own[:2]))) is None:
            continue
        if (shared == window).all():
            return part
        if pixels is None:
            pixels = np.full((height, width, part.pixels.shape[2]), fill, np.uint8)
        x1, y1, x2, y2 = relative(shared, window[:2])
        pixels[y1:y2, x1:x2] = part.pixels
        valid[y1:y2, x1:x2] = True if part.valid is None else part.valid
    return None if pixels is None else Patch(pixels, None if valid.all() else valid)


class Ratio(NamedTuple):
    """A zoom, across and down, that turns each `before` pixels into just `after`.

    So a window can begin on a pixel of both images, and is resampled as the whole image would be.
    """

    after: np.ndarray
    before: np.ndarray

    @classmethod
    def near(cls, zoom_xy: np.ndarray, size_wh: np.ndarray) -> Self:
        """It leaves an image of that size at least a pixel."""
        zooms = np.maximum(zoom_xy, 1 / np.minimum(size_wh, _MOST_SHRINKING)).tolist()
        ratios = [Fraction(z).limit_denominator(max(_FINEST_RATIO, round(1 / z))) for z in zooms]
        return cls(*np.transpose([ratio.as_integer_ratio() for ratio in ratios]))

    @property
    def zoom_xy(self) -> np.ndarray:
        return self.after / self.before

    def of(self, size_wh: np.ndarray) -> np.ndarray:
        return (size_wh * self.after // self.before).clip(1)


class Zoomed:
    """A source, resampled. About `piece_wh` of its pixels at most are read at once."""

    def __init__(self, source: Source, ratio: Ratio, piece_wh: np.ndarray) -> None:
        self.size_wh, self.fill = ratio.of(source.size_wh), source.fill
        self._source, self._ratio = source, ratio
        self._piece_wh = (-(-piece_wh // ratio.before)) * ratio.after

    def read(self, window: np.ndarray) -> Patch | None:
        return pasted(window, map(self._resampled, self._pieces(window)), self.fill)

    def _pieces(self, window: np.ndarray) -> Iterator[np.ndarray]:
        left, top = window[:2] - window[:2] % self._ratio.after
        width, height = self._piece_wh
        for y in range(top, window[3], height):
            for x in range(left, window[2], width):
                yield np.minimum([x, y, x + width, y + height], np.tile(window[2:], 2))

    def _resampled(self, piece: np.ndarray) -> tuple[np.ndarray, Patch | None]:
        after, before = self._ratio
        if (after == before).all():
            return piece, self._source.read(piece)
        # Interpolation looks one pixel beyond the piece. Averaging does not.
        margin, limit = int((after > before).any()), -(-self._source.size_wh // before)
        first = (piece[:2] // after - margin).clip(0)
        last = np.minimum(-(-piece[2:] * before // after) + margin, limit * before)
        steps = -(-last // before) - first
        end = np.minimum((first + steps) * before, self._source.size_wh)
        patch = self._source.read(np.array([*first * before, *end]))
        patch = patch and patch.extended(steps * before).resized(steps * after)
        return piece, patch and patch.cut(relative(piece, first * after))


class HeldRows:
    """For a file in strips, which decodes its whole width for any window.

    It keeps the latest window's rows, so that the windows beside that one cost nothing more.
    """

    def __init__(self, source: Source) -> None:
        self.size_wh, self.fill, self._source = source.size_wh, source.fill, source
        self._span: tuple[int, int] | None = None
        self._rows: Patch | None = None

    def read(self, window: np.ndarray) -> Patch | None:
        _, top, _, bottom = window.tolist()
        if self._span != (top, bottom):
            self._span, self._rows = (top, bottom), None  # so that two are never held
            self._rows = self._source.read(np.array([0, top, self.size_wh[0], bottom]))
        patch = self._rows and self._rows.cut(relative(window, np.array([0, top])))
        return deepcopy(patch)  # a view would keep all the rows alive
