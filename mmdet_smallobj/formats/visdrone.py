"""VisDrone-DET as it is downloaded, and its result files.

A row is `left,top,width,height,score,category,truncation,occlusion`. Category 0 is an ignored
region, 1 to 10 are the classes, and 11 is "others", which is never evaluated.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.boxes import to_xywh, to_xyxy
from ..core.detections import Detections
from ..core.headers import IMAGE_SUFFIXES, image_size_wh
from ..core.records import Record
from ..errors import UserError
from ..outputs import OutputFolder
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layout import Findings, Layout, find_class
from .reading import Tree, composed, files_by_stem, opening, read_lines
from .scored import files_of_images, first_row, one_file_each

CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_DOWNLOAD = "VisDrone2019-DET-"
_SPLIT_NAME = re.compile(r"(?<![a-z])(train|valid|val|test-dev|test-challenge|test)$")
_ROW = "left,top,width,height,score,category,truncation,occlusion"
_COLUMNS = np.dtype([("used", float, 6), ("unused", "S1", 2)])


def _find_splits(root: Path) -> dict[str, Path]:
    """Split folders by name, also where unzipping has put each inside another folder."""

    def is_split(folder: Path) -> bool:
        return (folder / "images").is_dir() or (folder / "annotations").is_dir()

    splits: dict[str, Path] = {}
    for folder in sorted([*root.glob("*/"), *root.glob("*/*/")]):
        name = _SPLIT_NAME.search(folder.name.lower())
        if not name or "__MACOSX" in folder.parts or not is_split(folder):
            continue
        if splits.setdefault(name[1], folder) != folder:
            raise UserError(
                f"{splits[name[1]]} and {folder} are both the {name[1]} split. "
                "Name a folder that holds only one."
            )
    if not splits and is_split(root):
        name = _SPLIT_NAME.search(root.resolve().name.lower())
        return {name[1] if name else "default": root}
    return splits


def evidence(root: Path, tree: Tree) -> list[Path]:
    """Label files in `annotations` folders, unless their rows are parted by spaces."""
    files = [p for p in tree.files({".txt"}, each=9) if p.parent.name == "annotations"]
    rows = [opening(path, 99).strip() for path in files]
    spaced = [row for row in rows if b"," not in row and b" " in row]
    return files if root.is_dir() and 2 * len(spaced) <= sum(map(bool, rows)) else []


def _has_labels_withheld(root: Path, tree: Tree) -> bool:
    """As test-challenge: images, and nothing that might be their labels in an unknown format."""
    folders = _find_splits(root).values()
    inner = {folder.name for folder in tree.folders if folder.parent in folders}
    is_download = any(folder.resolve().name.startswith(_DOWNLOAD) for folder in folders)
    return is_download or (inner == {"images"} and not tree.files({".json", ".xml", ".csv"}))


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    folders = _find_splits(root).items()
    return Layout(CLASSES, {n: partial(_read_folder, f, findings) for n, f in folders}, "visdrone")


def _read_folder(folder: Path, findings: Findings) -> list[Record]:
    images = files_by_stem(folder / "images", IMAGE_SUFFIXES)
    labels = files_by_stem(folder / "annotations", {".txt"})
    if not images and not labels:
        raise UserError(f"{folder} has no pictures in images/ and no .txt files in annotations/.")
    lone = images.keys() ^ labels.keys() if images and labels else set()
    records = []
    for name, path in (images | labels).items():
        with findings.guard():
            if name in lone:
                lack = "image" if name in labels else "label file (an empty one means no objects)"
                raise UserError(
                    f"{path} has no {lack}. Add that, or remove it. Unpaired: {len(lone)}."
                )
            if labels:
                records.append(read_labels(path, images.get(name)))
            else:
                records.append(Record(name, path, image_size_wh(path), labelled=False))
    return records


def read_labels(path: Path, image: Path | None = None) -> Record:
    rows = read_rows(path)
    boxes, category = to_xyxy(rows[:, :4]), rows[:, 5].astype(int)
    scored = (category >= 1) & (category <= len(CLASSES))
    return Record(
        composed(path.stem),
        image,
        image_size_wh(image) if image else None,
        boxes=boxes[scored],
        labels=category[scored] - 1,
        ignored=rows[scored, 4] == 0,
        regions=boxes[category == 0],
    )


def read_results(folder: Path, names: Sequence[str], classes: int = 10) -> list[Detections]:
    """Each image's rows in file order, which the protocol depends on."""
    tables = (read_rows(path, classes + 1) for path in one_file_each(folder, names))
    return [Detections(to_xyxy(t[:, :4]), t[:, 4], t[:, 5].astype(int) - 1) for t in tables]


def format_results(found: dict[str, Detections]) -> dict[str, str]:
    """File names and their text, as the challenge server takes them."""
    return {f"{name}.txt": _format_rows(rows.best_first()) for name, rows in found.items()}


def _format_rows(found: Detections) -> str:
    rows = np.column_stack([to_xywh(found.boxes), found.scores, found.labels + 1]).tolist()
    return "".join("{:.2f},{:.2f},{:.2f},{:.2f},{:.6f},{:.0f},-1,-1\n".format(*r) for r in rows)


def read_rows(path: Path, last_category: int = 11) -> np.ndarray:
    """(N, 6): each row up to its category. Blank lines and trailing commas are allowed."""
    lines = [line.rstrip(", \t\x1a") for line in read_lines(path)]
    filled = [line for line in lines if line]
    if not filled:
        return np.zeros((0, 6))
    try:
        return _parse(filled, last_category)
    except ValueError:
        pass  # go through the rows one by one, to name the first that is wrong
    for number, line in enumerate(lines, start=1):
        try:
            if line:
                _parse([line], last_category)
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}, but got {line[:80]!r}.") from None
    raise AssertionError("rows that parse alone also parse together")


def _parse(lines: list[str], last_category: int) -> np.ndarray:
    expected = f"expected eight numbers with commas between them ({_ROW})"
    try:
        table = np.loadtxt(lines, _COLUMNS, delimiter=",", ndmin=1, comments=None, quotechar='"')
    except ValueError:
        raise ValueError(expected) from None
    rows = table["used"].copy()
    if len(rows) != len(lines) or not np.isfinite(rows).all():
        raise ValueError(expected)
    if (rows[:, 2:4] < 0).any():
        raise ValueError("width and height cannot be negative")
    if (rows[:, 5] != rows[:, 5].round().clip(0, last_category)).any():
        raise ValueError(
            f"the sixth number, the category, is a whole one from 0 to {last_category}"
        )
    return rows


def _result_evidence(folder: Path, split: Split) -> list[Path]:
    files = files_of_images(folder, split)
    row = first_row(files)
    return files if len(row) > 6 or not row else []


def _read_named_results(folder: Path, split: Split) -> Found:
    """Categories are VisDrone's own, but another tool's may count through another dataset's."""
    classes = split.layout.numbered.classes
    is_ours = OutputFolder(folder).is_ours(f"{split.records[0].name}.txt")
    if is_ours or all(find_class(name, CLASSES) >= 0 for name in classes):
        classes = CLASSES
    else:
        split.findings.note("folders whose categories count through the dataset's classes", folder)
    found = read_results(folder, [record.name for record in split.records], len(classes))
    names = (*classes, "others", "ignored regions")  # the last is category 0, read as label -1
    return Found([replace(rows, labels=rows.labels % len(names)) for rows in found], names)


def _write(results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds) -> Pieces:
    table = np.array([find_class(name, CLASSES) for name in classes])
    if unknown := [name for name, label in zip(classes, table, strict=True) if label < 0]:
        raise UserError(
            f"VisDrone's format has no category for the class {unknown[0]!r}: it has "
            f"{', '.join(CLASSES)}. Choose another --format."
        )
    parts = Result.in_parts(result._replace(found=result.found.best_first()) for result in results)
    renumbered = ({r.name: replace(r.found, labels=table[r.found.labels])} for r in parts)
    return (file for found in renumbered for file in format_results(found).items())


FORMAT = Format(
    "visdrone",
    LabelFiles(
        "VisDrone's images/ and annotations/",
        evidence,
        open_layout,
        last_resort=_has_labels_withheld,
        download=_DOWNLOAD,
    ),
    ResultFiles(
        _result_evidence, _read_named_results, _write, one_file_an_image=True, default_for=CLASSES
    ),
)
