"""COCO's box metrics, at any limit on detections.

The rules are pycocotools'. It and its faster rewrites compare every detection of an image with
every object, which for 30,000 of each takes 7 GB. Here only boxes that overlap meet.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.boxes import area
from ..core.detections import Detections
from ..core.records import Record
from .matching import match_greedily, overlapping_pairs, precision_at

IOU_THRESHOLDS, RECALL_POINTS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_AREAS = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}


def evaluate(
    records: Sequence[Record], results: Sequence[Detections], num_classes: int, max_detections: int
) -> dict[str, float]:
    """AP overall and by size, and AR. A size that no object has is left out."""
    return _summarise(records, results, num_classes, max_detections)[0]


def evaluate_by_class(
    records: Sequence[Record], results: Sequence[Detections], names: Sequence[str]
) -> dict[str, Any]:
    """The same with each class's AP, at the lowest multiple of 500 detections that suffices."""
    most = max(np.bincount(record.labels, minlength=1).max() for record in records)
    limit = 500 * max(math.ceil(most / 500), 1)
    overall, by_class = _summarise(records, results, len(names), limit)
    return overall | {"classes": {names[label]: value for label, value in by_class.items()}}


def _summarise(
    records: Sequence[Record], results: Sequence[Detections], num_classes: int, max_detections: int
) -> tuple[dict[str, Any], dict[int, float]]:
    order = sorted(range(len(records)), key=lambda index: _id_order(records[index]))
    ranked = _Ranking(
        [records[index] for index in order],
        [_best_of_each_class(results[index], max_detections) for index in order],
        num_classes,
    )
    tables = {size: ranked.scores(*bounds) for size, bounds in _AREAS.items()}
    ap, recall = tables[""]
    cells = {"AP": ap, "AP50": ap[0], "AP75": ap[5]}
    cells |= {f"AP{size}": table[0] for size, table in tables.items() if size}
    cells[f"AR{max_detections}"] = recall
    return _means(cells), _means(dict(enumerate(ap.T)))


def _id_order(record: Record) -> tuple[bool, int | str]:
    """Equal scores in two images are ranked by the images' ids, where they have any."""
    return isinstance(record.id, str), record.id or ("" if isinstance(record.id, str) else 0)


def _best_of_each_class(found: Detections, limit: int) -> Detections:
    found = found[np.lexsort((-found.scores, found.labels))]
    place_in_class = np.arange(len(found)) - np.searchsorted(found.labels, found.labels)
    return found[place_in_class < limit]


def _means(cells: dict[Any, np.ndarray]) -> dict[Any, float]:
    return {k: float(100 * np.nanmean(v)) for k, v in cells.items() if not np.isnan(v).all()}


class _Ranking:
    """All images' detections by class and falling score, and the objects that they may match."""

    def __init__(
        self, records: Sequence[Record], results: Sequence[Detections], num_classes: int
    ) -> None:
        found = Detections.joined(results)
        self.found_areas = area(found.boxes.astype(float))
        order = np.argsort(-found.scores, kind="stable")
        self.by_class = [order[found.labels[order] == label] for label in range(num_classes)]
        self.labels = np.concatenate([record.labels for record in records])
        self.areas = np.concatenate([area(record.boxes) for record in records])
        self.crowds = np.concatenate([record.ignored for record in records])

        pairs = overlapping_pairs(records, results)
        on_crowd = self.crowds[pairs.label]
        iou = np.where(on_crowd, pairs.intersection / pairs.found_area, pairs.iou)
        close = iou >= IOU_THRESHOLDS[0]
        self.found, self.label, self.iou = pairs.found[close], pairs.label[close], iou[close]

    def scores(self, least_area: float, most_area: float) -> np.ndarray:
        """(2, IoU thresholds, classes): AP and recall, or NaN for a class with no such object."""
        ignored = self.crowds | (self.areas < least_area) | (self.areas > most_area)
        in_range = (self.found_areas >= least_area) & (self.found_areas <= most_area)
        objects = np.bincount(self.labels[~ignored], minlength=len(self.by_class))
        table = np.full((2, len(IOU_THRESHOLDS), len(self.by_class)), np.nan)
        # An image's detections are in order already. Each prefers an object that counts, then the
        # higher IoU, then the later object.
        order = np.lexsort((-self.label, -self.iou, ignored[self.label], self.found))
        found, label, iou = self.found[order], self.label[order], self.iou[order]
        # A crowd takes any number of detections, so it is another object for each.
        label = np.where(self.crowds[label], len(ignored) + np.arange(len(label)), label)
        counts = np.concatenate([~ignored, np.zeros(len(label) + 1, bool)])
        for t, threshold in enumerate(IOU_THRESHOLDS if objects.any() else ()):
            found, label, iou = (column[iou >= threshold] for column in (found, label, iou))
            matches = match_greedily(found, label, len(in_range))
            right = counts[matches]
            counted = right | ((matches < 0) & in_range)
            for c in np.flatnonzero(objects):
                hits = right[self.by_class[c][counted[self.by_class[c]]]]
                precision = precision_at(RECALL_POINTS, hits, objects[c])
                table[:, t, c] = precision.mean(), np.count_nonzero(hits) / objects[c]
        return table
