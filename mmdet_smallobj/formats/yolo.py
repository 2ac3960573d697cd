"""YOLO text labels, with Ultralytics' `data.yaml` or a plain list of class names.

A row is `class x y width height`: the box's centre and size, as shares of the upright image.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

import numpy as np
import yaml

from ..core.boxes import to_xywh
from ..core.detections import Detections
from ..core.images import IMAGE_SUFFIXES, image_size_wh
from ..core.records import Record
from ..errors import UserError
from .format import CategoryIds, Format, Found, LabelFiles, Pieces, Result, ResultFiles, Split
from .layout import Findings, Layout, class_name
from .pairing import NO_IMAGE, polygon_box, read_pairs
from .reading import Tree, composed, files_by_name, opening, read_lines, read_text
from .scored import Rows, as_detections, checked_score, files_of_images, first_row, one_file_each
from .splits import by_split, role

_RESULT_NAMES = "predicted.names"  # not classes.txt, which labelling tools keep for themselves
_SHARES = (-0.5, 1.5)  # a box may cross the edge, but further out the numbers are pixels
_ROW = re.compile(rb"\W*\d[\d.]*([ \t]+[-\d.e]+){4}")


def evidence(root: Path, tree: Tree) -> list[Path]:
    """The dataset's YAML files, or else its lists of names."""
    yamls = [root] if root.is_file() else tree.files({".yaml", ".yml"})
    yamls = [p for p in yamls if p.suffix.lower() in (".yaml", ".yml")]
    if found := [p for p in yamls if re.search(rb"names\W?\s*:", opening(p, 2**16))]:
        return found
    names = [path for path in _name_lists(tree) if path.name != _RESULT_NAMES]
    return names if root.is_dir() and names and _has_labels(tree) else []


def _has_labels(tree: Tree) -> bool:
    return any(_ROW.match(opening(path, 99)) for path in tree.files({".txt"}, each=50))


def _name_lists(tree: Tree) -> list[Path]:
    return [f / name for f, names in tree.folders.items() for name in names if _lists_names(name)]


def _has_predicted_labels(root: Path, tree: Tree) -> bool:
    """Our own list of names counts only where the dataset has nothing else."""
    if not root.is_dir() or not _has_labels(tree):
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
    keypoints, lists = False, {}
    if _lists_names(files[0].name):
        if len(variants := {_read_names(path): path for path in files}) > 1:
            raise UserError(f"{' and '.join(map(str, variants.values()))} differ. Make them agree.")
        classes = _read_names(files[0])
    elif len(files) > 1:
        raise UserError(f"Found {', '.join(map(str, files))}. Give one of them as --data.")
    else:
        content = _read_yaml(files[0])
        classes, keypoints = _yaml_names(content, files[0]), "kpt_shape" in content
        base = content.get("path")
        folders = [files[0].parent / base.replace("\\", "/")] if isinstance(base, str) else []
        folders.append(files[0].parent)
        lists = _split_entries(content, folders, findings)
    read = partial(read_labels, classes=len(classes), keypoints=keypoints, findings=findings)

    def listed(key: str) -> list[Record]:
        images = _listed_images(lists[key], files[0], folders, findings)
        return read_pairs(images, ".txt", read, findings, listed=True)

    if lists:
        return Layout(classes, {key: partial(listed, key) for key in lists})
    groups = by_split(tree.files(IMAGE_SUFFIXES), tree.root).items()
    return Layout(
        classes, {k: partial(read_pairs, v, ".txt", read, findings, False) for k, v in groups}
    )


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
    return _checked([line for line in read_lines(path) if line.strip()], path)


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


def _locate(entry: str, folders: list[Path]) -> Path | None:
    """Exports name paths from other machines and folders, so leading parts may have to go."""
    parts = PurePosixPath(entry.strip().replace("\\", "/")).parts
    outside = parts[:1] == ("..",)  # Roboflow writes ../train/images for train/images
    least = 2 if len(parts) > 2 and not Path(entry).suffix else 1
    for start in [1, 0] if outside else range(max(len(parts) - least + 1, 1)):
        for folder in folders:
            # An accent may be stored with its letter or apart from it, whichever way it is listed.
            for form in (parts, *([normalize(f, part) for part in parts] for f in ("NFC", "NFD"))):
                if (path := folder.joinpath(*form[start:])).exists():
                    return path
    return None


def _split_entries(
    content: dict[str, Any], folders: list[Path], findings: Findings
) -> dict[str, Any]:
    """What a YAML file says of each split. Roboflow's names a test folder even if it has none."""
    entries = {}
    for key, value in content.items():
        if not role(key) or not value or value in ("null", "~", "None"):
            continue
        if key != "train" and value == content.get("train"):
            findings.note("splits that only repeat the training images, left out", key)
        elif key == "test" and isinstance(value, str) and not _locate(value, folders):
            findings.note("test splits that are not there, left out", value)
        else:
            entries[key] = value
    return entries


def _listed_images(
    entries: Any, source: Path, folders: list[Path], findings: Findings
) -> list[Path]:
    """The images of a split's folders and list files."""
    images: list[Path] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        if not isinstance(entry, str) or not (path := _locate(entry, folders)):
            shown = entry if isinstance(entry, str) else "a nested list"
            raise UserError(f"{source} names {shown}, which is not there. Correct the path.")
        if path.is_dir():
            images += Tree(path).files(IMAGE_SUFFIXES)
            continue
        for number, line in enumerate(read_lines(path), start=1):
            if image := line.strip() and _locate(line, [path.parent, *folders]):
                images.append(image)
            elif line.strip():
                findings.note(NO_IMAGE, f"{path}, line {number}")
    return list(dict.fromkeys(images))


def read_labels(
    path: Path, image: Path, classes: int, keypoints: bool, findings: Findings
) -> Record:
    def parse(fields: list[str]) -> list[float]:
        row = _parse(fields[:5] if keypoints else fields, classes)
        if len(fields) > 6 and not keypoints:
            findings.note("polygons, taken as their boxes", path)
        return row

    size, rows = image_size_wh(image), _read_rows(path, parse)
    table = np.array(rows).reshape(-1, 5)
    boxes = (table[:, 1:] * (size * 2)).round(2)  # undoes the rounding of the shares
    labels = table[:, 0].astype(int)
    return Record(composed(image.stem), image, size, boxes, labels, np.zeros(len(labels), bool))


def _read_rows(path: Path, parse: Callable[[list[str]], list[float]]) -> Rows:
    rows = []
    for number, line in enumerate(read_lines(path), start=1):
        try:
            if fields := line.split():
                rows.append(parse(fields))
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}, but got {line[:80]!r}.") from None
    return rows


def _parse(fields: list[str], classes: int) -> list[float]:
    """The class and the corners. A sixth number is a score or a track, and more are a polygon."""
    expected = "expected `class x y width height`, or a class and a polygon, with spaces between"
    try:
        label, *numbers = map(float, fields)
    except ValueError:
        raise ValueError(expected) from None
    if len(numbers) in (4, 5):
        x, y, w, h = numbers = numbers[:4]
        box = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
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
    row = first_row(files)
    return files if row and b"," not in row else []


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
        found = as_detections(_read_rows(files[record.name], parse)).best_first()
        return Detections((found.boxes * (record.size_wh * 2)).round(2), found.scores, found.labels)

    return Found(list(map(read, split.records)), classes)


def _write(results: Iterable[Result], classes: Sequence[str], category_ids: CategoryIds) -> Pieces:
    yield _RESULT_NAMES, "".join(f"{name}\n" for name in classes)
    row_text = ("{:.0f}" + " {:.6f}" * 5 + "\n").format
    for result in results:
        boxes = to_xywh(result.found.boxes) / (result.size_wh * 2)
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = np.column_stack([result.found.labels, boxes, result.found.scores]).tolist()
        yield f"{result.name}.txt", "".join(row_text(*row) for row in rows)


FORMAT = Format(
    "yolo",
    LabelFiles("YOLO's data.yaml", evidence, open_layout, last_resort=_has_predicted_labels),
    ResultFiles(_result_evidence, _read_results, _write, one_file_an_image=True),
)
