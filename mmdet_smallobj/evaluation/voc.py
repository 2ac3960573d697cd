"""PASCAL VOC 2007's 11-point mean average precision, at IoU 0.5."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.boxes import area
from ..core.detections import Detections
from ..core.records import Record
from ..formats.voc import CLASSES
from . import coco
from .matching import overlapping_pairs, precision_at

# As floats, the way mmdet and py-faster-rcnn have them: a recall of just 0.3, 0.6 or 0.7 is short.
RECALL_POINTS = np.arange(11) * 0.1
SMALL_AREA = 32**2


def evaluate(
    records: Sequence[Record],
    results: Sequence[Detections],
    with_coco: bool = False,
    names: Sequence[str] = CLASSES,
) -> dict[str, Any]:
    """mAP, AP by class, and mAP over the images that hold a small object that is not difficult."""
    by_class = _average_precisions(records, results, names)
    scores: dict[str, Any] = {"mAP": _mean(by_class), "classes": by_class}
    small = [i for i, r in enumerate(records) if (area(r.boxes[~r.ignored]) < SMALL_AREA).any()]
    if small:
        subset = _average_precisions(
            [records[i] for i in small], [results[i] for i in small], names
        )
        scores["small_subset"] = {"mAP": _mean(subset), "images": len(small)}
    if with_coco:
        scores["coco"] = coco.evaluate(records, results, len(names), max_detections=100)
    return scores


def _mean(by_class: dict[str, float]) -> float:
    return sum(by_class.values()) / max(len(by_class), 1)


def _average_precisions(
    records: Sequence[Record], results: Sequence[Detections], names: Sequence[str]
) -> dict[str, float]:
    """The AP of each class that has an object to find."""
    scores = np.concatenate([found.scores for found in results])
    classes = np.concatenate([found.labels for found in results])
    labels = np.concatenate([record.labels for record in records])
    difficult = np.concatenate([record.ignored for record in records])

    # A detection looks only at the label that it overlaps most, even if that one is taken.
    pairs = overlapping_pairs(records, results)
    iou = pairs.iou
    order = np.lexsort((pairs.label, -iou, pairs.found, -scores[pairs.found]))
    order = order[iou[order] >= 0.5]
    best = order[np.diff(pairs.found[order], prepend=-1) != 0]
    found, label = pairs.found[best], pairs.label[best]
    right, counted = np.zeros(len(scores), bool), np.ones(len(scores), bool)
    right[found[np.unique(label, return_index=True)[1]]] = True
    counted[found[difficult[label]]] = False

    ranking = np.argsort(-scores, kind="stable")
    ranking = ranking[counted[ranking]]
    by_class = {}
    for c, name in enumerate(names):
        if objects := int(np.count_nonzero(labels[~difficult] == c)):
            ranked = right[ranking[classes[ranking] == c]]
            by_class[name] = float(100 * precision_at(RECALL_POINTS, ranked, objects).mean())
    return by_class
