"""YOLOv5's mosaic, without the pixels that it throws away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS

from ..core.records import Record
from .collage import XYXY, Canvas, Collage

_CORNERS = np.array([[1, 1], [0, 1], [1, 0], [0, 0]])  # of each frame, the one at the centre
_LEAST_SHARE, _LEAST_SIDE, _MOST_ASPECT = 0.1, 2, 20  # YOLOv5's, for a box to be kept


@TRANSFORMS.register_module()
class FastMosaic(Collage):
    """MMYOLO's load, `Mosaic`, `YOLOv5RandomAffine` with no rotation or shear, and flip, in one.

    Those meet four frames at a point of a sheet twice the sample's size, then zoom and shift the
    sheet. This draws the same random numbers, and warps each frame straight into the sample.
    """

    shrinks_smoothly = False

    def __init__(
        self, *, zoom: tuple[float, float] = (0.5, 1.5), shift: float = 0.1, **options: Any
    ) -> None:
        super().__init__(**options)
        self.zoom, self.shift = zoom, shift

    def scales_xy(self, records: Sequence[Record]) -> np.ndarray:
        return self.size / np.array([record.size_wh for record in records]).max(1, keepdims=True)

    def compose(self, canvas: Canvas, sample: dict[str, Any]) -> None:
        frames, size = self.frames, self.size
        indices = [sample["sample_idx"], *np.random.randint(len(frames), size=3)]
        centre = (np.random.uniform(0.5, 1.5, 2) * size).astype(int)
        zoom = np.random.uniform(*self.zoom)
        shift = (np.random.uniform(0.5 - self.shift, 0.5 + self.shift, 2) - zoom) * size
        cell = np.append(shift, shift + 2 * size * zoom).clip(0, size)
        boxes, labels = [], []
        for i, origin in zip(indices, centre - _CORNERS * frames.sizes_wh[indices], strict=True):
            canvas.draw(self.image(i), zoom, zoom * origin + shift, cell)
            boxes.append(frames.boxes[frames.rows(i)] + origin[XYXY])
            labels.append(frames.labels[frames.rows(i)])
        moved = np.concatenate(boxes).clip(0, 2 * size) * zoom + shift[XYXY]
        w, h = np.diff(moved.clip(0, size).reshape(-1, 2, 2), axis=1)[:, 0].T
        stout = (w < _MOST_ASPECT * h) & (h < _MOST_ASPECT * w) & (np.minimum(w, h) > _LEAST_SIDE)
        canvas.label(moved[stout], np.concatenate(labels)[stout], cell, _LEAST_SHARE)
