"""What a detector finds in one image."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..errors import UserError
from .boxes import centres

if TYPE_CHECKING:
    import pandas
    import supervision
    from PIL import Image

    from .origin import Origin
    from .place import Place

_PART = 2**14  # rows


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one image. Index it as an array: `found[found.scores > 0.5]`.

    Attributes:
        boxes: (N, 4), as x1, y1, x2, y2 in pixels.
        scores: (N,), from 0 to 1.
        labels: (N,), each an index into `classes`.
        ids: (N,), each object's number in its video, if these come from tracking.
        classes: the model's class names, if these come from a `Detector`.
        origin: where `plot` finds the image, if these come from a `Detector`.
        place: where the image lies on the map, if it is georeferenced.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...] | None = None
    origin: "Origin | None" = None
    ids: np.ndarray | None = None
    place: "Place | None" = None

    def __post_init__(self) -> None:
        rows = self.scores.shape
        if len(rows) != 1 or self.boxes.shape != (*rows, 4) or self.labels.shape != rows:
            raise UserError(
                "Detections have (N, 4) boxes, (N,) scores and (N,) labels, but got "
                f"{self.boxes.shape}, {rows} and {self.labels.shape}."
            )
        if self.ids is not None and self.ids.shape != rows:
            raise UserError(f"{rows[0]} detections have as many ids, but got {self.ids.shape}.")

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        columns = self.boxes[rows], self.scores[rows], self.labels[rows]
        ids = None if self.ids is None else self.ids[rows]
        return type(self)(*columns, self.classes, self.origin, ids, self.place)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All their rows, which then have no one image and no ids."""
        columns = zip(*((part.boxes, part.scores, part.labels) for part in parts), strict=True)
        boxes, scores, labels = map(np.concatenate, columns)
        return cls(boxes, scores, labels, parts[0].classes)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int))

    def parts(self) -> Iterator[Self]:
        """At least one slice, each small enough to turn into Python's objects or into text."""
        return (self[start : start + _PART] for start in range(0, max(len(self), 1), _PART))

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]

    @property
    def names(self) -> list[str]:
        """The name of each detection's class."""
        classes = self._known_classes()
        return [classes[label] for label in self.labels.tolist()]

    def counts(self) -> Counter[str]:
        """How many there are of each class, by name. A class that is absent counts as 0."""
        return Counter(self.names)

    def plot(self, image: Any = None) -> "Image.Image":
        """The boxes drawn on their image, or on another. A notebook shows it, and it has `save`."""
        from PIL import Image

        from .drawing import draw
        from .origin import Origin

        picture, size_wh = (self.origin or Origin()).picture(image)
        drawn = draw(picture, self, self._known_classes(), size_wh=size_wh)
        return Image.fromarray(drawn[..., ::-1])

    def to_pandas(self) -> "pandas.DataFrame":
        """One row each, with the columns x1, y1, x2, y2, score, label, class and id.

        A georeferenced image adds each centre's map_x and map_y, and its longitude and latitude.
        """
        import pandas

        table = pandas.DataFrame(self.boxes, columns=["x1", "y1", "x2", "y2"], copy=True)
        table["score"], table["label"] = self.scores, self.labels
        if self.classes is not None:
            table["class"] = pandas.Series(self.names, dtype=str)
        if self.ids is not None:
            table["id"] = self.ids
        if self.place is not None:
            table = table.assign(**self.place.columns(centres(self.boxes)))
        return table

    def to_supervision(self) -> "supervision.Detections":
        """For supervision's annotators, zones and metrics."""
        import supervision

        data: dict[str, Any] = {}
        if self.classes is not None:
            data["class_name"] = np.array(self.names, str)
        return supervision.Detections(
            self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.labels.copy(),
            tracker_id=None if self.ids is None else self.ids.copy(),
            data=data,
        )

    def _known_classes(self) -> tuple[str, ...]:
        if self.classes is None:
            raise UserError("These detections have no class names. Make them with `classes=`.")
        return self.classes
