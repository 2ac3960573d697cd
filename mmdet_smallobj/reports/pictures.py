"""A dataset's image with objects drawn on it."""

from collections.abc import Sequence

import numpy as np

from ..core.detections import Detections
from ..core.drawing import draw
from ..core.records import Record
from ..formats.pictures import picture_of


def drawn(record: Record, objects: Detections, classes: Sequence[str]) -> np.ndarray:
    """What nobody labelled is darker."""
    picture = picture_of(record)
    shaded = picture.copy()
    for x1, y1, x2, y2 in record.regions.clip(0).round().astype(int).tolist():
        shaded[y1:y2, x1:x2] = picture[y1:y2, x1:x2] // 3
    return draw(shaded, objects, classes)
