"""Chooses the score thresholds that make a model's counts right."""

from collections.abc import Sequence

import numpy as np

from ..core.counting import one_box_each
from ..core.detections import Detections
from ..core.records import Record
from ..core.thresholds import FOR_SCORING, Thresholds
from .diagnosis import Diagnosis, diagnose, f1

LOWEST = FOR_SCORING + 0.01
_COUNT_TOLERANCE = 0.1
_ENOUGH_OBJECTS = 30
_LEAST_F1 = 0.1  # below this, a count that comes out right is made of false boxes


def choose_thresholds(
    records: Sequence[Record], results: Sequence[Detections], classes: int
) -> Thresholds | None:
    """From a validation's results. None if the model finds too little to choose by."""
    objects = [one_box_each(found[found.scores > LOWEST]) for found in results]
    return thresholds_of(diagnose(records, objects, classes))


def thresholds_of(found: Diagnosis) -> Thresholds | None:
    """From the diagnosis of one detection for each object.

    The threshold with the best F1 leaves out a third of a hard dataset's objects. So each class
    gets the best of those at which its count is within a tenth of the truth. A class that is rare
    or hardly ever found gets the threshold that is chosen in that way for all classes together.
    """
    classes = found.classes
    found = found.above([LOWEST] * classes)
    if (shared := _choose(found, None)) is None:
        return None
    common = np.bincount(found.labels, minlength=classes) >= _ENOUGH_OBJECTS
    own = (_choose(found, label) if common[label] else None for label in range(classes))
    return Thresholds(tuple(threshold or shared for threshold in own), "validation")


def _choose(found: Diagnosis, label: int | None) -> float | None:
    scores, precision, recall = found.curve(label)
    quality = f1(precision, recall)
    if quality.max(initial=0) < _LEAST_F1:
        return None
    count_error = np.abs(recall / precision.clip(1e-9) - 1)
    fair = np.flatnonzero(count_error <= max(_COUNT_TOLERANCE, count_error.min()))
    best = fair[quality[fair].argmax()]
    # Halfway to the next score, where other images are least likely to fall on the wrong side.
    below = scores[best + 1] if best + 1 < len(scores) else LOWEST
    return round(float(scores[best] + below) / 2, 4)
