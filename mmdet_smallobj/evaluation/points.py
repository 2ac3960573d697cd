"""Scores points, which are matched one to one within a distance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.boxes import centres, longest_side
from ..core.detections import Detections
from ..core.records import Record
from ..errors import UserError
from ..formats.blocks import within
from ..formats.layout import POINTS
from ..formats.reading import until_edited
from .assignment import closest_matching, enlarging
from .diagnosis import BACKGROUND, DUPLICATE, RIGHT, WRONG_CLASS, Diagnosis
from .matching import precision_envelope
from .thresholds import LOWEST, thresholds_of

_LEAST_PIXELS, _MOST_PIXELS = 4, 50


class Distance(NamedTuple):
    """How far from its label a right detection may be. The unit is "px" or "m"."""

    value: float
    unit: str

    @classmethod
    def given(cls, distance: float | str) -> Self:
        text = str(distance).strip().lower()
        unit = "m" if text.endswith("m") else "px"
        try:
            value = float(text.removesuffix(unit))
        except ValueError:
            value = math.nan
        if not 0 < value < math.inf:
            raise UserError(
                f"The match distance is pixels, as in 10, or metres, as in 6m, but got {distance}."
            )
        return cls(value, unit)

    @classmethod
    def suiting(cls, records: Sequence[Record]) -> Self:
        """Half the median distance from a label to its nearest neighbour, within limits."""
        gaps = np.concatenate([spacings(record) for record in records])
        gaps = gaps[np.isfinite(gaps)]
        half = np.median(gaps) / 2 if len(gaps) else math.inf
        return cls(float(np.clip(half, _LEAST_PIXELS, _MOST_PIXELS).round()), "px")

    @classmethod
    def used_for(cls, scores: dict[str, Any]) -> Self:
        unit = "m" if "distance_m" in scores else "px"
        return cls(scores[f"distance_{unit}"], unit)

    def __str__(self) -> str:
        return f"{self.value:g} {'m' if self.unit == 'm' else 'pixels'}"

    def pixel_xy(self, record: Record) -> np.ndarray:
        """How many units a pixel covers, across and down."""
        if self.unit == "px":
            return np.ones(2)
        if record.image is None or (ground := _ground_xy(record.image)) is None:
            raise UserError(
                f"{record.image or record.name} is not georeferenced, so give the match distance "
                "in pixels, as in --match-distance 10."
            )
        return ground


@until_edited
def _ground_xy(image: Path) -> np.ndarray | None:
    from ..core.images import ground_xy  # OpenCV is slow to import

    return ground_xy(image)


def check_distance(distance: float | str | None, protocol: str) -> None:
    if distance is not None:
        Distance.given(distance)
        if protocol != POINTS:
            raise UserError("--match-distance is for points, and this dataset has boxes.")


def spacings(record: Record) -> np.ndarray:
    """(N,): from each label to the nearest other one, in pixels. Infinite if there is none."""
    from scipy.spatial import KDTree  # slow to import

    xy = centres(record.boxes)
    return KDTree(np.unique(xy, axis=0)).query(xy, [2])[0][:, 0]


def _pairs(first: np.ndarray, second: np.ndarray, reach: float) -> np.ndarray:
    """Each i of `first` and j of `second` whose distance v is within the reach."""
    from scipy.spatial import KDTree

    return KDTree(first).sparse_distance_matrix(KDTree(second), reach, output_type="ndarray")


@dataclass(frozen=True)
class Neighbours:
    """All images' detections and labels, and the pairs of them that are within the distance.

    Attributes:
        excused: the detections that are near a point to ignore, and so cannot be wrong.
        row, target, gap: of each pair: its detection, its label and their distance. Pairs are in
            order of falling score, and a detection's nearest label comes first.
    """

    records: Sequence[Record]
    results: Sequence[Detections]
    excused: np.ndarray
    row: np.ndarray
    target: np.ndarray
    gap: np.ndarray

    @classmethod
    def among(
        cls, records: Sequence[Record], results: Sequence[Detections], distance: Distance
    ) -> Self:
        """A box counts as its centre. Detections where nobody labelled are left out.

        Pairs reach across the edges between the blocks of one raster.
        """
        results = list(map(_on_labelled_ground, records, results))
        firsts: dict[object, int] = {}
        keys = (record.image if record.window else row for row, record in enumerate(records))
        by_image = [firsts.setdefault(key, row) for row, key in enumerate(keys)]
        units = [distance.pixel_xy(record) for record in records]

        def stacked(boxes: Sequence[np.ndarray], floors: Sequence[int]) -> np.ndarray:
            """(N, 3). Points on different floors are out of each other's reach."""
            parts = []
            for record, own, unit, floor in zip(records, boxes, units, floors, strict=True):
                xy = (centres(own.astype(float)) + (record.window or (0, 0))[:2]) * unit
                parts.append(np.column_stack([xy, np.full(len(xy), 2 * distance.value * floor)]))
            return np.vstack(parts)

        found, by_block = [each.boxes for each in results], range(len(records))
        labels = [record.boxes for record in records]
        to_ignore = [record.regions[longest_side(record.regions) == 0] for record in records]
        near = _pairs(stacked(found, by_image), stacked(labels, by_image), distance.value)
        excused = _pairs(stacked(found, by_block), stacked(to_ignore, by_block), distance.value)
        scores = np.concatenate([each.scores for each in results])
        near = near[np.lexsort((near["v"], near["i"], -scores[near["i"]]))]
        return cls(records, results, excused["i"], near["i"], near["j"], near["v"])

    @cached_property
    def _found(self) -> Detections:
        return Detections.joined(self.results)

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.concatenate([record.labels for record in self.records])

    @cached_property
    def _same_class(self) -> np.ndarray:
        return self._found.labels[self.row] == self._labels[self.target]

    def diagnosis(self, classes: int) -> Diagnosis:
        """At every threshold, as many detections are right as can be matched one to one."""
        found, row, target, same = self._found, self.row, self.target, self._same_class
        kinds, targets = np.full(len(found), BACKGROUND), np.full(len(found), -1)
        for kind, which in ((WRONG_CLASS, ~same), (DUPLICATE, same)):
            rows, nearest = np.unique(row[which], return_index=True)
            kinds[rows], targets[rows] = kind, target[which][nearest]
        right, gained = enlarging(row[same], target[same])
        found_at = np.full(len(self._labels), -np.inf)
        kinds[right], targets[right], found_at[gained] = RIGHT, gained, found.scores[right]
        counted = (found.labels >= 0) & (found.labels < classes)
        counted[np.setdiff1d(self.excused, right)] = False
        images = np.arange(len(self.records))
        return Diagnosis(
            *(found[counted], kinds[counted], targets[counted]),
            found_image=np.repeat(images, [len(rows) for rows in self.results])[counted],
            boxes=np.vstack([record.boxes for record in self.records]),
            labels=self._labels,
            found_at=found_at,
            object_image=np.repeat(images, [len(record.labels) for record in self.records]),
            classes=classes,
        )

    def errors(self, thresholds: Sequence[float]) -> np.ndarray:
        """The distances in the largest matching with the least total distance."""
        pairs = np.flatnonzero(self._same_class)
        found = self._found[self.row[pairs]]
        pairs = pairs[found.scores > np.take(thresholds, found.labels)]
        gaps = self.gap[pairs]
        return gaps[closest_matching(self.row[pairs], self.target[pairs], gaps)]


def _on_labelled_ground(record: Record, found: Detections) -> Detections:
    xy = centres(found.boxes)
    found = replace(found, boxes=np.hstack([xy, xy]))
    return found[~within(record.regions, xy)] if len(record.regions) else found


def evaluate(
    records: Sequence[Record],
    results: Sequence[Detections],
    classes: Sequence[str],
    distance: float | str | None = None,
    thresholds: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Shares are in percent.

    Args:
        thresholds: one for each class, or empty for every detection to count. None takes those
            that these very results suggest, as suits a validation.
    """
    reach = Distance.suiting(records) if distance is None else Distance.given(distance)
    near = Neighbours.among(records, results, reach)
    every = near.diagnosis(len(classes))
    if thresholds is None:
        chosen = thresholds_of(every)
        thresholds = chosen.values if chosen else [LOWEST] * len(classes)
    stated = dict(zip(classes, map(float, thresholds), strict=False))
    thresholds = thresholds or [-math.inf] * len(classes)
    passed = every.above(thresholds)
    tally, errors = passed.tally(len(records)), near.errors(thresholds)
    present = np.unique(every.labels).tolist()
    scores: dict[str, Any] = {
        "F": 100 * tally.f1,
        "precision": 100 * tally.precision,
        "recall": 100 * tally.recall,
        **({f"RMSE_{reach.unit}": np.sqrt(np.square(errors).mean())} if len(errors) else {}),
        "count_error": 100 * tally.total_error,
        f"distance_{reach.unit}": reach.value,
        "AP": 100 * sum(_ap(every, label) for label in present) / max(len(present), 1),
    }
    by_class = {classes[c]: float(100 * passed.tally(len(records), c).f1) for c in present}
    sections = {"class_F": by_class} | ({"thresholds": stated} if stated else {})
    return {key: float(value) for key, value in scores.items()} | sections


def _ap(every: Diagnosis, label: int) -> float:
    rows = np.argsort(-every.found.scores, kind="stable")
    right = every.kinds[rows[every.found.labels[rows] == label]] == RIGHT
    return precision_envelope(right).sum() / np.count_nonzero(every.labels == label)
