"""From a network's dense predictions to detections: a threshold, then non-maximum suppression."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from .boxes import to_xywh
from .detections import Detections


def suppress(
    found: Detections, iou_threshold: float, ranks: np.ndarray | None = None
) -> Detections:
    """Greedy NMS within each class, by score or by positive `ranks`. The best survivor is first."""
    boxes: Any = to_xywh(found.boxes).astype(float)
    order: Any = found.scores if ranks is None else ranks
    kept = np.zeros(len(found), bool)
    for label in np.unique(found.labels):
        rows = np.flatnonzero(found.labels == label)
        picks = cv2.dnn.NMSBoxes(boxes[rows], order[rows], 0, iou_threshold)
        kept[rows[np.asarray(picks, int)]] = True
    return found[kept].best_first()


@dataclass(frozen=True)
class Selection:
    """A model's `test_cfg`. With `multi_label`, a box may come out under several classes."""

    score_thr: float
    iou_threshold: float
    nms_pre: int
    max_per_img: int
    multi_label: bool

    @classmethod
    def from_test_cfg(cls, cfg: dict[str, Any], levels: int = 1) -> Self:
        """mmdet's own heads count `nms_pre` on each of their `levels`."""
        return cls(
            float(cfg.get("score_thr", 0)),
            float(cfg["nms"]["iou_threshold"]),
            int(cfg.get("nms_pre", 100_000)) * levels,
            int(cfg["max_per_img"]),
            bool(cfg.get("multi_label", True)),
        )

    def __call__(self, boxes: np.ndarray, scores: np.ndarray, areas: float = 1) -> Detections:
        """Select from (N, 4) boxes and (N, C) scores, with the limits of that many images."""
        if not self.multi_label:
            scores = scores * (scores == scores.max(1, keepdims=True))
        places = np.flatnonzero(scores > self.score_thr)
        values = scores.ravel()[places]
        limit, most = int(self.max_per_img * areas), min(int(self.nms_pre * areas), len(places))
        # Weaker boxes never suppress stronger ones, so the best few settle the result if enough of
        # them survive.
        tried = 4 * limit
        while True:
            tried = min(tried, most)
            best = np.sort(np.argpartition(-values, tried - 1)[:tried]) if tried else slice(0)
            rows, labels = np.divmod(places[best], scores.shape[1])
            found = suppress(Detections(boxes[rows], values[best], labels), self.iou_threshold)
            if len(found) >= limit or tried == most:
                return found[:limit]
            tried = int(tried * max(1.5, 1.2 * limit / len(found)))
