"""The protocols as mmengine metrics."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS

from ..core.detections import Detections
from ..core.records import Record
from ..core.thresholds import Thresholds
from ..errors import UserError
from ..formats.block_results import Wholes
from ..formats.layout import POINTS
from ..formats.table import Result, default_format, result_text
from . import points, protocols, summary
from .thresholds import choose_thresholds, thresholds_of


class Outcome(NamedTuple):
    records: Sequence[Record]
    results: Sequence[Detections]
    classes: Sequence[str]
    protocol: str
    scores: dict[str, Any]


class ProtocolMetric(BaseMetric):
    """Scores the records that our datasets attach to their samples, in percent.

    Args:
        coco: also report COCO's metrics. None leaves that to the protocol.
        results_dir: where to write result files. A split with no labels gets only those.

    Attributes:
        outcome: of the latest evaluation, on the first rank.
    """

    protocol: str
    outcome: Outcome | None = None

    def __init__(self, coco: bool | None = None, results_dir: str | None = None) -> None:
        # "gpu" means through the process group, Gloo's too. "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=self.protocol)
        self.prefix = None  # `summary.flatten` names each key's protocol
        self.coco, self.results_dir = coco, results_dir

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if "record" not in sample:
                raise UserError(f"{type(self).__name__} needs our dataset, with test_mode=True.")
            predicted = sample["pred_instances"]
            boxes, scores = (predicted[key].float().cpu().numpy() for key in ("bboxes", "scores"))
            found = Detections(boxes, scores, predicted["labels"].cpu().numpy())
            self.results.append((sample["record"], found.best_first()))

    def compute_metrics(self, results: list[tuple[Record, Detections]]) -> dict[str, float]:
        classes = tuple(self.dataset_meta["classes"])
        if self.results_dir is not None:
            self._write(results, classes, Path(self.results_dir))
            print_log(f"Result files are in {self.results_dir}.", "current")
        records, found = zip(*results, strict=True)
        if not all(record.labelled for record in records):
            print_log("This split has no labels, so there are no scores.", "current")
            return {}
        scores = self._score(records, found, classes)
        self.outcome = Outcome(records, found, classes, self.protocol, scores)
        print_log("\n" + summary.as_text(self.protocol, scores), "current")
        return summary.flatten(self.protocol, scores)

    def _score(
        self, records: Sequence[Record], results: Sequence[Detections], classes: Sequence[str]
    ) -> dict[str, Any]:
        return protocols.score(self.protocol, records, results, classes, self.coco)

    def choose_thresholds(self, outcome: Outcome) -> Thresholds | None:
        return choose_thresholds(outcome.records, outcome.results, len(outcome.classes))

    def _to_write(self, found: Detections) -> Detections:
        return found

    def _write(self, results: list[Any], classes: tuple[str, ...], folder: Path) -> None:
        """In the protocol's own format, if the classes are those that it is for."""
        wholes = Wholes([record for record, _ in results])
        joined = wholes.joined([self._to_write(found) for _, found in results])
        pairs: Any = zip(wholes.records, joined, strict=True)
        rows = [Result(r.name, r.image, r.size_wh, found, id=r.id) for r, found in pairs]
        file_format = self.protocol if default_format(classes) == self.protocol else "coco"
        text = result_text(file_format, rows, classes, self.dataset_meta.get("category_ids"))
        for name, pieces in groupby(text, itemgetter(0)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("w", encoding="utf-8") as file:
                file.writelines(piece for _, piece in pieces)


@METRICS.register_module()
class VisDroneMetric(ProtocolMetric):
    """The official VisDrone protocol, with COCO's metrics at 500 detections beside it."""

    protocol = "visdrone"


@METRICS.register_module()
class VOC07Metric(ProtocolMetric):
    """VOC07's 11-point mAP."""

    protocol = "voc"


@METRICS.register_module()
class DenseCocoMetric(ProtocolMetric):
    """COCO's metrics, without its limit of 100 detections."""

    protocol = "coco"


@METRICS.register_module()
class PointMetric(ProtocolMetric):
    """F, precision, recall and position error of points that are matched one to one.

    Args:
        distance: pixels, or metres as in "6m". By default it follows from the labels' spacing.
        thresholds: the score from which each class counts. By default they are chosen on these
            very images, which suits a validation and not a test.
    """

    protocol = POINTS

    def __init__(
        self,
        distance: float | str | None = None,
        thresholds: Sequence[float] | None = None,
        results_dir: str | None = None,
    ) -> None:
        super().__init__(results_dir=results_dir)
        points.check_distance(distance, POINTS)  # before the training, and not after it
        self.distance, self.thresholds = distance, thresholds

    def _score(
        self, records: Sequence[Record], results: Sequence[Detections], classes: Sequence[str]
    ) -> dict[str, Any]:
        return points.evaluate(records, results, classes, self.distance, self.thresholds)

    def _to_write(self, found: Detections) -> Detections:
        """Only what counts, since `smallobj score` takes every point in a file."""
        return found[found.scores > np.take(self.thresholds or [0], found.labels, mode="clip")]

    def choose_thresholds(self, outcome: Outcome) -> Thresholds | None:
        distance = points.Distance.used_for(outcome.scores)
        near = points.Neighbours.among(outcome.records, outcome.results, distance)
        return thresholds_of(near.diagnosis(len(outcome.classes)))


def thresholds_from(evaluator: Any) -> Thresholds | None:
    """Chosen on the latest evaluation, if one of our metrics has scored it."""
    for metric in evaluator.metrics:
        if isinstance(metric, ProtocolMetric) and metric.outcome:
            return metric.choose_thresholds(metric.outcome)
    return None
