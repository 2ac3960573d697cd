"""From a network's dense predictions to detections: a threshold, then non-maximum suppression."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .boxes import area, iou, overlaps, to_xywh
from .detections import Detections
from .thresholds import FOR_SCORING

_FEW = 2000  # up to this many boxes, OpenCV's NMS is faster, though it compares all pairs
_CONFIDENT = 0.25  # a test's limit never drops a detection that scores above this


class Rivals(NamedTuple):
    """The pairs of boxes that overlap, in a list that has the best first."""

    stronger: np.ndarray
    weaker: np.ndarray
    iou: np.ndarray
    covered: np.ndarray  # the share of the weaker box that lies in the stronger

    @classmethod
    def among(cls, boxes: np.ndarray) -> Self:
        stronger, weaker, shared = overlaps(boxes, boxes)
        once, areas = stronger < weaker, area(boxes.astype(float))
        stronger, weaker, shared = stronger[once], weaker[once], shared[once]
        ious = iou(shared, areas[stronger], areas[weaker])
        return cls(stronger, weaker, ious, shared / areas[weaker])

    def survivors(self, clashing: np.ndarray, count: int) -> np.ndarray:
        """Which of `count` boxes remain, when each that does removes those it is `clashing` with.

        A box with no stronger rival left is certain, so each round settles all of those at once.
        """
        stronger, weaker, alive = (
            self.stronger[clashing],
            self.weaker[clashing],
            np.ones(count, bool),
        )
        while len(stronger):
            threatened = np.zeros(count, bool)
            threatened[weaker] = True
            alive[weaker[~threatened[stronger]]] = False
            undecided = alive[stronger] & alive[weaker]
            stronger, weaker = stronger[undecided], weaker[undecided]
        return alive


def suppress(
    found: Detections, iou_threshold: float, ranks: np.ndarray | None = None
) -> Detections:
    """Greedy NMS within each class, by score or by positive `ranks`. The best survivor is first."""
    import cv2  # which `smallobj score` can do without

    boxes: Any = to_xywh(found.boxes).astype(float)
    order: Any = found.scores if ranks is None else ranks
    kept = np.zeros(len(found), bool)
    for label in np.unique(found.labels):
        rows = np.flatnonzero(found.labels == label)
        if len(rows) <= _FEW:
            picks = np.asarray(cv2.dnn.NMSBoxes(boxes[rows], order[rows], 0, iou_threshold), int)
        else:
            rows = rows[np.argsort(-order[rows], kind="stable")]
            rivals = Rivals.among(found.boxes[rows])
            picks = rivals.survivors(rivals.iou > iou_threshold, len(rows))
        kept[rows[picks]] = True
    return found[kept].best_first()


@dataclass(frozen=True)
class Selection:
    """A model's `test_cfg`. With `multi_label`, a box may come out under several classes.

    `nms_pre` and `max_per_img` limit only the weak guesses that a test ranks, never the objects.
    """

    score_thr: float
    iou_threshold: float
    nms_pre: int
    max_per_img: int
    multi_label: bool

    @classmethod
    def from_test_cfg(cls, cfg: dict[str, Any]) -> Self:
        def limit(key: str, otherwise: int) -> int:
            return int(cfg[key]) if cfg.get(key, 0) > 0 else otherwise

        return cls(
            float(cfg.get("score_thr", 0)),
            float((cfg.get("nms") or {}).get("iou_threshold", 0.6)),  # tiles need some NMS
            limit("nms_pre", 100_000),
            limit("max_per_img", 500),
            bool(cfg.get("multi_label", True)),
        )

    def _unlimited(self, scores: np.ndarray) -> int:
        """How many of the scores are too high for a limit to drop."""
        floor = _CONFIDENT if self.score_thr <= FOR_SCORING else self.score_thr
        return int(np.count_nonzero(scores > floor))

    def limited(self, found: Detections, areas: float = 1) -> Detections:
        """The first of `found`, which has the best first, within the limit of that many images."""
        return found[: max(int(self.max_per_img * areas), self._unlimited(found.scores))]

    def __call__(self, boxes: np.ndarray, scores: np.ndarray, areas: float = 1) -> Detections:
        """Select from (N, 4) boxes and (N, C) scores, with the limits of that many images."""
        if not self.multi_label:
            scores = scores * (scores == scores.max(1, keepdims=True, initial=0))
        places = np.flatnonzero(scores > self.score_thr)
        values = scores.ravel()[places]
        limit, unlimited = int(self.max_per_img * areas), self._unlimited(values)
        most = min(max(int(self.nms_pre * areas), unlimited), len(places))
        # Weaker boxes never suppress stronger ones, so the best few settle the result if enough of
        # them survive.
        tried = max(4 * limit, unlimited)
        while True:
            tried = min(tried, most)
            best = _highest(values, tried)
            rows, labels = np.divmod(places[best], scores.shape[1])
            found = suppress(Detections(boxes[rows], values[best], labels), self.iou_threshold)
            if len(found) >= limit or tried == most:
                return self.limited(found, areas)
            tried = int(tried * max(1.5, 1.2 * limit / len(found)))


def candidates(
    outputs: Iterable[Sequence[np.ndarray]], score_thr: float
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Of each image's (N, 4) boxes and (N, C) scores, copies of the rows with a higher score."""
    kept_boxes, kept_scores = [], []
    for boxes, scores in outputs:
        passed = np.zeros(len(scores), bool)
        passed[np.flatnonzero(scores > score_thr) // scores.shape[1]] = True  # faster than `any`
        rows = np.flatnonzero(passed)
        kept_boxes.append(boxes.take(rows, axis=0))
        kept_scores.append(scores.take(rows, axis=0))
    return kept_boxes, kept_scores


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` highest values, in order of place. Faster than `argpartition`."""
    if count == len(values):
        return np.arange(count)
    lowest = np.partition(values, -count)[-count]
    places = np.flatnonzero(values >= lowest)
    return np.sort(places[np.argsort(-values[places], kind="stable")[:count]])
