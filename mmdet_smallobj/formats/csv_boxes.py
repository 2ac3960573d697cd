"""A table with one row for each box, in pixels, as DeepForest and Roboflow write it."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ..core.boxes import centres
from ..core.detections import Detections
from ..core.place import MAP_COLUMNS, crs_code
from ..core.text import inert, printable
from ..errors import UserError
from .csv_table import BOX_HEADER, CENTRE, CORNERS, Row, read_table
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layout import NAMELESS, POINTS, Findings, Layout, class_name
from .listing import listed_layout, split_of_file
from .pairing import stated_size
from .reading import Tree, opening, until_edited
from .scored import Rows, as_detections, checked_score, file_meant, image_finder, single_file
from .shapes import Drawing, checked_box

_RESULTS_NAME = "detections.csv"


def evidence(root: Path, tree: Tree) -> list[Path]:
    files = [path for path in tree.files({".csv"}) if path.name != _RESULTS_NAME]
    files = files if root.is_dir() else single_file(root, _RESULTS_NAME)
    return list(filter(_has_boxes, files))


def _has_boxes(path: Path) -> bool:
    return bool(re.search(BOX_HEADER.encode(), opening(path, 2**12)))


def open_layout(
    root: Path, tree: Tree, findings: Findings, class_column: str | None = None
) -> Layout:
    splits: dict[str, dict[Path, list[Drawing]]] = defaultdict(dict)
    for path in evidence(root, tree):
        with findings.guard():
            drawings = _parse(path, class_column)
            splits[split_of_file(path, tree.root) or "default"][path] = drawings
    return listed_layout(splits, (), tree, findings)


@until_edited
def _parse(path: Path, class_column: str | None) -> list[Drawing]:
    images: dict[str, Drawing] = {}

    def add(row: Row) -> None:
        drawing = images.setdefault(row["image"], Drawing(row["image"]))
        corners = [row[name] for name in CORNERS]
        if not any(corner.strip("0.") for corner in corners):
            return  # blanks or zeros stand for an image with no objects
        drawing.add(row["label"], corners)
        # Some tables give the box's width and height, and some the image's.
        size = stated_size(row.get("width"), row.get("height"))
        x1, y1, x2, y2 = drawing.boxes[-1]
        if size and abs(size[0] - (x2 - x1)) + abs(size[1] - (y2 - y1)) > 3:
            drawing.size_wh = size

    read_table(path, ("image", "label", *CORNERS), add, class_column)
    boxes = [box for drawing in images.values() for box in drawing.boxes]
    if boxes and max(map(max, boxes)) <= 1:
        raise UserError(f"{path} has no coordinate above 1. Give pixels, not shares of the image.")
    return list(images.values())


def _result_evidence(path: Path, split: Split) -> list[Path]:
    return single_file(path, _RESULTS_NAME)


def _read_results(path: Path, split: Split) -> Found:
    path = file_meant(path, _RESULTS_NAME)
    image_of = image_finder(split.records)
    rows: list[Rows] = [[] for _ in split.records]
    labels: dict[str, int] = {}
    others: set[str] = set()
    corners, needed = CORNERS, ["image", "label", "score", *CORNERS]
    if split.layout.protocol == POINTS and not _has_boxes(path):
        corners, needed = CENTRE * 2, ["image", *CENTRE]

    def add(row: Row) -> None:
        box = checked_box(row[name] for name in corners)
        score = checked_score(row.get("score", 1))
        if (index := image_of(row["image"])) is None:
            others.add(row["image"])
        else:
            label = labels.setdefault(class_name(row.get("label", NAMELESS)), len(labels))
            rows[index].append([*box, score, label])

    read_table(path, needed, add)
    if others and not any(rows):
        raise UserError(
            f"{path} is for other images than the split's, such as {min(others)}. If it is for "
            "another split, name that with --split."
        )
    for name in sorted(others):
        split.findings.note("images that are not in the split, left out", name)
    for record, image in zip(split.records, rows, strict=True):
        split.findings.note("images without a row, taken as empty", record.name, not image)
    return Found([as_detections(image).best_first() for image in rows], list(labels))


def _write(results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds) -> Pieces:
    """With a byte-order mark, by which Excel knows UTF-8."""
    names = [inert(printable(name)) for name in classes]
    on_a_map = any(result.found.place for result in results)
    header = ["image_path", *CORNERS, "label", "score", "frame"]
    header += [*MAP_COLUMNS, "crs"] if on_a_map else []
    yield _RESULTS_NAME, f"\ufeff{','.join(header)}\r\n"
    for result in Result.in_parts(results):
        found, image, text = result.found, inert(printable(str(result.image))), io.StringIO()
        boxes = found.boxes.astype(float).round(2).tolist()
        places = _map_cells(found) if on_a_map else [()] * len(found)
        rows = zip(boxes, found.labels, found.scores, places, strict=True)
        csv.writer(text).writerows(
            [image, *box, names[label], f"{score:.6f}", result.frame, *place]
            for box, label, score, place in rows
        )
        yield _RESULTS_NAME, text.getvalue()


def _map_cells(found: Detections) -> list[list[str]]:
    """Each centre's `MAP_COLUMNS` and the code of its CRS. What is not known is blank."""
    if found.place is None:
        return [[""] * (len(MAP_COLUMNS) + 1)] * len(found)
    columns = found.place.columns(centres(found.boxes.astype(float)))
    rows, code = np.column_stack([*columns.values()]).tolist(), crs_code(found.place.crs) or ""
    return [[*("" if math.isnan(x) else f"{x:.11g}" for x in row), code] for row in rows]


FORMAT = Format(
    "csv",
    LabelFiles(
        "a CSV file with xmin, ymin, xmax and ymax",
        evidence,
        open_layout,
        rank=1,
        options=("class_column",),
    ),
    ResultFiles(_result_evidence, _read_results, _write),
)
