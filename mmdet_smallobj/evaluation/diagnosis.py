"""Why detections are wrong and objects are missed, at IoU 0.5.

The kinds of error are TIDE's (Bolya et al., 2020), counted at one threshold on the score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.boxes import area
from ..core.detections import Detections
from ..core.records import Record
from .matching import match_greedily, overlapping_pairs
from .regions import drop_ignored

KINDS = ("background", "right", "wrong class", "missed", "loose box", "duplicate")
BACKGROUND, RIGHT, WRONG_CLASS, MISSED, LOOSE, DUPLICATE = range(len(KINDS))
SIZE_EDGES = (4, 8, 16, 32, 64, 128)
_FITS, _TOUCHES, _EXCUSED = 0.5, 0.1, -1


@dataclass(frozen=True)
class Tally:
    """How many objects and detections each image has, and how many detections are right."""

    objects: np.ndarray
    found: np.ndarray
    right: int

    @property
    def precision(self) -> float:
        return self.right / max(self.found.sum(), 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.objects.sum(), 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.found.sum() + self.objects.sum(), 1)

    @property
    def total_error(self) -> float:
        """Of the total count, as a share of the truth. Too few is negative."""
        return (self.found.sum() - self.objects.sum()) / max(self.objects.sum(), 1)

    @property
    def median_error(self) -> float:
        """Of an image's count, as a share of the truth, over the images that have objects."""
        objects, found = self.objects[self.objects > 0], self.found[self.objects > 0]
        return float(np.median(abs(found - objects) / objects)) if len(objects) else 0.0


@dataclass(frozen=True)
class Diagnosis:
    """The detections and the objects of all images, each as one table.

    Attributes:
        kinds: of each detection, as an index into `KINDS`.
        targets: the object that each detection is for, or -1.
        found_at: for each object, the score of its right detection, or -inf.
        found_image, object_image: the index of each row's image.
    """

    found: Detections
    kinds: np.ndarray
    targets: np.ndarray
    found_image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    found_at: np.ndarray
    object_image: np.ndarray
    classes: int

    def above(self, thresholds: Sequence[float]) -> Self:
        """With the detections that pass their classes' thresholds."""
        rows = self.found.scores > np.take(thresholds, self.found.labels)
        columns = ("found", "kinds", "targets", "found_image")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def curve(self, label: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Thresholds, falling, with the precision and recall at each: of one class, or of all."""
        rows = np.argsort(-self.found.scores, kind="stable")
        rows = rows if label is None else rows[self.found.labels[rows] == label]
        objects = len(self.labels) if label is None else np.count_nonzero(self.labels == label)
        scores, right = self.found.scores[rows], np.cumsum(self.kinds[rows] == RIGHT)
        last = np.flatnonzero(np.diff(scores, append=-np.inf))  # equal scores pass together
        return scores[last], right[last] / (last + 1), right[last] / max(objects, 1)

    def best_f1(self, label: int | None = None) -> tuple[float, float, float, float]:
        """The threshold with the best F1, that F1, and its precision and recall."""
        thresholds, precision, recall = self.curve(label)
        if not len(thresholds):
            return 0.0, 0.0, 0.0, 0.0
        table = np.stack([thresholds, f1(precision, recall), precision, recall], axis=1)
        threshold, best, at_precision, at_recall = table[table[:, 1].argmax()].tolist()
        return threshold, best, at_precision, at_recall

    def tally(self, images: int, label: int | None = None) -> Tally:
        """Of all its detections, whatever their scores: of one class, or of all."""
        found = self.found.labels == label if label is not None else slice(None)
        true = self.labels == label if label is not None else slice(None)
        return Tally(
            np.bincount(self.object_image[true], minlength=images),
            np.bincount(self.found_image[found], minlength=images),
            int(np.count_nonzero(self.kinds[found] == RIGHT)),
        )

    def missed(self, threshold: float) -> np.ndarray:
        """The objects that no detection is for, not even a loose or misnamed one."""
        return ~np.isin(np.arange(len(self.labels)), self.targets[self.found.scores >= threshold])

    def counts(self, threshold: float, images: int) -> np.ndarray:
        """(images, kinds)."""
        table, kept = np.zeros((images, len(KINDS)), int), self.found.scores >= threshold
        np.add.at(table, (self.found_image[kept], self.kinds[kept]), 1)
        np.add.at(table, (self.object_image[self.missed(threshold)], MISSED), 1)
        return table

    def marked(self, image: int, threshold: float) -> Detections:
        """An image's detections and missed objects, labelled with their kinds."""
        kept = (self.found_image == image) & (self.found.scores >= threshold)
        lost = self.boxes[(self.object_image == image) & self.missed(threshold)]
        kinds = np.append(self.kinds[kept], np.full(len(lost), MISSED))
        return Detections(np.vstack([self.found.boxes[kept], lost]), np.ones(len(kinds)), kinds)

    def confusion(self, threshold: float) -> np.ndarray:
        """True classes down and predicted ones across. The last of each stands for nothing."""
        kept = np.flatnonzero(self.found.scores >= threshold)
        named = kept[np.isin(self.kinds[kept], (RIGHT, WRONG_CLASS))]
        named = named[np.lexsort((-self.found.scores[named], self.kinds[named] != RIGHT))]
        objects, first = np.unique(self.targets[named], return_index=True)
        predicted = np.full(len(self.labels), self.classes)
        predicted[objects] = self.found.labels[named[first]]
        table = np.zeros((self.classes + 1,) * 2, int)
        np.add.at(table, (self.labels, predicted), 1)
        np.add.at(table[-1], self.found.labels[np.setdiff1d(kept, named[first])], 1)
        return table

    def by_size(self, threshold: float) -> np.ndarray:
        """(3, sizes): objects, those found at the threshold, and those found at any score."""
        bins = np.digitize(np.sqrt(area(self.boxes)), SIZE_EDGES)
        groups = bins, bins[self.found_at >= threshold], bins[np.isfinite(self.found_at)]
        return np.array([np.bincount(group, minlength=len(SIZE_EDGES) + 1) for group in groups])


def f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def diagnose(records: Sequence[Record], results: Sequence[Detections], classes: int) -> Diagnosis:
    """Ignored objects and regions are left out, with the detections on them."""
    pairs = [drop_ignored(record, rows) for record, rows in zip(records, results, strict=True)]
    results = [rows[(rows.labels >= 0) & (rows.labels < classes)] for _, rows in pairs]
    records = [record.only(~record.ignored) for record, _ in pairs]
    found, labels = Detections.joined(results), np.concatenate([r.labels for r in records])

    near = overlapping_pairs(records, results, any_class=True)
    order = np.lexsort((-near.iou, near.found, -found.scores[near.found]))
    row, target, iou = near.found[order], near.label[order], near.iou[order]
    same = found.labels[row] == labels[target]
    kinds, targets = np.full(len(found), BACKGROUND), np.full(len(found), -1)
    for kind, which in (  # each overrides those before it
        (LOOSE, same & (iou >= _TOUCHES)),
        (WRONG_CLASS, ~same & (iou >= _FITS)),
        (DUPLICATE, same & (iou >= _FITS)),
    ):
        rows, closest = np.unique(row[which], return_index=True)
        kinds[rows], targets[rows] = kind, target[which][closest]
    crowds = overlapping_pairs([record.only(record.ignored) for record, _ in pairs], results)
    kinds[crowds.found[crowds.intersection >= _FITS * crowds.found_area]] = _EXCUSED
    fits = same & (iou >= _FITS)
    matches = match_greedily(row[fits], target[fits], len(found))
    right, found_at = matches >= 0, np.full(len(labels), -np.inf)
    kinds[right], targets[right], found_at[matches[right]] = (
        RIGHT,
        matches[right],
        found.scores[right],
    )

    counted, images = kinds != _EXCUSED, np.arange(len(records))
    return Diagnosis(
        *(found[counted], kinds[counted], targets[counted]),
        found_image=np.repeat(images, [len(rows) for rows in results])[counted],
        boxes=np.vstack([record.boxes for record in records]),
        labels=labels,
        found_at=found_at,
        object_image=np.repeat(images, [len(record.labels) for record in records]),
        classes=classes,
    )
