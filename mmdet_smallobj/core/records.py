"""What a reader finds for one image."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Record:
    """One image and its labels, as the files give them.

    Attributes:
        image, size_wh: None where labels come without their images.
        boxes, labels: (N, 4) and (N,). Labels count from 0. A point is a box of no size.
        ignored: (N,). A detection on such an object is neither right nor wrong.
        regions: (R, 4). Parts of the image that nobody labelled.
        labelled: False in a test split whose labels are withheld.
        id: the image's id in a COCO file.
        window: x1, y1, x2, y2 of the block of a large raster that this record stands for.
            `size_wh` is then the block's, and the labels count from its corner.
    """

    name: str
    image: Path | None
    size_wh: tuple[int, int] | None
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    ignored: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    regions: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    labelled: bool = True
    id: int | str | None = None
    window: tuple[int, int, int, int] | None = None

    def only(self, rows: np.ndarray) -> Self:
        """The same image with some of its objects."""
        boxes, labels, ignored = self.boxes[rows], self.labels[rows], self.ignored[rows]
        return replace(self, boxes=boxes, labels=labels, ignored=ignored)
