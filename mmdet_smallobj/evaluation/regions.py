"""Leaves out what lies in regions that nobody labelled, by the VisDrone toolkit's rule."""

import numpy as np

from ..core.boxes import to_xywh
from ..core.detections import Detections
from ..core.records import Record


def drop_ignored(record: Record, found: Detections) -> tuple[Record, Detections]:
    if not len(record.regions):
        return record, found
    keep = ~_half_covered(np.vstack([record.boxes, found.boxes]), record)
    labels, rows = np.split(keep, [len(record.boxes)])
    return record.only(labels), found[rows]


def _whole_xywh(boxes: np.ndarray) -> np.ndarray:
    """Round halves up and raise to 1. The first rounding undoes the error in x2 - x1."""
    return np.floor(to_xywh(boxes.astype(float)).round(6) + 0.5).clip(1)


def _half_covered(boxes: np.ndarray, record: Record) -> np.ndarray:
    """The toolkit's pixel mask, held as the few cells that the regions' edges cut it into."""
    size = np.array(record.size_wh or (np.inf, np.inf))
    regions, boxes = _whole_xywh(record.regions), _whole_xywh(boxes)
    region_start = np.minimum(regions[:, :2] - 1, size)
    region_end = np.minimum(regions[:, :2] + regions[:, 2:], size)
    spans, lengths = [], []
    for axis in (0, 1):
        edges = np.sort(np.concatenate([region_start[:, axis], region_end[:, axis]]))[:, None]
        low, high = edges[:-1], edges[1:]
        spans.append((region_start[:, axis] <= low) & (high <= region_end[:, axis]))
        start = np.minimum(boxes[:, axis], size[axis])
        inside = np.minimum(start + boxes[:, axis + 2], high) - np.maximum(start, low)
        lengths.append(np.maximum(inside, 0))
    masked_cells = spans[0] @ spans[1].T
    covered = (lengths[0] * (masked_cells @ lengths[1])).sum(0)
    return 2 * covered >= boxes[:, 2] * boxes[:, 3]
