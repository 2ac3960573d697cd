"""A line across the picture, and whether an object has crossed it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import UserError

_CLEAR = 0.25  # the share of its box by which an object's centre must pass the line


class Line:
    """From x1, y1 to x2, y2, in the picture's pixels.

    Attributes:
        directions: the names of the two ways across it, by the nearer axis.
    """

    def __init__(self, ends: Sequence[float]) -> None:
        values = np.ravel(ends).astype(float)
        if len(values) != 4 or not 2 <= np.hypot(*(values[2:] - values[:2])) < 2**30:
            raise UserError(f"A line is x1 y1 x2 y2, two points in pixels, but got {ends}.")
        self.ends = values.reshape(2, 2)
        self._length = np.hypot(*(self.ends[1] - self.ends[0]))
        self._along = (self.ends[1] - self.ends[0]) / self._length
        normal = self._along[::-1] * [1, -1]
        axis = np.abs(normal).argmax()
        self._across = normal * np.sign(normal[axis])
        self.directions = [("left", "right"), ("up", "down")][axis]

    def check_within(self, image: np.ndarray, source: object) -> None:
        height, width = image.shape[:2]
        start, end = self.ends.clip(-(2**30), 2**30).round().astype(int).tolist()
        if not cv2.clipLine((0, 0, width, height), start, end)[0]:
            raise UserError(f"The line {start} to {end} is outside {source}, of {width}×{height}.")

    def place(self, box: np.ndarray) -> tuple[float, float, float]:
        """The centre's share of the way along, its distance across, and how far is clear."""
        centre, size = (box[:2] + box[2:]) / 2 - self.ends[0], box[2:] - box[:2]
        clearance = _CLEAR * size @ np.abs(self._across)
        return centre @ self._along / self._length, centre @ self._across, clearance


@dataclass
class Passage:
    """One object's way past a line. A box that trembles on the line does not cross it.

    Attributes:
        crossed: whether it has crossed in each of the line's two directions.
    """

    crossed: tuple[bool, bool] = (False, False)
    _side: bool | None = None  # where it last stood clear of the line
    _last: tuple[float, float] | None = None
    _between_ends: bool = False  # where its centre last changed sides

    def move(self, along: float, across: float, clearance: float) -> None:
        side = bool(across > 0)
        if self._last is not None and side != (self._last[1] > 0):
            last_along, last_across = self._last
            met = last_along + (along - last_along) * last_across / (last_across - across)
            self._between_ends = 0 <= met <= 1
        self._last = along, across
        if abs(across) > clearance:
            if self._side not in (None, side) and self._between_ends:
                self.crossed = self.crossed[0] or not side, self.crossed[1] or side
            self._side = side
