"""Each protocol by its name."""

from collections.abc import Sequence
from typing import Any

from ..core.detections import Detections
from ..core.records import Record
from ..formats.layout import POINTS
from . import coco, points, visdrone, voc
from .regions import drop_ignored


def score(
    protocol: str,
    records: Sequence[Record],
    results: Sequence[Detections],
    classes: Sequence[str],
    with_coco: bool | None = None,
) -> dict[str, Any]:
    """The headline comes first. `with_coco` adds COCO's metrics, by default on VisDrone only."""
    if protocol == POINTS:
        return points.evaluate(records, results, classes)
    if protocol == "visdrone":
        return visdrone.evaluate(records, results, with_coco is not False, classes)
    records, results = zip(*map(drop_ignored, records, results), strict=True)
    if protocol == "voc":
        return voc.evaluate(records, results, bool(with_coco), classes)
    return coco.evaluate_by_class(records, results, classes)
