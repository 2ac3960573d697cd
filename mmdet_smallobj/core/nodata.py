"""Spares the network an image's missing pixels, and drops what it sees in them."""

import cv2
import numpy as np

from .boxes import area, centres
from .framing import STRIDE

_CONTEXT = 32  # pixels of nodata that the network still sees around the valid ones
# Of a tile's side. A runtime takes as long to prepare for a new shape as to run a whole tile.
_TRIMMED_SHARES = np.array([[0.25], [0.5], [1]])
_LEAST_SURROUNDINGS = 4  # pixels
_AMID = 2 / 3  # of a box and its surroundings. One at a straight border has three quarters.


def around_valid(valid: np.ndarray, tile_wh: np.ndarray) -> np.ndarray:
    """The window within a tile that the network has to see, on the network's own grid."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(valid).view(np.uint8))
    first = (np.array([x, y]) - _CONTEXT).clip(0) // STRIDE * STRIDE
    last = np.minimum(
        -(-(np.array([x + width, y + height]) + _CONTEXT) // STRIDE) * STRIDE, tile_wh
    )
    sides = np.ceil(_TRIMMED_SHARES * tile_wh / STRIDE).astype(int) * STRIDE
    size_wh = np.where(sides >= last - first, sides, tile_wh).min(0)
    first = np.minimum(first, tile_wh - size_wh)
    return np.array([*first, *first + size_wh])


def on_valid(boxes: np.ndarray, valid: np.ndarray, may_be_a_colour: bool) -> np.ndarray:
    """Which boxes have their centre or half their area on valid pixels.

    Where nodata `may_be_a_colour`, a box with valid pixels around it counts too: a white car in a
    file whose nodata is 255 is a small hole among them.
    """
    sums = _running_sums(valid)
    middles = np.floor(centres(boxes))
    kept = _share(np.hstack([middles, middles + 1]), sums) > 0
    kept |= _share(boxes, sums) >= 0.5
    if may_be_a_colour:
        kept |= _share(_with_surroundings(boxes), sums) > 0.5
    return kept


def amid_valid(boxes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Which boxes lie well within the valid pixels. In an overview, an island looks like a car."""
    return _share(_with_surroundings(boxes), _running_sums(valid)) > _AMID


def _with_surroundings(boxes: np.ndarray) -> np.ndarray:
    margins = np.maximum((boxes[:, 2:] - boxes[:, :2]) / 2, _LEAST_SURROUNDINGS)
    return boxes + np.hstack([-margins, margins])


def _running_sums(valid: np.ndarray) -> np.ndarray:
    return cv2.integral(np.ascontiguousarray(valid).view(np.uint8))


def _share(boxes: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Of each box's part within the image, from the image's running `sums`."""
    height, width = np.subtract(sums.shape, 1)
    inside = np.rint(boxes).clip(0, [width, height] * 2).astype(int)
    x1, y1, x2, y2 = inside.T
    return (sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]) / area(inside).clip(1)
