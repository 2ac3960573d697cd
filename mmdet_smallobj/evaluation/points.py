"""Scores points, which are matched one to one within a distance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.detections import Detections
from ..core.records import Record
from ..errors import UserError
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
        from scipy.spatial import KDTree  # slow to import

        places = (np.unique(_centres(record.boxes), axis=0) for record in records)
        gaps = [KDTree(xy).query(xy, [2])[0] for xy in places if len(xy) > 1]
        half = np.median(np.vstack(gaps)) / 2 if gaps else math.inf
        return cls(float(np.clip(half, _LEAST_PIXELS, _MOST_PIXELS).round()), "px")

    @classmethod
    def used_for(cls, scores: dict[str, Any]) -> Self:
        unit = "m" if "distance_m" in scores else "px"
        return cls(scores[f"distance_{unit}"], unit)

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
def _ground_xy(path: Any) -> np.ndarray | None:
    from ..core.images import ground_xy  # OpenCV is slow to import

    return ground_xy(path)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2].astype(float) + boxes[:, 2:]) / 2


def _outside(regions: np.ndarray, xy: np.ndarray) -> np.ndarray:
    outside = np.ones(len(xy), bool)
    for region in regions:
        outside &= ~((region[:2] <= xy) & (xy < region[2:])).all(1)
    return outside


@dataclass(frozen=True)
class Neighbours:
    """All images' detections and labels, and the pairs of them that are within the distance.

    Attributes:
        row, target, gap: of each pair: its detection, its label and their distance. Pairs are in
            order of falling score, and a detection's nearest label comes first.
    """

    records: Sequence[Record]
    found: Detections
    found_image: np.ndarray
    row: np.ndarray
    target: np.ndarray
    gap: np.ndarray

    @classmethod
    def among(
        cls, records: Sequence[Record], results: Sequence[Detections], distance: Distance
    ) -> Self:
        """A box counts as its centre. Detections where nobody labelled are left out."""
        from scipy.spatial import KDTree

        kept, pairs, found_start, label_start = [], [], 0, 0
        for record, found in zip(records, results, strict=True):
            found = replace(found, boxes=np.tile(_centres(found.boxes), 2))
            found = found[_outside(record.regions, found.boxes[:, :2])]
            pixel_xy = distance.pixel_xy(record)
            ours, theirs = (KDTree(_centres(each.boxes) * pixel_xy) for each in (found, record))
            near = ours.sparse_distance_matrix(theirs, distance.value, output_type="ndarray")
            kept.append(found)
            pairs.append((near["i"] + found_start, near["j"] + label_start, near["v"]))
            found_start, label_start = found_start + len(found), label_start + len(record.labels)
        found = Detections.joined(kept)
        row, target, gap = map(np.concatenate, zip(*pairs, strict=True))
        order = np.lexsort((gap, row, -found.scores[row]))
        images = np.repeat(np.arange(len(kept)), list(map(len, kept)))
        return cls(records, found, images, row[order], target[order], gap[order])

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.concatenate([record.labels for record in self.records])

    @cached_property
    def _ignored(self) -> np.ndarray:
        return np.concatenate([record.ignored for record in self.records])

    @cached_property
    def _same_class(self) -> np.ndarray:
        return self.found.labels[self.row] == self._labels[self.target]

    @cached_property
    def _fits(self) -> np.ndarray:
        return self._same_class & ~self._ignored[self.target]

    def diagnosis(self, classes: int) -> Diagnosis:
        """At every threshold, as many detections are right as can be matched one to one."""
        row, target, fits = self.row, self.target, self._fits
        counts = ~self._ignored
        place = np.cumsum(counts) - 1  # of each label, among those that count
        kinds, targets = np.full(len(self.found), BACKGROUND), np.full(len(self.found), -1)
        for kind, which in ((WRONG_CLASS, counts[target] & ~fits), (DUPLICATE, fits)):
            rows, nearest = np.unique(row[which], return_index=True)
            kinds[rows], targets[rows] = kind, place[target[which][nearest]]
        right, gained = enlarging(row[fits], target[fits])
        kinds[right], targets[right] = RIGHT, place[gained]
        found_at = np.full(counts.sum(), -np.inf)
        found_at[place[gained]] = self.found.scores[right]
        counted = (self.found.labels >= 0) & (self.found.labels < classes)
        counted[np.setdiff1d(row[self._same_class & ~fits], right)] = False
        sizes = [len(record.labels) for record in self.records]
        return Diagnosis(
            *(self.found[counted], kinds[counted], targets[counted], self.found_image[counted]),
            boxes=np.vstack([record.boxes for record in self.records])[counts],
            labels=self._labels[counts],
            found_at=found_at,
            object_image=np.repeat(np.arange(len(sizes)), sizes)[counts],
            classes=classes,
        )

    def errors(self, thresholds: Sequence[float]) -> np.ndarray:
        """The distances in the largest matching with the least total distance."""
        fits = self._fits
        found = self.found[self.row[fits]]
        pairs = np.flatnonzero(fits)[found.scores > np.take(thresholds, found.labels)]
        gaps = self.gap[pairs]
        return gaps[closest_matching(self.row[pairs], self.target[pairs], gaps)]


def evaluate(
    records: Sequence[Record],
    results: Sequence[Detections],
    classes: Sequence[str],
    distance: float | str | None = None,
    thresholds: Sequence[float] | None = None,
) -> dict[str, Any]:
    """With no `thresholds`, at those that these very results suggest, as suits a validation."""
    reach = Distance.suiting(records) if distance is None else Distance.given(distance)
    near = Neighbours.among(records, results, reach)
    every = near.diagnosis(len(classes))
    if thresholds is None:
        chosen = thresholds_of(every)
        thresholds = chosen.values if chosen else [LOWEST] * len(classes)
    passed = every.above(thresholds)
    tally, errors = passed.tally(len(records)), near.errors(thresholds)
    present = np.unique(every.labels).tolist()
    scores: dict[str, Any] = {
        "F": 100 * tally.f1,
        "precision": 100 * tally.precision,
        "recall": 100 * tally.recall,
        f"RMSE_{reach.unit}": math.sqrt(np.square(errors).sum() / max(len(errors), 1)),
        "count_error": 100 * tally.total_error,
        f"distance_{reach.unit}": reach.value,
        "AP": 100 * sum(_ap(every, label) for label in present) / max(len(present), 1),
    }
    by_class = {classes[c]: float(100 * passed.tally(len(records), c).f1) for c in present}
    return {key: float(value) for key, value in scores.items()} | {"class_F": by_class}


def _ap(every: Diagnosis, label: int) -> float:
    rows = np.argsort(-every.found.scores, kind="stable")
    right = every.kinds[rows[every.found.labels[rows] == label]] == RIGHT
    return precision_envelope(right).sum() / np.count_nonzero(every.labels == label)
