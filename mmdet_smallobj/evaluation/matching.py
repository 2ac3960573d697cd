"""Overlaps and precision curves that the protocols share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..datasets.records import Detections, Record


class Pairs(NamedTuple):
    """Detections and labels that overlap. Both are numbered through all the images."""

    found: np.ndarray
    label: np.ndarray
    intersection: np.ndarray
    found_area: np.ndarray
    label_area: np.ndarray

    @property
    def iou(self) -> np.ndarray:
        return self.intersection / (self.found_area + self.label_area - self.intersection)


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def overlapping_pairs(records: Sequence[Record], results: Sequence[Detections]) -> Pairs:
    """Every detection and label of one image and class whose boxes intersect."""
    parts, found_start, label_start = [], 0, 0
    for record, found in zip(records, results, strict=True):
        # Coordinates first and detections last: long contiguous rows are several times faster.
        a, b = np.ascontiguousarray(found.boxes.T, float), record.boxes.T
        near = record.labels.astype(np.int16)[:, None] == found.labels.astype(np.int16)
        for axis in (0, 1):
            near &= b[axis + 2, :, None] > a[axis]
            near &= b[axis, :, None] < a[axis + 2]
        j, i = np.divmod(np.flatnonzero(near), max(len(found), 1))
        a, b = a.take(i, axis=1), b.take(j, axis=1)
        shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).prod(0)
        columns = i + found_start, j + label_start, shared, area(a.T), area(b.T)
        parts.append([column[shared > 0] for column in columns])
        found_start += len(found)
        label_start += len(record.labels)
    return Pairs(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def precision_envelope(right: np.ndarray) -> np.ndarray:
    """At each right detection of a ranked list, the best precision from there on."""
    ranks = np.flatnonzero(right) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precision[::-1])[::-1]
