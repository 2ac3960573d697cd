"""Overlaps and precision curves that the protocols share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.boxes import area, iou, overlaps
from ..core.detections import Detections
from ..core.records import Record


class Pairs(NamedTuple):
    """Detections and labels that overlap. Both are numbered through all the images."""

    found: np.ndarray
    label: np.ndarray
    intersection: np.ndarray
    found_area: np.ndarray
    label_area: np.ndarray

    @property
    def iou(self) -> np.ndarray:
        return iou(self.intersection, self.found_area, self.label_area)


def overlapping_pairs(
    records: Sequence[Record], results: Sequence[Detections], any_class: bool = False
) -> Pairs:
    """Every detection and label of one image and class whose boxes intersect."""
    parts, found_start, label_start = [], 0, 0
    for record, found in zip(records, results, strict=True):
        i, j, shared = overlaps(found.boxes, record.boxes)
        if not any_class:
            same = found.labels[i] == record.labels[j]
            i, j, shared = i[same], j[same], shared[same]
        areas = area(found.boxes.astype(float))[i], area(record.boxes)[j]
        parts.append([i + found_start, j + label_start, shared, *areas])
        found_start += len(found)
        label_start += len(record.labels)
    return Pairs(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def match_greedily(found: np.ndarray, label: np.ndarray, count: int) -> np.ndarray:
    """The label of each of `count` detections, or -1, when pairs are taken greedily in order.

    A pair that is the first for both its detection and its label is certain, so each round takes
    all of those at once.
    """
    matched = np.full(count, -1)
    taken = np.zeros(label.max(initial=0) + 1, bool)
    while len(found):
        position = np.arange(len(found))
        first_for_label = np.full(len(taken), len(found))
        np.minimum.at(first_for_label, label, position)
        certain = (first_for_label[label] == position) & (np.diff(found, prepend=-1) != 0)
        matched[found[certain]], taken[label[certain]] = label[certain], True
        free = (matched[found] < 0) & ~taken[label]
        found, label = found[free], label[free]
    return matched


def precision_envelope(right: np.ndarray) -> np.ndarray:
    """At each right detection of a ranked list, the best precision from there on."""
    ranks = np.flatnonzero(right) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precision[::-1])[::-1]


def precision_at(recalls: np.ndarray, right: np.ndarray, objects: int) -> np.ndarray:
    """The envelope of a ranked list at each of `recalls`, or 0 where it does not reach one."""
    precision = precision_envelope(right)
    reached = np.searchsorted(np.arange(1, len(precision) + 1) / objects, recalls)
    return np.append(precision, 0)[reached]
