"""What `smallobj inspect` says of a dataset, as text and as a page."""

from collections import Counter
from contextlib import suppress
from difflib import get_close_matches

import cv2
import numpy as np

from ..core.boxes import to_xywh
from ..core.detections import Detections
from ..core.records import Record
from ..core.text import printable
from ..errors import UserError
from ..evaluation.points import Distance, spacings
from ..formats.layout import POINTS
from ..formats.survey import Survey
from ..outputs import OutputFolder
from .page import Gallery, Lines, write_page
from .pictures import drawn
from .table import Cell, Table

PAGE, SHEET = "report.html", "samples.jpg"
_SAMPLES, _CELL_WH, _MOST_PRINTED = 6, np.array([1024, 720]), 20
_USUAL_INPUT, _TOO_SMALL = 640, 4
_SPREAD = ("10%", "Median", "90%")


def report_survey(
    found: Survey, command: str | None, folder: OutputFolder, distance: float | str | None
) -> str:
    """Write the page and the sheet of samples. Returns the text."""
    data, classes = found.data, found.data.layout.classes
    records = [record for split in found.splits.values() for record in split]
    labels = np.concatenate([np.zeros(0, int), *(record.labels for record in records)])
    lists = [
        Lines("Imagery", found.imagery),
        Lines("Errors, which stop training", found.faults),
        Lines("Left out or changed", found.notes),
        Lines("Images that look the same in two splits", found.duplicates),
        Lines("Class names", _on_names(classes, labels) if records else []),
        Lines("To train", [command] if command else []),
    ]
    if data.layout.protocol == POINTS:
        measures = _spacing_table(classes, labels, records)
        rule = (
            "by default, half the labels' spacing" if distance is None else Distance.given(distance)
        )
        scoring = f"Points, matched one to one within a distance: {rule}."
    else:
        measures = _size_table(classes, labels, records)
        scoring = f"Scored by the {data.layout.protocol} protocol."
    tables, lead = [_counts(found), measures], f"Format: {data.format}. {scoring}"
    pictures, shown = _samples(records, classes), [part for part in lists if part.lines]
    gallery = [Gallery("Samples", pictures)] if pictures else []
    with folder.writing(PAGE) as path:
        write_page(path, str(data.root), lead, [*tables, *shown, *gallery])
    written = f"Wrote {folder.path / PAGE}"
    if pictures:
        with folder.writing(SHEET) as path:
            cv2.imencode(".jpg", _sheet([picture for _, picture in pictures]))[1].tofile(path)
        written += f" and {SHEET} beside it"
    texts = [table.as_text() for table in tables] + [_shortened(part).as_text() for part in shown]
    text = "\n\n".join([f"{data.root}\n{lead}", *texts, f"{written}."])
    return "\n".join(map(printable, text.split("\n")))


def _shortened(part: Lines) -> Lines:
    rest = [f"and {len(part.lines) - _MOST_PRINTED} more, on the page"]
    return Lines(
        part.title, [*part.lines[:_MOST_PRINTED], *rest[: len(part.lines) > _MOST_PRINTED]]
    )


def _sizes(record: Record) -> np.ndarray:
    """(N, 2): each object's size as it is, and once its image is resized to the usual input."""
    sides = np.sqrt(to_xywh(record.boxes)[:, 2:].prod(1))
    return np.outer(sides, [1, _USUAL_INPUT / max(record.size_wh or [np.nan])])


def objects_by_class(found: Survey) -> dict[str, dict[str, int]]:
    """How many each split has of each class."""
    classes, objects = found.data.layout.classes, {}
    for split, records in found.splits.items():
        counts = Counter(label for record in records for label in record.labels.tolist())
        objects[split] = {name: counts[label] for label, name in enumerate(classes)}
    return objects


def _counts(found: Survey) -> Table:
    classes, splits = found.data.layout.classes, found.splits.values()
    counts = objects_by_class(found).values()
    unit = "blocks" if any(record.window for split in splits for record in split) else "images"
    rows: list[list[Cell]] = [
        [f"({unit})", *map(len, splits)],
        [f"({unit} with no objects)", *(sum(not len(r.labels) for r in split) for split in splits)],
    ]
    rows += [[name, *(split[name] for split in counts)] for name in classes]
    return Table("Objects by class and split", ["Class", *found.splits], rows)


def _size_table(classes: tuple[str, ...], labels: np.ndarray, records: list[Record]) -> Table:
    sizes = np.vstack([np.zeros((0, 2)), *map(_sizes, records)])
    groups = [("(all)", sizes), *((name, sizes[labels == i]) for i, name in enumerate(classes))]
    rows: list[list[Cell]] = [
        [
            name,
            *_spread(group[:, 0]),
            None if np.isnan(group).any() else 100 * float((group[:, 1] < _TOO_SMALL).mean()),
        ]
        for name, group in groups
        if len(group)
    ]
    header = ["Class", *_SPREAD, f"% under {_TOO_SMALL} at {_USUAL_INPUT}"]
    return Table("Object sizes in pixels, as the square root of the area", header, rows)


def _spacing_table(classes: tuple[str, ...], labels: np.ndarray, records: list[Record]) -> Table:
    gaps = np.concatenate([np.zeros(0), *map(spacings, records)])
    labels, gaps = labels[np.isfinite(gaps)], gaps[np.isfinite(gaps)]
    groups = [("(all)", gaps), *((name, gaps[labels == i]) for i, name in enumerate(classes))]
    rows: list[list[Cell]] = [[name, *_spread(group)] for name, group in groups if len(group)]
    return Table("Pixels from a point to the nearest other", ["Class", *_SPREAD], rows)


def _spread(values: np.ndarray) -> list[int]:
    return np.percentile(values, [10, 50, 90]).round().astype(int).tolist()


def _on_names(classes: tuple[str, ...], labels: np.ndarray) -> list[str]:
    lines = [f"{name!r} has no objects." for i, name in enumerate(classes) if i not in labels]
    for i, name in enumerate(classes):
        earlier = {other.casefold(): other for other in classes[:i]}
        for twin in get_close_matches(name.casefold(), earlier, n=1, cutoff=0.9):
            lines.append(f"{earlier[twin]!r} and {name!r} are two classes. Is one misspelt?")
    return lines


def _samples(records: list[Record], classes: tuple[str, ...]) -> list[tuple[str, np.ndarray]]:
    records = [record for record in records if record.image and len(record.labels)]
    pictures = []
    for record in records[:: max(len(records) // _SAMPLES, 1)][:_SAMPLES]:
        with suppress(UserError):  # it is among the errors
            objects = Detections(record.boxes, np.ones(len(record.labels)), record.labels)
            pictures.append((record.name, drawn(record, objects, classes)))
    return pictures


def _sheet(pictures: list[np.ndarray]) -> np.ndarray:
    width, height = _CELL_WH
    sheet = np.zeros((height * -(-len(pictures) // 2), width * 2, 3), np.uint8)
    for index, picture in enumerate(pictures):
        size = np.array(picture.shape[1::-1])
        w, h = (size * ((_CELL_WH - 8) / size).min()).astype(int).clip(1).tolist()
        top, left = index // 2 * height, index % 2 * width
        sheet[top : top + h, left : left + w] = cv2.resize(
            picture, (w, h), interpolation=cv2.INTER_AREA
        )
    return sheet
