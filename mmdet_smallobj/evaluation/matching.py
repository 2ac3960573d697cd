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
        a, b = found.boxes.astype(float), record.boxes
        near = found.labels[:, None] == record.labels
        near &= a[:, 0, None] < b[:, 2]
        near &= a[:, 2, None] > b[:, 0]
        i, j = np.nonzero(near)
        a, b = a[i], b[j]
        sides = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0)
        shared = sides[:, 0] * sides[:, 1]
        columns = i + found_start, j + label_start, shared, area(a), area(b)
        parts.append([column[shared > 0] for column in columns])
        found_start += len(found)
        label_start += len(record.labels)
    return Pairs(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def precision_envelope(right: np.ndarray) -> np.ndarray:
    """At each right detection of a ranked list, the best precision from there on."""
    ranks = np.flatnonzero(right) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precision[::-1])[::-1]
