"""The protocol of the official VisDrone-DET toolkit. docs/evaluation.md lists its rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.detections import Detections
from ..core.records import Record
from ..formats.visdrone import CLASSES
from . import coco
from .matching import match_greedily, overlapping_pairs, precision_envelope
from .regions import drop_ignored

THRESHOLDS = np.arange(50, 100, 5) / 100
ROW_LIMITS = (1, 10, 100, 500)


def evaluate(
    records: Sequence[Record],
    results: Sequence[Detections],
    with_coco: bool = True,
    names: Sequence[str] = CLASSES,
) -> dict[str, Any]:
    """AP, AP50, AP75, AR1 to AR500, AP by class and, under "coco", COCO's metrics."""
    records, results = zip(*map(drop_ignored, records, results), strict=True)
    scores = _official(records, [found[: ROW_LIMITS[-1]] for found in results], names)
    if with_coco:
        scores["coco"] = coco.evaluate(records, results, len(names), max_detections=500)
    return scores


def _official(
    records: Sequence[Record], results: Sequence[Detections], names: Sequence[str]
) -> dict[str, Any]:
    scores = np.concatenate([found.scores for found in results])
    classes = np.concatenate([found.labels for found in results])
    row = np.concatenate([np.arange(len(found)) for found in results])
    pairs = overlapping_pairs(records, results)
    on_ignored = np.concatenate([record.ignored for record in records])[pairs.label]

    # How far each detection lies inside an ignore box.
    excused = np.zeros(len(scores))
    inside = pairs.intersection / pairs.found_area
    np.maximum.at(excused, pairs.found[on_ignored], inside[on_ignored])

    iou = pairs.iou
    real = ~on_ignored & (iou >= THRESHOLDS[0])
    found, label, iou = pairs.found[real], pairs.label[real], iou[real]
    order = np.lexsort((-label, -iou, found, -scores[found]))  # a tie goes to the later label
    found, label, iou = found[order], label[order], iou[order]

    counts = np.array([np.bincount(r.labels, minlength=len(names)) for r in records])
    objects, images = counts.sum(0).clip(1), (counts > 0).sum(0)
    ranking = np.argsort(-scores, kind="stable")
    ranked = [ranking[classes[ranking] == c] for c in range(len(names))]

    ap = np.zeros((len(THRESHOLDS), len(names)))
    recall = np.zeros((len(ROW_LIMITS), *ap.shape))
    for t, threshold in enumerate(THRESHOLDS):
        found, label, iou = (column[iou >= threshold] for column in (found, label, iou))
        for k, limit in enumerate(ROW_LIMITS):
            allowed = row[found] < limit
            right = match_greedily(found[allowed], label[allowed], len(scores)) >= 0
            recall[k, t] = np.bincount(classes[right], minlength=len(names)) / objects
        counted = right | (excused < threshold)
        ap[t] = [precision_envelope(right[r[counted[r]]]).sum() for r in ranked] / objects

    weights = 100 * images / max(int(images.sum()), 1)
    return {
        "AP": float(ap.mean(0) @ weights),
        "AP50": float(ap[0] @ weights),
        "AP75": float(ap[5] @ weights),
        **{f"AR{n}": float(recall[k].mean(0) @ weights) for k, n in enumerate(ROW_LIMITS)},
        "classes": {n: float(100 * ap[:, c].mean()) for c, n in enumerate(names) if images[c]},
    }
