"""A table with one row for each box, in pixels, as DeepForest and Roboflow write it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..core.text import from_inert, inert, printable
from ..errors import UserError
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layout import Findings, Layout, class_name
from .listing import listed_layout, split_of_file
from .pairing import stated_size
from .reading import MOST_LISTING_MIB, Tree, opening, read_text, until_edited
from .scored import Rows, as_detections, checked_score, file_meant, image_finder, single_file
from .shapes import Drawing, checked_box

_RESULTS_NAME = "detections.csv"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Each column's headings, in lower case and with only their letters. The first that is there counts.
_HEADINGS = {
    "image": ("imagepath", "filename", "imagename", "image", "file", "path"),
    "label": ("label", "classname", "class", "category"),
    "score": ("score", "scores", "confidence"),
    **{name: (name,) for name in (*_CORNERS, "width", "height")},
}
_FIRST_CORNER = r"(?i)x[_ -]?min"
Row = dict[str, str]


def evidence(root: Path, tree: Tree) -> list[Path]:
    files = [path for path in tree.files({".csv"}) if path.name != _RESULTS_NAME]
    files = files if root.is_dir() else single_file(root, _RESULTS_NAME)
    return [path for path in files if re.search(_FIRST_CORNER.encode(), opening(path, 2**12))]


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    splits: dict[str, dict[Path, list[Drawing]]] = defaultdict(dict)
    for path in evidence(root, tree):
        with findings.guard():
            drawings = _parse(path)
            splits[split_of_file(path, tree.root) or "default"][path] = drawings
    return listed_layout(splits, (), tree, findings)


@until_edited
def _parse(path: Path) -> list[Drawing]:
    images: dict[str, Drawing] = {}

    def add(row: Row) -> None:
        drawing = images.setdefault(row["image"], Drawing(row["image"]))
        corners = [row[name] for name in _CORNERS]
        if not any(corner.strip("0.") for corner in corners):
            return  # blanks or zeros stand for an image with no objects
        drawing.add(row["label"], corners)
        # Some tables give the box's width and height, and some the image's.
        size = stated_size(row.get("width"), row.get("height"))
        x1, y1, x2, y2 = drawing.boxes[-1]
        if size and abs(size[0] - (x2 - x1)) + abs(size[1] - (y2 - y1)) > 3:
            drawing.size_wh = size

    _read_table(path, ("image", "label", *_CORNERS), add)
    boxes = [box for drawing in images.values() for box in drawing.boxes]
    if boxes and max(map(max, boxes)) <= 1:
        raise UserError(f"{path} has no coordinate above 1. Give pixels, not shares of the image.")
    return list(images.values())


def _read_table(path: Path, needed: Sequence[str], take: Callable[[Row], None]) -> None:
    """Hand each row to `take`. The header may follow a title, and sets the separator."""
    lines = io.StringIO(read_text(path, MOST_LISTING_MIB).rstrip("\x1a"), newline="").readlines()
    start = next((i for i, line in enumerate(lines) if re.search(_FIRST_CORNER, line)), None)
    if start is None:
        raise UserError(f"{path} has no header with the columns {', '.join(needed)}.")
    separator = max(",;\t|", key=lines[start].count)
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(rows)
        columns = _columns(header, needed)
        for cells in rows:
            if cells != header and any(map(str.strip, cells)):
                take(_row(cells, columns, len(header), separator))
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}, line {start + rows.line_num}: {error}.") from None


def _columns(header: list[str], needed: Sequence[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in header]
    columns = {}
    for column, headings in _HEADINGS.items():
        if heading := next((each for each in headings if each in plain), None):
            if plain.count(heading) > 1:
                raise ValueError(f"the header has two columns called {heading}")
            columns[column] = plain.index(heading)
        elif column in needed:
            raise ValueError(f"the header has no {column} column, only {', '.join(header):.200}")
    return columns


def _row(cells: list[str], columns: dict[str, int], width: int, separator: str) -> Row:
    if len(cells) <= max(columns.values()) or any(map(str.strip, cells[width:])):
        raise ValueError(f"the row has {len(cells)} cells, and the header {width}")
    row = {column: from_inert(cells[place].strip()) for column, place in columns.items()}
    if not row["image"]:
        raise ValueError("the row names no image")
    for column in row.keys() & {*_CORNERS, "score"} if separator == ";" else ():
        row[column] = row[column].replace(",", ".")  # where commas are decimal, semicolons separate
    return row


def _result_evidence(path: Path, split: Split) -> list[Path]:
    return single_file(path, _RESULTS_NAME)


def _read_results(path: Path, split: Split) -> Found:
    path = file_meant(path, _RESULTS_NAME)
    image_of = image_finder(split.records)
    rows: list[Rows] = [[] for _ in split.records]
    labels: dict[str, int] = {}
    others: set[str] = set()

    def add(row: Row) -> None:
        box, score = checked_box(row[name] for name in _CORNERS), checked_score(row["score"])
        if (index := image_of(row["image"])) is None:
            others.add(row["image"])
        else:
            label = labels.setdefault(class_name(row["label"]), len(labels))
            rows[index].append([*box, score, label])

    _read_table(path, ("image", "label", "score", *_CORNERS), add)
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
    yield _RESULTS_NAME, f"\ufeffimage_path,{','.join(_CORNERS)},label,score,frame\r\n"
    for result in results:
        found, image, text = result.found, inert(printable(str(result.image))), io.StringIO()
        boxes = found.boxes.astype(float).round(2).tolist()
        csv.writer(text).writerows(
            [image, *box, names[label], f"{score:.6f}", result.frame]
            for box, label, score in zip(boxes, found.labels, found.scores, strict=True)
        )
        yield _RESULTS_NAME, text.getvalue()


FORMAT = Format(
    "csv",
    LabelFiles("a CSV file with xmin, ymin, xmax and ymax", evidence, open_layout, gives_way=True),
    ResultFiles(_result_evidence, _read_results, _write),
)
