"""The places where a model in training has lately seen objects that are not there."""

from typing import NamedTuple

import numpy as np
import torch

from ..core.boxes import overlap_ious
from ..core.detections import Detections
from ..core.tiles import SLACK, within
from .collage import XYXY

_TOUCHING = 0.1  # from this IoU with a label, a box is a poor find and not a false one
_FIRST, _END, _FRAME, _WEIGHT, _BOX = 0, 1, 2, 3, slice(4, 8)


class View(NamedTuple):
    """A part of a frame, as a test would see it. The frame's point p lies at zoom·p + shift.

    Attributes:
        truth: (G, 4), all of the frame's labels, in the view's pixels.
        filled_wh: how much of the view is the frame. The rest is padding.
    """

    frame: int
    image: np.ndarray
    truth: np.ndarray
    zoom: float
    shift: np.ndarray
    filled_wh: np.ndarray

    def mistakes(self, found: Detections, count: int) -> np.ndarray:
        """The first `count` of `found` that are on no label, as (count, 6): frame, weight and box.

        Rows that are left over have no weight.
        """
        found = found[within(found.boxes, np.append((-SLACK,) * 2, self.filled_wh + SLACK))]
        rows, _, ious = overlap_ious(found.boxes, self.truth)
        near = rows[ious > _TOUCHING]
        false = found[np.setdiff1d(np.arange(len(found)), near)[:count]]
        boxes = (false.boxes - self.shift[XYXY]) / self.zoom
        rows = np.column_stack([np.full(len(false), self.frame), false.scores**2, boxes])
        return np.pad(rows, ((0, count - len(rows)), (0, 0)))


class Mistakes:
    """A ring of boxes in shared memory, which training writes and the loader's workers read.

    Each box is for a range of the run's samples. That range starts after all that the workers may
    have fetched ahead, so what a sample draws does not depend on their timing.
    """

    def __init__(self, capacity: int) -> None:
        self.table = torch.zeros(capacity, 8, dtype=torch.float64).share_memory_()

    def put(self, turn: int, positions: range, rows: np.ndarray) -> None:
        """Each turn has the same number of `rows`, from `View.mistakes`."""
        places = (turn * len(rows) + np.arange(len(rows))) % len(self.table)
        ends = np.tile([positions.start, positions.stop], (len(rows), 1))
        self.table.numpy()[places] = np.hstack([ends, rows])

    def draw(self, position: int, frames: np.ndarray | None) -> tuple[int, np.ndarray] | None:
        """A frame and a box in it for the sample at this position, from any `frames` or all."""
        table = self.table.numpy()
        table = table[(table[:, _FIRST] <= position) & (position < table[:, _END])]
        if frames is not None:
            table = table[np.isin(table[:, _FRAME], frames)]
        chances = table[:, _WEIGHT].cumsum()
        if not chances.any():
            return None
        row = table[chances.searchsorted(np.random.random() * chances[-1], "right")]
        return int(row[_FRAME]), row[_BOX]
