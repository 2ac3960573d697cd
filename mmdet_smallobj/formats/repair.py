"""Makes labels fit to train on. Scoring takes them as they are."""

from dataclasses import replace

import numpy as np

from ..core.records import Record
from .layout import Findings


def repair(record: Record, findings: Findings, points: bool = False) -> Record:
    """Clip boxes to the image, and drop those that are empty or repeated.

    `points` says that the dataset's labels are points, which have no size to lose.
    """
    assert record.size_wh is not None
    clipped = record.boxes.clip(0, record.size_wh * 2)
    first = np.zeros(len(clipped), bool)
    first[np.unique(np.column_stack([clipped, record.labels]), axis=0, return_index=True)[1]] = True
    moved = (clipped != record.boxes).any(1)
    solid = ~moved if points else (clipped[:, 2:] > clipped[:, :2]).all(1)
    kind = "points" if points else "boxes"
    findings.note("boxes clipped to the image", record.name, (solid & moved).sum())
    findings.note(f"{kind} outside the image, dropped", record.name, (~solid & moved).sum())
    findings.note("zero-size boxes, dropped", record.name, (~solid & ~moved).sum())
    findings.note(f"duplicate {kind}, dropped", record.name, (solid & ~first).sum())
    return replace(record, boxes=clipped).only(solid & first)
