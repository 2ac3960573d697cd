"""VOC's XML labels, as PASCAL's download or as labelling tools export them, and its result files.

PASCAL counts pixels from 1 and includes both ends, so its (xmin, xmax) is our (x1 + 1, x2).
Labelling tools that borrow the format count from the image's corner, as we do.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element

import numpy as np

from ..core.headers import IMAGE_SUFFIXES
from ..core.records import Record
from ..core.text import printable
from ..errors import UserError
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layout import Findings, Layout, classes_of
from .pairing import NO_IMAGE, LabelReader, paired_splits, place, stated_size, without_labels
from .reading import (
    Tree,
    composed,
    files_by_name,
    files_by_stem,
    load_xml,
    opening,
    read_lines,
    until_edited,
)
from .scored import Rows, as_detections, checked_score
from .shapes import Drawing, centred_box, checked_box

CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_FROM_ONE = np.array([1, 1, 0, 0])
_NAME_LISTS = ("labelmap.txt", "classes.txt", "predefined_classes.txt")
_YEARS = ("VOC2007", "VOC2012")
_PASCALS_DATABASE = re.compile(r"VOC ?20\d\d")


def _year(image_list: Path) -> str:
    return image_list.resolve().parents[2].name


def _lists(root: Path, tree: Tree) -> list[Path]:
    """The image lists of ImageSets/Main, but for those of one class, such as car_train.txt."""
    if root.is_file():
        return [root] if root.parent.name == "Main" else []
    found = [p for p in tree.files({".txt"}) if p.parts[-3:-1] == ("ImageSets", "Main")]
    found = [path for path in found if _year(path) in _YEARS] or found
    stems = {path.stem for path in found}
    return [p for p in found if "_" not in p.stem or p.stem.rpartition("_")[2] not in stems]


def evidence(root: Path, tree: Tree) -> list[Path]:
    labels = tree.files({".xml"}, each=3) if root.is_dir() else []
    found = [path for path in labels if re.search(rb"<annotation[\s>]", opening(path, 999))]
    return _lists(root, tree) or found


def open_layout(root: Path, tree: Tree, findings: Findings) -> Layout:
    lists = _lists(root, tree)
    tree = Tree(root.parents[2]) if root.is_file() else tree
    labels, stated = tree.files({".xml"}), _stated_classes(tree)
    in_years = any(_year(path) in _YEARS for path in lists)
    used: Counter[str] = Counter()
    databases = set()
    for path in labels:
        with findings.guard():
            drawing, database = _parse(path)
            used.update(drawing.names)
            databases.add(database)
        if in_years and not stated and used.keys() == set(CLASSES):
            break  # PASCAL's own, with no need to read its 20,000 files
    lowered = {name.lower() for name in used}
    # Other people's data often borrows PASCAL's folders, or the header of its files.
    says_pascal = any(map(_PASCALS_DATABASE.search, databases))
    may_be_pascal = lowered <= set(CLASSES) and (says_pascal or not any(databases))
    has_its_splits = in_years or (bool(lists) and lowered == set(CLASSES))
    is_pascal = may_be_pascal and has_its_splits and not stated
    from_one = is_pascal or (may_be_pascal and says_pascal)
    stated = [name for name in stated if name != "background" or name in used]
    classes = CLASSES if is_pascal else classes_of(used, stated)
    read = partial(read_labels, classes=classes, findings=findings, from_one=from_one)
    splits: dict[str, Callable[[], list[Record]]] = {}
    for name in dict.fromkeys(path.stem for path in lists):
        # Training takes in every year. The rest come from the first, so `test` is VOC07's.
        paths = [path for path in lists if path.stem == name]
        paths = paths[: 1 if is_pascal and not name.startswith("train") else None]
        splits[name] = partial(_read_lists, paths, read, findings, is_pascal)
    if is_pascal:
        benchmark = ("trainval", "test") if root.is_dir() else None
        return Layout(classes, splits, "voc", benchmark=benchmark, trains_on_ignored=True)
    if not lists:
        splits = paired_splits(labels, ".xml", read, tree, findings)
    return Layout(classes, splits, trains_on_ignored=True)


def _stated_classes(tree: Tree) -> list[str]:
    """CVAT's and LabelImg's lists give the classes an order. CVAT's rows are `name:colour::`."""
    paths = [f / name for f, names in tree.folders.items() for name in _NAME_LISTS if name in names]
    lines = [line.strip() for line in (read_lines(paths[0]) if paths else ())]
    names = [re.sub(r":[\d,]*:[^:]*:[^:]*$", "", line) for line in lines if line[:1] not in "#"]
    return list(map(composed, names))


def _read_lists(
    paths: list[Path], read: LabelReader, findings: Findings, is_pascal: bool
) -> list[Record]:
    records = []
    for path in paths:
        year = path.absolute().parents[2]
        images = files_by_name(year / "JPEGImages", IMAGE_SUFFIXES)
        labels = files_by_name(year / "Annotations", {".xml"})
        lines = enumerate(map(str.strip, read_lines(path)), start=1)
        numbered = {composed(name): number for number, name in lines if name}
        labelled = not labels.keys().isdisjoint(numbered)
        for name, number in numbered.items():
            image, where = images.get(name), f"{path}, line {number}"
            with findings.guard():
                if image is None and (images or not labelled):
                    if is_pascal:
                        raise UserError(f"{where}: {name!r} has no image in JPEGImages.")
                    findings.note(NO_IMAGE, where)
                elif name in labels:
                    records.append(read(labels[name], image))
                elif labelled and (is_pascal or image is None):
                    raise UserError(f"{where}: {name!r} has no XML file in Annotations.")
                elif image:
                    records.append(without_labels(name, image, labelled, findings))
    return records


def read_labels(
    path: Path, image: Path | None, classes: Sequence[str], findings: Findings, from_one: bool
) -> Record:
    drawing, _ = _parse(path)
    record = drawing.as_record(classes, path, findings)
    if from_one:
        record = replace(record, boxes=record.boxes - _FROM_ONE)
    return place(record, image, path, findings)


@until_edited
def _parse(path: Path) -> tuple[Drawing, str]:
    """A file's objects, and the database that it says it is from."""
    annotation = load_xml(path, "annotation")
    size = stated_size(annotation.findtext("size/width"), annotation.findtext("size/height"))
    drawing = Drawing(composed(path.stem), size)
    # Direct children only: a person's <part> elements have names and boxes of their own.
    for number, item in enumerate(annotation.findall("object"), start=1):
        try:
            _add_object(drawing, item)
        except ValueError as error:
            raise UserError(f"{path}, object {number}: {error}.") from None
    return drawing, annotation.findtext("source/database", "").strip()


def _add_object(drawing: Drawing, item: Element) -> None:
    name, difficult = item.findtext("name", ""), item.findtext("difficult", "").strip().lower()
    if difficult not in ("", "0", "1", "false", "true", "unspecified"):
        raise ValueError(f"<difficult> is 0 or 1, but got {difficult!r}")
    ignored = difficult in ("1", "true")
    if (turned := item.find("robndbox")) is not None:  # roLabelImg's
        *box, angle = (float(turned.findtext(key, "")) for key in ("cx", "cy", "w", "h", "angle"))
        drawing.add(name, centred_box(*box), math.degrees(angle), ignored)
    elif item.find("bndbox") is None and (polygon := item.find("polygon")) is not None:
        xs, ys = ([e.text for e in polygon.iter() if re.fullmatch(rf"{a}\d*", e.tag)] for a in "xy")
        drawing.add_outline(name, list(zip(xs, ys, strict=True)), ignored)
    else:
        corners = [item.findtext(f"bndbox/{key}", "") for key in ("xmin", "ymin", "xmax", "ymax")]
        degrees = item.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
        drawing.add(name, corners, float(degrees or 0), ignored)


def _result_name(category: str) -> str:
    return f"comp4_det_test_{quote(category, safe=' ')}.txt"


def _files_of_class(files: Iterable[Path], category: str) -> list[Path]:
    """Those named `..._<class>.txt`, or only the one that is named as we name it."""
    ending = composed(f"_{category}.txt")
    names = {path: composed(f"_{unquote(path.name)}") for path in files}
    paths = [path for path, name in names.items() if name.casefold().endswith(ending.casefold())]
    paths = [path for path in paths if names[path].endswith(ending)] or paths
    return [path for path in paths if path.name == _result_name(category)] or paths


def _result_files(folder: Path, split: Split) -> list[Path]:
    """The text files that are not named after images."""
    images = {record.name for record in split.records}
    return [path for stem, path in files_by_stem(folder, {".txt"}).items() if stem not in images]


def _result_evidence(folder: Path, split: Split) -> list[Path]:
    files = _result_files(folder, split)
    by_class = [_files_of_class(files, category) for category in split.layout.classes]
    devkits = [path for path in files if path.name.startswith(("comp3_", "comp4_"))]
    return devkits or (by_class[0] if by_class and all(by_class) else [])


def _read_results(folder: Path, split: Split) -> Found:
    """One file a class, whose rows are `image score xmin ymin xmax ymax`."""
    files, classes = _result_files(folder, split), split.layout.classes
    rows: dict[str, Rows] = {printable(record.name): [] for record in split.records}
    for label, category in enumerate(classes):
        if len(paths := _files_of_class(files, category)) != 1:
            raise UserError(
                f"{folder} needs one file named like {_result_name(category)}, but has "
                f"{len(paths)}. A class with no detections needs an empty file."
            )
        for number, line in enumerate(read_lines(paths[0]), start=1):
            try:
                if line.strip():
                    name, row = _parse_result(line)
                    rows[composed(name)].append([*row, label])
            except ValueError as error:
                raise UserError(f"{paths[0]}, line {number}: {error}.") from None
            except KeyError as name:
                raise UserError(f"{paths[0]}, line {number}: {name} is not in the split.") from None
    found = list(map(as_detections, rows.values()))
    if split.layout.protocol == "voc" or all(_files_of_class(files, name) for name in CLASSES):
        found = [replace(each, boxes=each.boxes - _FROM_ONE) for each in found]
    return Found(found, classes)


def _parse_result(line: str) -> tuple[str, list[float]]:
    fields = line.strip().rsplit(maxsplit=5)
    if len(fields) != 6:
        raise ValueError(f"expected `image score xmin ymin xmax ymax`, but got {line[:80]!r}")
    # Counted from 1, a box under one pixel wide starts past its end.
    return fields[0], [*checked_box(fields[2:], slack=1), checked_score(fields[1])]


def _write(results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds) -> Pieces:
    is_pascal = {name.lower() for name in classes} >= set(CLASSES)
    row_text = "{} {:.6f} {:.2f} {:.2f} {:.2f} {:.2f}\n".format
    for label, category in enumerate(classes):
        file = _result_name(category)
        yield file, ""
        for result in Result.in_parts(results):
            if len(found := result.found[result.found.labels == label]):
                boxes = found.boxes + _FROM_ONE if is_pascal else found.boxes
                name, rows = printable(result.name), np.column_stack([found.scores, boxes])
                yield file, "".join(row_text(name, *row) for row in rows.tolist())


FORMAT = Format(
    "voc",
    LabelFiles("VOC's XML files", evidence, open_layout, download="VOC20"),
    ResultFiles(_result_evidence, _read_results, _write, default_for=CLASSES),
)
