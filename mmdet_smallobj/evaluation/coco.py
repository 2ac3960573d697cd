"""COCO's box metrics at any limit on detections, through hotcoco."""

import math
from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np

from ..core.boxes import to_xywh
from ..core.detections import Detections
from ..core.records import Record


def ground_truth(records: Sequence[Record], num_classes: int) -> dict[str, list[dict]]:
    """A COCO dataset whose ids count from 1. Ignored objects become crowds."""
    annotations: list[dict] = []
    for image, record in enumerate(records, start=1):
        rows = to_xywh(record.boxes).tolist(), record.labels.tolist(), record.ignored.tolist()
        for box, label, ignored in zip(*rows, strict=True):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image,
                    "category_id": label + 1,
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": int(ignored),
                }
            )
    return {
        "images": [{"id": i + 1, "width": 0, "height": 0} for i in range(len(records))],
        "categories": [{"id": c + 1, "name": str(c)} for c in range(num_classes)],
        "annotations": annotations,
    }


def result_rows(results: Sequence[Detections], num_classes: int) -> np.ndarray:
    """(N, 7) rows of image, x, y, width, height, score and category."""
    rows = np.vstack(
        [
            np.column_stack([np.full(len(f), i), to_xywh(f.boxes), f.scores, f.labels + 1])
            for i, f in enumerate(results, start=1)
        ]
    )
    return rows[(rows[:, 6] >= 1) & (rows[:, 6] <= num_classes)]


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
) -> tuple[dict[str, Any], dict[Any, float]]:
    """From the precision table, because COCO's own summary is fixed at 100 detections."""
    truth = hotcoco.COCO(ground_truth(records, num_classes))
    evaluator = hotcoco.COCOeval(truth, truth.load_res(result_rows(results, num_classes)), "bbox")
    evaluator.params.max_dets = [max_detections]
    evaluator.evaluate()
    evaluator.accumulate()
    tables = evaluator.eval
    assert tables is not None
    precision = np.asarray(tables["precision"])[..., 0]  # IoU, recall, class, size
    cells = {
        "AP": precision[..., 0],
        "AP50": precision[0, ..., 0],
        "AP75": precision[5, ..., 0],
        "AP_small": precision[..., 1],
        "AP_medium": precision[..., 2],
        "AP_large": precision[..., 3],
        f"AR{max_detections}": np.asarray(tables["recall"])[..., 0, 0],
    }
    return _means(cells), _means({label: precision[..., label, 0] for label in range(num_classes)})


def _means(cells: dict[Any, np.ndarray]) -> dict[Any, float]:
    return {k: float(100 * v[v >= 0].mean()) for k, v in cells.items() if (v >= 0).any()}
