"""The page that follows a test: where a detector goes wrong."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.counting import count_objects
from ..core.detections import Detections
from ..core.records import Record
from ..core.thresholds import Thresholds
from ..errors import UserError
from ..evaluation import summary
from ..evaluation.diagnosis import KINDS, LOOSE, RIGHT, SIZE_EDGES, Diagnosis, diagnose, f1
from ..evaluation.points import Distance, Neighbours
from ..formats.layout import POINTS
from .page import Gallery, Part, write_page
from .pictures import drawn
from .plots import Plot, draw_lines
from .table import Cell, Table

_WORST, _MOST_IN_MATRIX, _POINTS = 6, 25, 300
_MEANINGS = {
    "missed": "an object that no detection is for",
    "wrong class": "on an object, with another class",
    "loose box": "the right class, with IoU from 0.1 to 0.5",
    "duplicate": "on an object that a better one has found",
    "background": "any other false detection",
}
SIZE_NAMES = [f"{a}–{b}" for a, b in zip((0, *SIZE_EDGES), SIZE_EDGES, strict=False)]
SIZE_NAMES.append(f"{SIZE_EDGES[-1]} or more")


class _View(NamedTuple):
    """Errors are those of `counted` from `threshold` up. Curves take `every` detection."""

    every: Diagnosis
    counted: Diagnosis
    threshold: float
    lead: str
    meanings: dict[str, str]
    counting: list[Table]


def _of_boxes(
    records: Sequence[Record],
    results: Sequence[Detections],
    classes: Sequence[str],
    thresholds: Thresholds | None,
) -> _View:
    found, counting = diagnose(records, results, len(classes)), []
    if thresholds:
        objects = [count_objects(each, thresholds) for each in results]
        passed = diagnose(records, objects, len(classes))
        counting.append(_counting(passed, len(records), classes, thresholds))
    lead = f"{_best(found)} Errors are counted at that threshold, and at IoU 0.5."
    return _View(found, found, found.best_f1()[0], lead, _MEANINGS, counting)


def _of_points(
    records: Sequence[Record],
    results: Sequence[Detections],
    classes: Sequence[str],
    scores: dict[str, Any],
    thresholds: Thresholds | None,
) -> _View:
    distance = Distance.used_for(scores)
    found = Neighbours.among(records, results, distance).diagnosis(len(classes))
    used = list(scores.get("thresholds", {}).values())
    which = "the points above their classes' thresholds" if used else "every point in the results"
    lead = f"Scores and errors are of {which}, matched within {distance}. {_best(found)}"
    meanings = {kind: meaning for kind, meaning in _MEANINGS.items() if kind != KINDS[LOOSE]}
    counting = []
    if thresholds:
        passed = found.above(thresholds.values)
        counting.append(_counting(passed, len(records), classes, thresholds))
    return _View(found, found.above(used) if used else found, -np.inf, lead, meanings, counting)


def _best(found: Diagnosis) -> str:
    threshold, best, precision, recall = found.best_f1()
    return (
        f"The score threshold with the best F1 is {threshold:.3f}: F1 {100 * best:.1f}, precision "
        f"{100 * precision:.1f}, recall {100 * recall:.1f}."
    )


def write_errors_page(
    path: Path,
    title: str,
    records: Sequence[Record],
    results: Sequence[Detections],
    classes: Sequence[str],
    protocol: str,
    scores: dict[str, Any],
    thresholds: Thresholds | None = None,
) -> None:
    if protocol == POINTS:
        view = _of_points(records, results, classes, scores, thresholds)
    else:
        view = _of_boxes(records, results, classes, thresholds)
    found, counted, threshold = view.every, view.counted, view.threshold
    counts = counted.counts(threshold, len(records))
    unit = "blocks" if any(record.window for record in records) else "images"
    lead = f"{len(records):,} {unit} and {len(found.labels):,} objects. {view.lead}"
    headline = summary.sections(protocol, scores)[protocol]
    totals = dict(zip(KINDS, counts.sum(0).tolist(), strict=True))
    errors = [[f"{kind}: {meaning}", totals[kind]] for kind, meaning in view.meanings.items()]
    sizes = np.bincount(found.labels, minlength=len(classes))
    labels = {classes[i]: i for i in np.argsort(-sizes, kind="stable").tolist() if sizes[i]}
    parts: list[Part] = [
        Table(
            summary.TITLES[protocol],
            ["", *headline],
            [["" if protocol == POINTS else "%", *headline.values()]],
        ),
        *view.counting,
        Table("Errors by kind", ["Kind", "Count"], [*errors, ["right", totals["right"]]]),
        *([] if protocol == POINTS else [_recall_by_size(found, threshold)]),
        _curves(found, labels, found.best_f1()[0]),
        _by_class(found, labels, scores.get("classes")),
        _confusion(counted.confusion(threshold), classes),
    ]
    wrong, pictures = counts.sum(1) - counts[:, RIGHT], []
    for index in np.argsort(-wrong, kind="stable")[:_WORST]:
        if wrong[index] and records[index].image:
            with suppress(UserError):  # scoring needs no pixels
                picture = drawn(records[index], counted.marked(index, threshold), KINDS)
                pictures.append((f"{records[index].name}: {wrong[index]} errors", picture))
    if pictures:
        parts.append(
            Gallery("The images with the most errors", pictures, "Click one to enlarge it.")
        )
    write_page(path, title, lead, parts)


def _counting(
    objects: Diagnosis, images: int, classes: Sequence[str], thresholds: Thresholds
) -> Table:
    rows: list[list[Cell]] = []
    for label in (None, *range(len(classes))):
        tally = objects.tally(images, label)
        name = ["(all)", None] if label is None else [classes[label], thresholds.values[label]]
        shares = [tally.precision, tally.recall, tally.f1, tally.total_error, tally.median_error]
        if tally.objects.any():
            totals = [int(tally.objects.sum()), int(tally.found.sum())]
            rows.append([*name, *totals, *(100 * float(share) for share in shares)])
    header = ["Class", "Threshold", "Objects", "Counted", "Precision", "Recall", "F1"]
    header += ["Total's error, %", "An image's median error, %"]
    note = (
        f"What predict gives, with one detection an object. The thresholds are {thresholds.origin}."
    )
    return Table("Counts at the model's thresholds", header, rows, note)


def _recall_by_size(found: Diagnosis, threshold: float) -> Table:
    rows: list[list[Cell]] = [
        [name, objects, 100 * kept / objects, 100 * ever / objects]
        for name, (objects, kept, ever) in zip(
            SIZE_NAMES, found.by_size(threshold).T.tolist(), strict=True
        )
        if objects
    ]
    header = ["Pixels", "Objects", "Recall at the threshold", "Recall at any score"]
    return Table("Recall by object size", header, rows, "Size is the square root of a box's area.")


def _thinned(*columns: np.ndarray) -> list[np.ndarray]:
    """Most detections have low scores, so the points are spaced by the logarithm of their rank."""
    count = len(columns[0])
    rows = np.unique(np.geomspace(1, max(count, 1), _POINTS).round().astype(int))[:count] - 1
    return [column[rows] for column in columns]


def _curves(found: Diagnosis, labels: dict[str, int], threshold: float) -> Plot:
    plot, unit = Plot("Precision and recall"), {"xlim": (0, 1), "ylim": (0, 1.02)}
    with plot.panels(2) as (left, right):
        lines = {name: _thinned(*found.curve(label)[:0:-1]) for name, label in labels.items()}
        draw_lines(left, lines, xlabel="Recall", ylabel="Precision", title="By class", **unit)
        scores, precision, recall = _thinned(*found.curve())
        overall = {"Precision": precision, "Recall": recall, "F1": f1(precision, recall)}
        lines = {name: [scores, values] for name, values in overall.items()}
        draw_lines(right, lines, xlabel="Score threshold", title="All classes", ylim=(0, 1.02))
        right.axvline(threshold, color="grey", linestyle=":")
    return plot


def _by_class(found: Diagnosis, labels: dict[str, int], ap: dict[str, float] | None) -> Table:
    rows: list[list[Cell]] = []
    for name, label in labels.items():
        threshold, *shares = found.best_f1(label)
        objects = int((found.labels == label).sum())
        own_ap = [] if ap is None else [ap.get(name)]
        rows.append([name, objects, *own_ap, threshold, *(100 * share for share in shares)])
    header = [
        "Class",
        "Objects",
        *["AP"] * (ap is not None),
        "Best threshold",
        "F1",
        "Precision",
        "Recall",
    ]
    return Table("By class", header, rows, "Each class at its own best threshold.")


def _confusion(table: np.ndarray, classes: Sequence[str]) -> Plot:
    busy = (table.sum(0) + table.sum(1))[:-1]
    shown = np.sort(
        np.argsort(-busy, kind="stable")[: min(_MOST_IN_MATRIX, np.count_nonzero(busy))]
    )
    names, rows = [classes[label] for label in shown], np.append(shown, len(classes))
    shares = (table / table.sum(1, keepdims=True).clip(1))[np.ix_(rows, rows)]
    note = f"Shaded by the share of each row. At most the {_MOST_IN_MATRIX} commonest classes."
    plot = Plot("Confusion matrix", note)
    with plot.panels(height=1.6 + 0.3 * len(rows)) as (axes,):
        axes.pcolormesh(*[np.arange(len(rows))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), count in np.ndenumerate(table[np.ix_(rows, rows)]):
            colour = "white" if shares[y, x] > 0.55 else "black"
            axes.text(x, y, count or "", ha="center", va="center", color=colour)
        axes.set_xticks(range(len(rows)), [*names, "(not found)"], rotation=30, ha="right")
        axes.set_yticks(range(len(rows)), [*names, "(no object)"])
        axes.set(xlabel="Predicted", ylabel="True", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(False)
    return plot
