"""Scores any tool's results against labels, with no model."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..evaluation import points, protocols
from ..formats.dataset import Dataset, open_dataset
from ..formats.layout import POINTS
from ..formats.results import read_results
from ..outputs import OutputFolder


class Scores(dict[str, Any]):
    """A dict of scores in percent, as `smallobj score --json` prints it, and their `protocol`."""

    protocol: str


def score(
    data: str | Path,
    results: str | Path,
    *,
    split: str | None = None,
    data_format: str | None = None,
    ignore_classes: Sequence[str] | None = None,
    class_column: str | None = None,
    aoi: str | Path | None = None,
    match_distance: float | str | None = None,
    format: str | None = None,
    coco: bool = False,
    report: str | Path | None = None,
) -> Scores:
    """What `smallobj score` does. Whatever was left out or assumed is told on standard error.

        score("my_data", "found/detections.json", split="test")["AP50"]

    Args:
        data: a dataset, or one split's folder, JSON file or list.
        results: a file of detections, or a folder of them.
        split: by default the only one, or else the one that `test` would take.
        data_format: which labels to read, where `data` has them in several formats.
        ignore_classes: labels on which a detection is neither right nor wrong.
        class_column, aoi: as for training.
        match_distance: for points: pixels, or metres as in "6m".
        format: which results to read, where the folder has them in several formats.
        coco: add COCO's metrics by size on PASCAL VOC.
        report: an HTML file to write, with a page on the errors.
    """
    page = None if report is None else Path(report).expanduser()
    if page:
        if page.suffix.lower() != ".html":
            raise UserError(f"A report's name ends in .html, but got {page}.")
        OutputFolder(page.parent).check_free([page.name])
    root = Path(data).expanduser()
    dataset = open_dataset(root, data_format, None, ignore_classes, class_column, aoi)
    layout = dataset.layout
    points.check_distance(match_distance, layout.protocol)
    records = dataset.read(split or _usual_split(dataset))
    if not records[0].labelled:
        raise UserError(f"{data} has no labels to score against.")
    found = read_results(Path(results).expanduser(), records, layout, dataset.findings, format)
    if layout.protocol == POINTS:  # no threshold is chosen on the labels that it is scored by
        scores = Scores(points.evaluate(records, found, layout.classes, match_distance, ()))
    else:
        scores = Scores(
            protocols.score(layout.protocol, records, found, layout.classes, coco or None)
        )
    scores.protocol = layout.protocol
    notes = dataset.findings.take()
    if any(record.size_wh is None and len(record.regions) for record in records):
        notes.append("No images here, so ignored regions are not cut at their edges.")
    if page:
        from ..reports.errors_page import write_errors_page  # matplotlib is slow to import

        title = f"{results} on {data}"
        with OutputFolder(page.parent).writing(page.name) as path:
            write_errors_page(path, title, records, found, layout.classes, layout.protocol, scores)
        notes.append(f"Wrote {page}.")
    sys.stderr.writelines(f"{note}\n" for note in notes)
    return scores


def _usual_split(dataset: Dataset) -> str:
    names = list(dataset.layout.splits)
    return names[0] if len(names) == 1 else dataset.usual_splits()[2]
