"""What a detector finds in one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one image: (N, 4) `boxes`, (N,) `scores` and (N,) `labels`."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[rows], self.scores[rows], self.labels[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*((part.boxes, part.scores, part.labels) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]
