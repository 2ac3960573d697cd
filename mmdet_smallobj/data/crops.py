"""Training samples cut from the original frames, at about their own resolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS

from ..core.records import Record
from .collage import XYXY, Canvas, Collage


@TRANSFORMS.register_module()
class ObjectCrops(Collage):
    """Windows around objects that are drawn from the whole dataset, and some around nothing.

    The object that a window is drawn for is always whole: the window zooms out if it has to.

    Args:
        zoom: the range of magnification, which is sampled evenly in its logarithm.
        background: the share of windows that lie anywhere in the sample's own image.
        balance: 0 draws all objects alike, and 1 all classes alike.
        mosaic: the share of samples that are made of four windows instead of one.
        visible: an object that the edge cuts is labelled by its visible part if that is over this
            share of it. Less is background, so that fragments are not taken for objects.
    """

    def __init__(
        self,
        *,
        zoom: tuple[float, float] = (0.7, 1.4),
        background: float = 0.1,
        balance: float = 0.5,
        mosaic: float = 0.9,
        visible: float = 0.4,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.zoom, self.background, self.balance = zoom, background, balance
        self.mosaic, self.visible = mosaic, visible

    def attach(self, records: Sequence[Record]) -> None:
        super().attach(records)
        labels = self.frames.labels
        self._chances = np.cumsum(np.bincount(labels)[labels] ** -float(self.balance))

    def compose(self, canvas: Canvas, index: int) -> None:
        xs = ys = [0, self.size]
        if np.random.random() < self.mosaic:
            x, y = (np.random.uniform(0.35, 0.65, 2) * self.size).astype(int)
            xs, ys = [0, x, self.size], [0, y, self.size]
        for i, j in np.ndindex(len(xs) - 1, len(ys) - 1):
            self._fill(canvas, np.array([xs[i], ys[j], xs[i + 1], ys[j + 1]]), index)

    def _fill(self, canvas: Canvas, cell: np.ndarray, index: int) -> None:
        frames, cell_wh = self.frames, cell[2:] - cell[:2]
        zoom = np.exp(np.random.uniform(*np.log(self.zoom)))
        if len(self._chances) and np.random.random() >= self.background:
            row = self._chances.searchsorted(np.random.random() * self._chances[-1])
            index, box = frames.owners[row], frames.boxes[row]
            zoom = min(zoom, (cell_wh / (box[2:] - box[:2])).min())
        else:
            box = np.tile(np.random.random(2) * frames.sizes_wh[index], 2)
        # Anywhere that shows the whole box, then back inside the frame, so no pixel is padding.
        corner = zoom * box[:2] - np.random.random(2) * (cell_wh - zoom * (box[2:] - box[:2]))
        corner = corner.clip(0, np.maximum(zoom * frames.sizes_wh[index] - cell_wh, 0))
        shift, rows = cell[:2] - corner, frames.rows(index)
        canvas.draw(frames.image(index), zoom, shift, cell)
        moved = zoom * frames.boxes[rows] + shift[XYXY]
        canvas.label(moved, frames.labels[rows], cell, self.visible)
