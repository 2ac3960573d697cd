"""YOLO text labels, with Ultralytics' `data.yaml` or a plain list of class names.

A row is `class x y width height`: the box's centre and size, as shares of the upright image.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..core.boxes import to_xywh
from ..core.detections import Detections
from ..core.headers import IMAGE_SUFFIXES, image_size_wh
from ..core.records import Record
from ..errors import UserError
from ..outputs import LEDGER
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layout import Findings, Layout, class_name, find_class
from .locating import ImageLists, image_lists, lists_images, locate, moved_to
from .pairing import read_pairs
from .reading import (
    Tree,
    composed,
    files_by_name,
    files_by_stem,
    is_ours,
    ledgers_over,
    opening,
    read_lines,
    read_rows,
    read_text,
)
from .scored import as_detections, checked_score, files_of_images, first_row, one_file_each
from .shapes import ENCLOSED, centred_box, polygon_box
from .splits import by_split, role

_UNEDITED = "model-labelled images, whose labels nobody has edited yet"
_RESULT_NAMES = "predicted.names"  # not classes.txt, which labelling tools keep for themselves
_SIXTH = "sixth numbers, dropped as tracks' ids (if they are angles, export corners instead)"
_SHARES = (-0.5, 1.5)  # a box may cross the edge, but further out the numbers are pixels
_ROW = re.compile(rb"\W*\d[\d.]*([ \t]+[-\d.e]+){4}(?![-\d.e \t]*[a-df-zA-Z])")  # and no word


def evidence(root: Path, tree: Tree) -> list[Path]:
    """The dataset's YAML files, or else its lists of names."""
    yamls = [root] if root.is_file() else tree.files({".yaml", ".yml"})
    yamls = [p for p in yamls if p.suffix.lower() in (".yaml", ".yml")]
    if found := [p for p in yamls if re.search(rb"names\W?\s*:", opening(p, 2**16))]:
        return found
    names = _name_lists(tree) if root.is_dir() else []
    is_users = bool(names) and names[0].name != _RESULT_NAMES
    folders = {path.parent for path in _label_files(tree)} if is_users else ()
    return names if any(not (folder / LEDGER).exists() for folder in folders) else []


def _label_files(tree: Tree) -> list[Path]:
    return [path for path in tree.files({".txt"}, each=50) if _ROW.match(opening(path, 200))]


def _name_lists(tree: Tree) -> list[Path]:
    """The user's or, failing those, the ones that came with predictions."""
    paths = [f / name for f, names in tree.folders.items() for name in names if _lists_names(name)]
    # Predictions keep those of earlier runs in folders inside their own.
    folders = {path.parent for path in paths}
    latest = [path for path in paths if folders.isdisjoint(path.parent.parents)]
    return [path for path in paths if path.name != _RESULT_NAMES] or latest


def _has_predicted_labels(root: Path, tree: Tree) -> bool:
    """Predictions count as labels only where the dataset has no others."""
    if not root.is_dir() or not _label_files(tree):
        return False
    if not _name_lists(tree):
        raise UserError(
            f"{tree.root} has YOLO labels, but no data.yaml or classes.txt that names their "
            "classes. Add one, or give the folder that holds it."
        )
    return True


def _lists_names(name: str) -> bool:
    return not name.startswith(".") and (name.lower() == "classes.txt" or name.endswith(".names"))


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    files = evidence(root, tree) or _name_lists(tree)
    if _lists_names(files[0].name):
        if len(variants := {_read_names(path): path for path in files}) > 1:
            raise UserError(f"{' and '.join(map(str, variants.values()))} differ. Make them agree.")
        classes = _read_names(files[0])
        source, content = _darknet_splits(files[0])
    elif len(files) > 1:
        raise UserError(f"Found {', '.join(map(str, files))}. Give one of them as --data.")
    else:
        source, content = files[0], _read_yaml(files[0])
        classes = _yaml_names(content, source)
    check_folder = cache(partial(_check_predicted_names, classes=classes))
    ledgers = cache(ledgers_over)

    def read(path: Path, image: Path) -> Record:
        check_folder(path.parent)
        if ledgers(path.parent) and is_ours(path):
            findings.note(_UNEDITED, path)
        return read_labels(path, image, len(classes), "kpt_shape" in content, findings)

    def pairs(images: Callable[[], list[Path]], listed: bool) -> Callable[[], list[Record]]:
        return lambda: read_pairs(images(), ".txt", read, findings, listed)

    if lists := _listed_splits(content, source, findings):
        return Layout(classes, {key: pairs(images, True) for key, images in lists.items()})
    groups = by_split(tree.files(IMAGE_SUFFIXES), tree.root).items()
    return Layout(classes, {name: pairs(images.copy, False) for name, images in groups})


def _check_predicted_names(folder: Path, classes: Sequence[str]) -> None:
    """Predictions number the classes as their model does, which the dataset may not."""
    path = folder / _RESULT_NAMES
    for label, name in enumerate(_read_names(path) if path.exists() else ()):
        if (own := find_class(name, classes)) not in (label, -1):
            raise UserError(
                f"{name!r} is class {label} in {path}, but {own} in the dataset. Put the dataset's "
                "names in that order, or renumber the labels and delete that file."
            )


def _darknet_splits(names: Path) -> tuple[Path, dict[str, Any]]:
    """What obj.data says of the splits, or else the lists such as train.txt beside the names."""
    candidates = files_by_stem(names.parent, {".data"}).values()
    if settings := [path for path in candidates if re.search(rb"train\s*=", opening(path, 999))]:
        lines = (line for line in read_lines(settings[0]) if not line.startswith("#"))
        pairs = (line.partition("=") for line in lines)
        return settings[0], {key.strip(): value.strip() for key, _, value in pairs}
    files = files_by_stem(names.parent, {".txt"}).items()
    return names, {stem: path.name for stem, path in files if role(stem) and lists_images(path)}


def _checked(names: list[Any], path: Path) -> tuple[str, ...]:
    try:
        classes = tuple(map(class_name, names))
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None
    if not classes:
        raise UserError(f"{path} names no classes. Put one on each line.")
    if repeated := [name for i, name in enumerate(classes) if name in classes[:i]]:
        raise UserError(f"{path} has the class {repeated[0]!r} twice. Rename one.")
    return classes


def _read_names(path: Path) -> tuple[str, ...]:
    lines = "\n".join(map(str.strip, read_lines(path))).rstrip().splitlines()
    if "" in lines:
        raise UserError(
            f"{path}, line {lines.index('') + 1} is blank, so the numbers of the classes after it "
            "are unclear. Remove the line, or give that class a name."
        )
    return _checked(lines, path)


def _read_yaml(path: Path) -> dict[str, Any]:
    """Every value stays text, so no tag runs code, and a class called `no` keeps its name."""
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where, problem = f", line {mark.line + 1}" if mark else "", getattr(error, "problem", error)
        raise UserError(f"{path}{where} is not valid YAML: {problem}.") from None
    return content if isinstance(content, dict) else {}


def _yaml_names(content: dict[str, Any], path: Path) -> tuple[str, ...]:
    names = content.get("names")
    if isinstance(names, dict) and names.keys() == set(map(str, range(len(names)))):
        names = [names[str(i)] for i in range(len(names))]
    if not names or not isinstance(names, list):
        raise UserError(f"{path}: `names` is a list, or maps 0, 1, 2 and so on to names.")
    if content.get("nc", str(len(names))) != str(len(names)):
        raise UserError(f"{path}: `nc` is not {len(names)}, the number of names. Correct either.")
    return _checked(names, path)


def read_classes(data_yaml: Path) -> tuple[str, ...]:
    return _yaml_names(_read_yaml(data_yaml), data_yaml)


def _listed_splits(content: dict[str, Any], source: Path, findings: Findings) -> ImageLists:
    base = content.get("path")
    folders = [*(moved_to(base, source.parent) if isinstance(base, str) else ()), source.parent]
    entries = {k: v for k, v in content.items() if role(k) and v and v not in ("null", "~", "None")}
    # Roboflow names a test folder even if it has none.
    if isinstance(test := entries.get("test"), str) and not locate(test, folders):
        findings.note("test splits that are not there, left out", entries.pop("test"))
    return image_lists(entries, source, folders, findings)


def read_labels(
    path: Path, image: Path, classes: int, keypoints: bool, findings: Findings
) -> Record:
    def parse(fields: list[str]) -> list[float]:
        row = _parse(fields[:5] if keypoints else fields, classes)
        if len(fields) > 6 and not keypoints:
            findings.note(ENCLOSED, path)
        elif len(fields) == 6 and not keypoints and not 0 <= (sixth := float(fields[5])) <= 1:
            if not sixth.is_integer():
                raise ValueError("a turned box is its four corners, and a sixth number no angle")
            findings.note(_SIXTH, path)
        return row

    size, rows = image_size_wh(image), read_rows(path, parse)
    table = np.array(rows).reshape(-1, 5)
    boxes = (table[:, 1:] * (size * 2)).round(2)  # undoes the rounding of the shares
    labels = table[:, 0].astype(int)
    return Record(composed(image.stem), image, size, boxes, labels, np.zeros(len(labels), bool))


def _parse(fields: list[str], classes: int) -> list[float]:
    """The class and the corners. A sixth number is a score or a track, and more are a polygon."""
    expected = "expected `class x y width height`, or a class and a polygon, with spaces between"
    try:
        label, *numbers = map(float, fields)
    except ValueError:
        raise ValueError(expected) from None
    if len(numbers) in (4, 5):
        x, y, w, h = numbers = numbers[:4]
        box = centred_box(x, y, w, h)
    elif len(numbers) > 5 and len(numbers) % 2 == 0:
        box = polygon_box(numbers)
    else:
        raise ValueError(expected)
    if not (0 <= label < classes and label.is_integer()):
        raise ValueError(f"the class is a whole number from 0 to {classes - 1}")
    if not all(_SHARES[0] <= value <= _SHARES[1] for value in numbers):
        raise ValueError("coordinates are shares of the image, from 0 to 1")
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError("width and height cannot be negative")
    return [label, *box]


def _result_evidence(folder: Path, split: Split) -> list[Path]:
    files = files_of_images(folder, split)
    return files if 0 < len(first_row(files)) <= 6 else []


def _read_results(folder: Path, split: Split) -> Found:
    """Ours name their classes. Other tools' do not, and have no file where nothing was found."""
    names, classes = [record.name for record in split.records], split.layout.numbered.classes
    if (folder / _RESULT_NAMES).exists():
        classes = _read_names(folder / _RESULT_NAMES)
        files = dict(zip(names, one_file_each(folder, names), strict=True))
    else:
        files = files_by_name(folder, {".txt"})

    def parse(fields: list[str]) -> list[float]:
        if len(fields) != 6:
            raise ValueError("expected `class x y width height score`")
        label, *box = _parse(fields[:5], len(classes))
        return [*box, checked_score(fields[5]), label]

    def read(record: Record) -> Detections:
        if record.name not in files:
            split.findings.note("images without a result file, taken as empty", record.name)
            return as_detections([])
        if record.size_wh is None:
            raise UserError(f"{files[record.name]} has shares of an image whose size is not known.")
        found = as_detections(read_rows(files[record.name], parse)).best_first()
        return Detections((found.boxes * (record.size_wh * 2)).round(2), found.scores, found.labels)

    return Found(list(map(read, split.records)), classes)


def _as_shares(boxes: np.ndarray, size_wh: tuple[int, ...]) -> np.ndarray:
    shares = to_xywh(boxes) / (size_wh * 2)
    shares[:, :2] += shares[:, 2:] / 2
    return shares


def label_rows(record: Record) -> list[str]:
    assert record.size_wh is not None
    rows = np.column_stack([record.labels, _as_shares(record.boxes, record.size_wh)]).tolist()
    return [("{:.0f}" + " {:.7f}" * 4).format(*row) for row in rows]


def _write(results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds) -> Pieces:
    yield _RESULT_NAMES, "".join(f"{name}\n" for name in classes)
    row_text = ("{:.0f}" + " {:.6f}" * 5 + "\n").format
    for result in Result.in_parts(results):
        boxes = _as_shares(result.found.boxes, result.size_wh)
        rows = np.column_stack([result.found.labels, boxes, result.found.scores]).tolist()
        yield f"{result.name}.txt", "".join(row_text(*row) for row in rows)


FORMAT = Format(
    "yolo",
    LabelFiles("YOLO's data.yaml", evidence, open_layout, last_resort=_has_predicted_labels),
    ResultFiles(_result_evidence, _read_results, _write, one_file_an_image=True),
)
