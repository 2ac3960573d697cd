"""The protocols as mmengine metrics."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS

from ..datasets import visdrone as visdrone_files
from ..datasets import voc as voc_files
from ..datasets.records import Detections, Record
from ..errors import UserError
from . import report, visdrone, voc


class ProtocolMetric(BaseMetric):
    """Scores the records that our datasets attach to their samples, in percent.

    Args:
        coco: also report COCO's metrics. None leaves that to the protocol.
        results_dir: where to write result files. A split with no labels gets only those.
    """

    protocol: ModuleType
    files: ModuleType
    name: str

    def __init__(self, coco: bool | None = None, results_dir: str | None = None) -> None:
        # "gpu" means through the process group, Gloo's too. "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=self.name)
        self.prefix = None  # `report.flatten` names each key's protocol
        self.options = {} if coco is None else {"with_coco": coco}
        self.results_dir = results_dir

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if "record" not in sample:
                raise UserError(f"{type(self).__name__} needs our dataset, with test_mode=True.")
            predicted = sample["pred_instances"]
            boxes, scores = (predicted[key].float().cpu().numpy() for key in ("bboxes", "scores"))
            found = Detections(boxes, scores, predicted["labels"].cpu().numpy())
            self.results.append((Record(**sample["record"]), found.best_first()))

    def compute_metrics(self, results: list[tuple[Record, Detections]]) -> dict[str, float]:
        if self.results_dir is not None:
            folder = Path(self.results_dir)
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in self.files.format_results({r.name: f for r, f in results}).items():
                (folder / name).write_text(text, encoding="utf-8")
            print_log(f"Result files are in {folder}.", "current")
        records, found = zip(*results, strict=True)
        if not all(record.labelled for record in records):
            print_log("This split has no labels, so there are no scores.", "current")
            return {}
        scores = self.protocol.evaluate(records, found, **self.options)
        print_log("\n" + report.as_text(self.name, scores), "current")
        return report.flatten(self.name, scores)


@METRICS.register_module()
class VisDroneMetric(ProtocolMetric):
    """The official VisDrone protocol, with COCO's metrics at 500 detections beside it."""

    protocol, files, name = visdrone, visdrone_files, "visdrone"


@METRICS.register_module()
class VOC07Metric(ProtocolMetric):
    """VOC07's 11-point mAP."""

    protocol, files, name = voc, voc_files, "voc"
