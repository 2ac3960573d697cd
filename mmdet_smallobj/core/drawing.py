"""Pictures that stay legible with hundreds of tiny boxes: thin outlines, and names in a legend."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np

from .detections import Detections

_SMALLEST_SIDE = 768
_LARGEST_SIDE = 60_000  # JPEG ends at 65,500, and the legend needs room
_THICKEST = 3  # a larger image has more objects, and not larger ones
_LEAST_MARK = 4  # pixels across, of a box in a reduced picture
_WHITE = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@cache
def _colour(label: int) -> list[int]:
    """Hues a golden angle apart, so that neighbouring labels differ most."""
    hsv = np.array([[[label * 68.75 % 180, 230, 255]]], np.uint8)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0].tolist()


class _Canvas:
    """A copy of an image, resized if it is tiny or vast, with a legend of counts below it.

    A `steady` one's size does not depend on what was found, as a video needs. An image that has
    been reduced comes with the `size_wh` that the boxes are in.
    """

    def __init__(
        self,
        image: np.ndarray,
        counts: Sequence[int],
        classes: Sequence[str],
        steady: bool,
        size_wh: Any = None,
    ) -> None:
        longest = max(image.shape[:2])
        self._zoom = min(max(_SMALLEST_SIDE // longest, 1), _LARGEST_SIDE / longest)
        size = [max(round(side * self._zoom), 1) for side in image.shape[1::-1]]
        resized = image if self._zoom == 1 else cv2.resize(image, size)
        self.unit = min(max(round(max(size) / 1600), 1), _THICKEST)
        self._is_reduced = size_wh is not None and max(size_wh) > longest
        if self._is_reduced:
            self._zoom *= longest / max(size_wh)
        rows = _legend(counts, classes, size[0], self.unit)
        if steady:
            rows = [*rows, np.zeros_like(rows[0])][:2]
        self.picture = np.vstack([resized, *rows])
        self.scene = self.picture[: size[1] + 1]  # a box on the image's edge needs one more row

    def pixels(self, coordinates: np.ndarray) -> np.ndarray:
        return np.round(coordinates * self._zoom).astype(np.int32)

    def outline(self, found: Detections) -> None:
        """The best last, so that it lies on top."""
        for part in found[::-1].parts():
            boxes = self.pixels(part.boxes)
            are_points = (part.boxes[:, :2] == part.boxes[:, 2:]).all(1).tolist()
            if self._is_reduced:
                lacking = (_LEAST_MARK - (boxes[:, 2:] - boxes[:, :2])).clip(0) // 2
                boxes += np.hstack([-lacking, lacking])
            for row, box in enumerate(boxes.tolist()):
                colour = _colour(int(part.labels[row]))
                (self._ring if are_points[row] else self._box)(box, colour)
                if part.ids is not None:
                    self._write_above(box, str(part.ids[row]), colour)

    def _box(self, box: list[int], colour: list[int]) -> None:
        """In a reduced picture, a thick line would hide a small object."""
        x1, y1, x2, y2 = box
        most = max(min(x2 - x1, y2 - y1) // 8, 1) if self._is_reduced else self.unit
        cv2.rectangle(self.scene, (x1, y1), (x2, y2), colour, min(self.unit, most))

    def _ring(self, box: list[int], colour: list[int]) -> None:
        """With a dark edge, so that it shows on any ground."""
        x1, y1, x2, y2 = box
        radius = 3 if self._is_reduced else 3 + self.unit
        for ink, thickness in (((0, 0, 0), 3), (colour, 2)):
            cv2.circle(self.scene, ((x1 + x2) // 2, (y1 + y2) // 2), radius, ink, thickness)

    def _write_above(self, box: list[int], text: str, colour: list[int]) -> None:
        corner, size = (box[0], box[1] - 2 * self.unit), 0.4 * self.unit
        cv2.putText(self.scene, text, corner, _FONT, size, colour, self.unit, cv2.LINE_AA)


def draw(
    image: np.ndarray,
    found: Detections,
    classes: Sequence[str],
    steady: bool = False,
    size_wh: Any = None,
) -> np.ndarray:
    """The boxes on a copy of the image. A video's frames are `steady`: all of one size.

    If the image has been reduced, `size_wh` is the size that it had, which the boxes are in.
    """
    canvas = _Canvas(image, np.bincount(found.labels).tolist(), classes, steady, size_wh)
    canvas.outline(found)
    return canvas.picture


def draw_tracks(
    image: np.ndarray,
    objects: Detections,
    trails: Sequence[np.ndarray],
    counts: Mapping[str, int],
    classes: Sequence[str],
    line: np.ndarray | None,
) -> np.ndarray:
    """A video's frame, with a trail of points for each object, and `counts` in its legend."""
    canvas = _Canvas(image, [counts.get(name, 0) for name in classes], classes, steady=True)
    if line is not None:
        cv2.polylines(canvas.scene, [canvas.pixels(line)], False, _WHITE, 2 * canvas.unit)
    for trail, label in zip(trails, objects.labels.tolist(), strict=True):
        cv2.polylines(canvas.scene, [canvas.pixels(trail)], False, _colour(label), canvas.unit)
    canvas.outline(objects)
    return canvas.picture


def _legend(
    counts: Sequence[int], classes: Sequence[str], width: int, unit: int
) -> list[np.ndarray]:
    margin, height, size = 8 * unit, 24 * unit, 0.55 * unit
    rows, x = [np.zeros((height, width, 3), np.uint8)], margin
    for label in np.flatnonzero(counts).tolist():
        text = f"{classes[label]} {counts[label]}"
        length = cv2.getTextSize(text, _FONT, size, unit)[0][0]
        if x > margin and x + length > width:
            rows.append(np.zeros_like(rows[0]))
            x = margin
        origin = (x, height - 7 * unit)
        cv2.putText(rows[-1], text, origin, _FONT, size, _colour(label), unit, cv2.LINE_AA)
        x += length + 2 * margin
    return rows
