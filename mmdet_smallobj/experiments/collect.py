"""Gathers a table's finished runs, and measures what its rows cost and where they differ."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device

from ..core.images import read_record
from ..core.records import Record
from ..engine.checkpoint import configured_bands
from ..evaluation.diagnosis import RIGHT, diagnose
from ..inference.detector import Detector
from . import results
from .cost import median_seconds, size_of
from .definition import Definition
from .plan import Run
from .tested import images_tested, read_tested

_COMPARED_IMAGES, _TIMED_ROUNDS = 3, 9


def collect(table: Definition, runs: Sequence[Run], errors: dict[str, list[str]]) -> dict[str, Any]:
    """The content of the table's results file."""
    done = [run for run in runs if run.result.exists()]
    firsts = {run.row.name: run for run in reversed(done)}
    records, _ = images_tested(runs[0])
    latency = _latency(firsts, records[0])
    rows = [
        {
            **vars(row),
            "runs": [results.read(run.result) for run in done if run.row is row],
            "errors": errors.get(row.name, []),
            "cost": size_of(firsts[row.name].cfg) if row.name in firsts else None,
            "latency_ms": latency.get(row.name),
        }
        for row in table.rows
    ]
    variant = [row.name for row in table.rows if row.name in firsts.keys() - {table.baseline}][-1:]
    pair = [firsts[name] for name in (table.baseline, *variant) if name in firsts]
    threads = torch.get_num_threads()
    cpu = f"{threads} CPU thread{'s' * (threads > 1)}"
    return {
        "title": table.title,
        "baseline": table.baseline,
        "published": table.published,
        "samples": runs[0].samples,
        "test_images": len(records),
        "device": torch.cuda.get_device_name() if get_device() == "cuda" else cpu,
        "rows": rows,
        "comparisons": _comparisons(pair, records) if len(pair) == 2 else [],
    }


def _latency(runs: dict[str, Run], record: Record) -> dict[str, float]:
    """From pixels to boxes, on the first test image. A run whose weights are gone has none."""
    weights = {name: [*run.folder.glob("*.pth")] for name, run in runs.items()}
    detectors = {
        name: Detector(found[0], runs[name].config) for name, found in weights.items() if found
    }
    calls = {name: partial(d, _as_given(record, runs[name])) for name, d in detectors.items()}
    return {name: 1000 * s for name, s in median_seconds({**calls}, _TIMED_ROUNDS).items()}


def _as_given(record: Record, run: Run) -> np.ndarray | str:
    """An array of pixels cannot name its bands, so a model of other bands gets the file."""
    return read_record(record) if configured_bands(run.cfg).numbers is None else str(record.image)


def _comparisons(pair: list[Run], records: list[Record]) -> list[dict[str, Any]]:
    """The images on which two runs differ most in objects found, each at its best threshold."""
    sides = {}
    for run in pair:
        tested = read_tested(run)
        if tested is None or [r.name for r in tested.records] != [r.name for r in records]:
            return []
        found = diagnose(tested.records, tested.results, len(tested.layout.classes))
        sides[run.row.name] = found, found.best_f1()[0]
    first, second = (found.counts(at, len(records))[:, RIGHT] for found, at in sides.values())
    comparisons = []
    for index in np.argsort(-abs(second - first), kind="stable")[:_COMPARED_IMAGES]:
        for name, (found, threshold) in sides.items():
            marked = found.marked(index, threshold)
            boxes = {
                "boxes": marked.boxes.round().astype(int).tolist(),
                "kinds": marked.labels.tolist(),
            }
            comparisons.append({"row": name, "image": str(records[index].image), **boxes})
    return comparisons
