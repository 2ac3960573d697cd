"""PASCAL VOC as it is downloaded, and the devkit's result files.

VOC counts pixels from 1 and includes both ends, so its (xmin, xmax) is our (x1 + 1, x2).
"""

import math
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from ..errors import UserError
from .reading import IMAGE_SUFFIXES, files_by_stem, image_size_wh, read_lines
from .records import Detections, Record

CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_FROM_ONE = np.array([1, 1, 0, 0])


def _years(root: Path) -> list[Path]:
    """VOC2007 and VOC2012, from a VOCdevkit, the folder above it, or one year's own folder."""
    if (root / "ImageSets/Main").is_dir():
        return [root]
    kit = root / "VOCdevkit" if (root / "VOCdevkit").is_dir() else root
    return [kit / year for year in ("VOC2007", "VOC2012") if (kit / year / "ImageSets").is_dir()]


def holds(root: Path) -> bool:
    return root.parent.name == "Main" if root.is_file() else bool(_years(root))


def read_split(root: Path, split: str) -> list[Record]:
    """Read a list of `ImageSets/Main`, or the list that `root` itself is.

    Training lists take in every year. The others come from the first, so `test` is VOC07's.
    """
    if root.is_file():
        if split.startswith("train"):
            raise UserError(f"{root} is a single list. To train, give the VOCdevkit as --data.")
        return _read_list(root)
    years = _years(root)[: None if split.startswith("train") else 1]
    lists = [year / "ImageSets/Main" / f"{split}.txt" for year in years]
    if missing := [path for path in lists or [root / "VOC2007"] if not path.exists()]:
        raise UserError(
            f"{missing[0]} is not there. Unpack VOC's trainval and test archives into one "
            "VOCdevkit, and give it as `--data path/to/VOCdevkit`."
        )
    return [record for path in lists for record in _read_list(path)]


def _read_list(path: Path) -> list[Record]:
    year = path.absolute().parents[2]
    images = files_by_stem(year / "JPEGImages", IMAGE_SUFFIXES)
    labels = files_by_stem(year / "Annotations", {".xml"})
    numbered = {name.strip(): n for n, name in enumerate(read_lines(path), start=1) if name.strip()}
    if not numbered:
        raise UserError(f"{path} lists no images.")
    labelled = not labels.keys().isdisjoint(numbered)
    records = []
    for name, number in numbered.items():
        image = images.get(name)
        if image is None and (images or not labelled):
            raise UserError(f"{path}, line {number}: {name!r} has no image in JPEGImages.")
        if labelled and name not in labels:
            raise UserError(f"{path}, line {number}: {name!r} has no XML file in Annotations.")
        if labelled:
            records.append(read_labels(labels[name], image))
        elif image:
            records.append(Record(name, image, image_size_wh(image), labelled=False))
    return records


def read_labels(path: Path, image: Path | None = None) -> Record:
    try:
        annotation = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML: {error}.") from error
    if annotation.tag != "annotation":
        raise UserError(f"{path}: expected an <annotation>, but got <{annotation.tag}>.")
    rows = []
    # Direct children only: a person's <part> elements have names and boxes of their own.
    for number, item in enumerate(annotation.findall("object"), start=1):
        try:
            rows.append(_parse_object(item))
        except ValueError as error:
            raise UserError(f"{path}, object {number}: {error}.") from None
    table = np.array(rows, dtype=float).reshape(-1, 6)
    return Record(
        path.stem,
        image,
        image_size_wh(image) if image else None,
        boxes=table[:, :4] - _FROM_ONE,
        labels=table[:, 4].astype(int),
        ignored=table[:, 5] != 0,
    )


def _parse_object(item: ElementTree.Element) -> list[float]:
    name = item.findtext("name", "").strip()
    if name.lower() not in CLASSES:
        raise ValueError(f"{name!r} is not one of VOC's classes ({', '.join(CLASSES)})")
    difficult = item.findtext("difficult", "").strip() or "0"
    if difficult not in ("0", "1"):
        raise ValueError(f"<difficult> is 0 or 1, but got {difficult!r}")
    box = _parse_box([item.findtext(f"bndbox/{k}", "") for k in ("xmin", "ymin", "xmax", "ymax")])
    return [*box, CLASSES.index(name.lower()), int(difficult)]


def _parse_box(fields: Sequence[str]) -> list[float]:
    try:
        x1, y1, x2, y2 = map(float, fields)
        if math.isfinite(x1 + y1 + x2 + y2) and x1 <= x2 + 1 and y1 <= y2 + 1:
            return [x1, y1, x2, y2]
    except ValueError:
        pass
    raise ValueError(f"a box is four numbers with xmin ≤ xmax and ymin ≤ ymax, but got {fields}")


def read_results(folder: Path, names: Sequence[str]) -> list[Detections]:
    """Read one `..._<class>.txt` a class, whose rows are `image score xmin ymin xmax ymax`."""
    files = files_by_stem(folder, {".txt"})
    rows: dict[str, list[list[float]]] = {name: [] for name in names}
    for label, category in enumerate(CLASSES):
        paths = [path for stem, path in files.items() if stem.rpartition("_")[2] == category]
        if len(paths) != 1:
            raise UserError(
                f"{folder} needs one file named like comp4_det_test_{category}.txt, but has "
                f"{len(paths)}. A class with no detections needs an empty file."
            )
        for number, line in enumerate(read_lines(paths[0]), start=1):
            try:
                if line.strip():
                    name, row = _parse_result(line)
                    rows[name].append([*row, label])
            except ValueError as error:
                raise UserError(f"{paths[0]}, line {number}: {error}.") from None
            except KeyError as name:
                raise UserError(f"{paths[0]}, line {number}: {name} is not in the split.") from None
    tables = (np.array(rows[name], dtype=float).reshape(-1, 6) for name in names)
    return [Detections(t[:, :4] - _FROM_ONE, t[:, 4], t[:, 5].astype(int)) for t in tables]


def _parse_result(line: str) -> tuple[str, list[float]]:
    fields = line.strip().rsplit(maxsplit=5)
    if len(fields) != 6 or not math.isfinite(score := float(fields[1])):
        raise ValueError(f"expected `image score xmin ymin xmax ymax`, but got {line[:80]!r}")
    return fields[0], [*_parse_box(fields[2:]), score]


def format_results(
    found: dict[str, Detections], classes: Sequence[str] = CLASSES
) -> dict[str, str]:
    """File names and their text, as the devkit takes them."""
    lines: list[list[str]] = [[] for _ in classes]
    for name, rows in found.items():
        table = np.column_stack([rows.scores, rows.boxes + _FROM_ONE]).tolist()
        for label, row in zip(rows.labels, table, strict=True):
            lines[label].append("{} {:.6f} {:.2f} {:.2f} {:.2f} {:.2f}\n".format(name, *row))
    return {
        f"comp4_det_test_{quote(category, safe=' ')}.txt": "".join(text)
        for category, text in zip(classes, lines, strict=True)
    }
