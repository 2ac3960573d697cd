"""Pictures that stay legible with hundreds of tiny boxes: thin outlines, and names in a legend."""

from collections.abc import Sequence

import cv2
import numpy as np

from .detections import Detections

_SMALLEST_SIDE = 768
_LARGEST_SIDE = 60_000  # JPEG ends at 65,500, and the legend needs room
_THICKEST = 3  # a larger image has more objects, and not larger ones
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def _colour(label: int) -> list[int]:
    """Hues a golden angle apart, so that neighbouring labels differ most."""
    hsv = np.array([[[label * 68.75 % 180, 230, 255]]], np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0].tolist()


def draw(
    image: np.ndarray, found: Detections, classes: Sequence[str], steady: bool = False
) -> np.ndarray:
    """A copy of the image, resized if it is tiny or vast, with a legend of counts below it.

    A `steady` picture's size does not depend on what was found, as a video needs.
    """
    longest = max(image.shape[:2])
    zoom = min(max(_SMALLEST_SIDE // longest, 1), _LARGEST_SIDE / longest)
    size = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
    picture = image if zoom == 1 else cv2.resize(image, size)
    unit = min(max(round(max(size) / 1600), 1), _THICKEST)
    rows = _legend(found.labels, classes, picture.shape[1], unit)
    picture = np.vstack([picture, *([*rows, np.zeros_like(rows[0])][:2] if steady else rows)])
    for box, label in zip(found.boxes[::-1], found.labels[::-1], strict=True):
        x1, y1, x2, y2 = np.round(box * zoom).astype(int).tolist()
        cv2.rectangle(picture, (x1, y1), (x2, y2), _colour(label), unit)
    return picture


def _legend(labels: np.ndarray, classes: Sequence[str], width: int, unit: int) -> list[np.ndarray]:
    margin, height, size = 8 * unit, 24 * unit, 0.55 * unit
    rows, x = [np.zeros((height, width, 3), np.uint8)], margin
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        text = f"{classes[label]} {count}"
        length = cv2.getTextSize(text, _FONT, size, unit)[0][0]
        if x > margin and x + length > width:
            rows.append(np.zeros_like(rows[0]))
            x = margin
        origin = (x, height - 7 * unit)
        cv2.putText(rows[-1], text, origin, _FONT, size, _colour(label), unit, cv2.LINE_AA)
        x += length + 2 * margin
    return rows
