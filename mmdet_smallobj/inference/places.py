"""Where standing objects were last seen, so that one which comes back into view is known again.

A drone that sways or turns sweeps the same parked cars in and out of its picture many times.
"""

from collections.abc import Container

import numpy as np
from scipy.optimize import linear_sum_assignment
from supervision import box_iou_batch

from .association import with_margin

_SECONDS = 60.0
_LEAST_IOU = 0.25


class Places[T]:
    """Boxes on the ground, in the latest frame's pixels, each with its owner."""

    def __init__(self) -> None:
        self._owners: list[T] = []
        self._centres, self._sizes = np.zeros((2, 0, 2))
        self._times = np.zeros(0)

    def add(self, owner: T, centre: np.ndarray, size_wh: np.ndarray, time: float) -> None:
        self._owners.append(owner)
        self._centres = np.vstack([self._centres, centre])
        self._sizes = np.vstack([self._sizes, size_wh])
        self._times = np.append(self._times, time)

    def move(self, motion: np.ndarray, now: float) -> None:
        """Follow the camera, and forget what is too old to be placed exactly."""
        self._centres = self._centres @ motion[:, :2].T + motion[:, 2]
        self._sizes = self._sizes * np.hypot(*motion[0, :2])
        self._keep(self._times > now - _SECONDS)

    def remove(self, owners: Container[T]) -> None:
        self._keep(np.array([owner not in owners for owner in self._owners], bool))

    def owners_of(self, boxes: np.ndarray, view_wh: tuple[int, ...]) -> dict[int, T]:
        """By row of `boxes`, whose place it is in."""
        places = np.hstack([self._centres - self._sizes / 2, self._centres + self._sizes / 2])
        places = places.clip(0, np.tile(view_wh, 2))
        in_view = np.flatnonzero((places[:, 2:] > places[:, :2]).all(1))
        if not len(boxes) or not len(in_view):
            return {}
        iou = box_iou_batch(with_margin(boxes), with_margin(places[in_view]))
        iou[iou < _LEAST_IOU] = 0
        pairs = zip(*linear_sum_assignment(iou, maximize=True), strict=True)
        return {row: self._owners[in_view[column]] for row, column in pairs if iou[row, column]}

    def _keep(self, kept: np.ndarray) -> None:
        if not kept.all():
            self._owners = [self._owners[row] for row in np.flatnonzero(kept)]
            self._centres, self._sizes = self._centres[kept], self._sizes[kept]
            self._times = self._times[kept]
