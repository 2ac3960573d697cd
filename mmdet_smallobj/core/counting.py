"""From a detector's ranked guesses to objects, with one box for each.

A test rewards a second guess at an object, such as "van" beside "car". A count does not. The
limits were chosen on held-out flights of VisDrone, where 1 label in 860 overlaps one of another
class by more than the first, and 1 in 165 overlaps one of its own by more than the second.
"""

import numpy as np

from .boxes import longest_side
from .detections import Detections
from .selection import Rivals
from .thresholds import Thresholds

_SAME_PLACE = 0.7  # the IoU above which two classes are one object. A rider and a bicycle are not.
_SAME_OBJECT = 0.5  # the same within a class
_INSIDE = 0.9  # a box with more than this share inside a stronger one of its class is a part of it
_HUGE = 768  # pixels. Tiles see only the inside of such an object, and take its parts for others.
_HUGE_ADVANTAGE = 1.25  # a part must score this many times as high as its whole, to stay


def one_box_each(guesses: Detections) -> Detections:
    """Of guesses that have the best first, the best for each object."""
    huge = longest_side(guesses.boxes) > _HUGE
    order = np.argsort(-guesses.scores * np.where(huge, _HUGE_ADVANTAGE, 1), kind="stable")
    labels, rivals = guesses.labels[order], Rivals.among(guesses.boxes[order])
    same_class = labels[rivals.stronger] == labels[rivals.weaker]
    twins = rivals.iou > np.where(same_class, _SAME_OBJECT, _SAME_PLACE)
    parts = (rivals.covered > _INSIDE) & (same_class | huge[order][rivals.stronger])
    return guesses[np.sort(order[rivals.survivors(twins | parts, len(guesses))])]


def count_objects(guesses: Detections, thresholds: Thresholds) -> Detections:
    """The objects that are above their classes' thresholds."""
    objects = one_box_each(guesses[guesses.scores > min(thresholds.values)])
    return objects[thresholds.passed(objects)]
