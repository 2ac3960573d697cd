"""Turns what people draw into boxes, for the formats that name each object's class."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import cos, isfinite, radians, sin
from pathlib import Path

import numpy as np

from ..core.records import Record
from ..errors import UserError
from .layout import Findings, class_name, find_class

ENCLOSED = "turned boxes and other shapes, taken as the boxes around them"
NO_AREA = "points and lines, left out"
Box = Sequence[float]


def polygon_box(points: object) -> list[float]:
    """The box around x, y, x, y and so on."""
    xy = np.array(points, float).reshape(-1, 2)
    return [*xy.min(0), *xy.max(0)]


def centred_box(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def turned_box(box: Box, degrees: float) -> list[float]:
    """The box around `box`, once that is turned about its centre."""
    x1, y1, x2, y2 = box
    w, h, along, across = x2 - x1, y2 - y1, abs(cos(radians(degrees))), abs(sin(radians(degrees)))
    sides = w * along + h * across, w * across + h * along
    return [round(value, 6) for value in centred_box((x1 + x2) / 2, (y1 + y2) / 2, *sides)]


def checked_box(corners: Iterable[str | float], slack: float = 0) -> list[float]:
    """`slack` is how far a box's first corner may lie past its second."""
    given = list(corners)
    try:
        x1, y1, x2, y2 = map(float, given)
        if isfinite(x1 + y1 + x2 + y2) and x1 <= x2 + slack and y1 <= y2 + slack:
            return [x1, y1, x2, y2]
    except ValueError:
        pass
    raise ValueError(f"a box is four numbers with xmin ≤ xmax and ymin ≤ ymax, but got {given}")


def checked_point(x: str | float, y: str | float) -> list[float]:
    """As a box of no size."""
    try:
        return checked_box([x, y, x, y])
    except ValueError:
        raise ValueError(f"a point is two numbers, but got {[x, y]}") from None


@dataclass
class Drawing:
    """The objects of one image, before the dataset's classes are known.

    Its methods raise ValueError, so that a reader can say where in its file the mistake is.
    """

    name: str
    size_wh: tuple[int, int] | None = None
    names: list[str] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    ignored: list[bool] = field(default_factory=list)
    regions: list[Box] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)

    def add(
        self, name: object, box: Iterable[str | float], degrees: float = 0, ignored: bool = False
    ) -> None:
        corners = checked_box(box)
        if degrees % 180:
            corners = checked_box(turned_box(corners, degrees))
            self.notes[ENCLOSED] += 1
        self.names.append(class_name(name))
        self.boxes.append(corners)
        self.ignored.append(ignored)

    def add_point(self, name: object, x: str | float, y: str | float) -> None:
        self.add(name, checked_point(x, y))

    def add_outline(self, name: object, points: object, ignored: bool = False) -> None:
        xy = np.array(points, float).reshape(-1, 2)
        self.add(name, polygon_box(xy), ignored=ignored)
        is_upright_box = len(xy) != 3 and len(set(xy[:, 0])) <= 2 and len(set(xy[:, 1])) <= 2
        self.notes[ENCLOSED] += not is_upright_box

    def as_record(self, classes: Sequence[str], source: Path, findings: Findings) -> Record:
        for what, count in self.notes.items():
            findings.note(what, source, count)
        labels = [find_class(name, classes) for name in self.names]
        for number, (name, label) in enumerate(zip(self.names, labels, strict=True), start=1):
            if label < 0:
                known = ", ".join(classes)
                raise UserError(f"{source}, object {number}: {name!r} is not in {known}.")
            if name != classes[label]:
                findings.note(f"objects called {name!r}, taken as {classes[label]!r}", source)
        return Record(
            self.name,
            None,
            self.size_wh,
            boxes=np.array(self.boxes, float).reshape(-1, 4),
            labels=np.array(labels, int),
            ignored=np.array(self.ignored, bool),
            regions=np.array(self.regions, float).reshape(-1, 4),
        )
