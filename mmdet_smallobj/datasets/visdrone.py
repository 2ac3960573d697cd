"""VisDrone-DET as it is downloaded, and its result files.

A row is `left,top,width,height,score,category,truncation,occlusion`. Category 0 is an ignored
region, 1 to 10 are the classes, and 11 is "others", which is never evaluated.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import UserError
from .reading import IMAGE_SUFFIXES, files_by_stem, image_size_wh, read_lines
from .records import Detections, Record, to_xywh, to_xyxy

CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_SPLIT_NAME = re.compile(r"(?<![a-z])(train|val|test-dev|test-challenge|test)$")
_ROW = "left,top,width,height,score,category,truncation,occlusion"
_COLUMNS = np.dtype([("used", float, 6), ("unused", "S1", 2)])


def is_split(folder: Path) -> bool:
    return (folder / "images").is_dir() or (folder / "annotations").is_dir()


def find_splits(root: Path) -> dict[str, Path]:
    """Split folders by name, also where unzipping has put each inside another folder."""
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
    return splits


def holds(root: Path) -> bool:
    return is_split(root) or bool(find_splits(root))


def read_split(root: Path, split: str) -> list[Record]:
    """Read one split of a download. To test on it, `root` may be a split's own folder."""
    splits = find_splits(root)
    if split in splits:
        return _read_folder(splits[split])
    if is_split(root) and not splits and split != "train":
        return _read_folder(root)
    raise UserError(
        f"{root} has no {split} split (found: {', '.join(splits) or 'none'}). Give the folder "
        f"that holds VisDrone2019-DET-{split}/images, as in `--data path/to/VisDrone`."
    )


def _read_folder(folder: Path) -> list[Record]:
    images = files_by_stem(folder / "images", IMAGE_SUFFIXES)
    labels = files_by_stem(folder / "annotations", {".txt"})
    if not images and not labels:
        raise UserError(f"{folder} has no pictures in images/ and no .txt files in annotations/.")
    if not labels:
        return [Record(n, p, image_size_wh(p), labelled=False) for n, p in images.items()]
    if images and (lone := sorted(images.keys() ^ labels.keys())):
        path, lack = images.get(lone[0]), "label file (an empty one means no objects)"
        if path is None:
            path, lack = labels[lone[0]], "image"
        raise UserError(f"{path} has no {lack}. Add that, or remove it. Unpaired: {len(lone)}.")
    return [read_labels(path, images.get(name)) for name, path in labels.items()]


def read_labels(path: Path, image: Path | None = None) -> Record:
    rows = read_rows(path)
    boxes, category = to_xyxy(rows[:, :4]), rows[:, 5].astype(int)
    scored = (category >= 1) & (category <= len(CLASSES))
    return Record(
        path.stem,
        image,
        image_size_wh(image) if image else None,
        boxes=boxes[scored],
        labels=category[scored] - 1,
        ignored=rows[scored, 4] == 0,
        regions=boxes[category == 0],
    )


def read_results(folder: Path, names: Sequence[str]) -> list[Detections]:
    """Each image's rows in file order, which the protocol depends on."""
    files = files_by_stem(folder, {".txt"})
    if missing := [name for name in names if name not in files]:
        raise UserError(
            f"{folder} lacks {len(missing)} of the split's {len(names)} result files, such as "
            f"{missing[0]}.txt. An image with no detections needs an empty file."
        )
    tables = (read_rows(files[name]) for name in names)
    return [Detections(to_xyxy(t[:, :4]), t[:, 4], t[:, 5].astype(int) - 1) for t in tables]


def format_results(found: dict[str, Detections]) -> dict[str, str]:
    """File names and their text, as the challenge server takes them."""
    return {f"{name}.txt": _format_rows(rows.best_first()) for name, rows in found.items()}


def _format_rows(found: Detections) -> str:
    rows = np.column_stack([to_xywh(found.boxes), found.scores, found.labels + 1]).tolist()
    return "".join("{:.2f},{:.2f},{:.2f},{:.2f},{:.6f},{:.0f},-1,-1\n".format(*r) for r in rows)


def read_rows(path: Path) -> np.ndarray:
    """(N, 6): each row up to its category. Blank lines and trailing commas are allowed."""
    lines = [line.rstrip(", \t\x1a") for line in read_lines(path)]
    filled = [line for line in lines if line]
    if not filled:
        return np.zeros((0, 6))
    try:
        return _parse(filled)
    except ValueError:
        pass  # go through the rows one by one, to name the first that is wrong
    for number, line in enumerate(lines, start=1):
        try:
            if line:
                _parse([line])
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}, but got {line[:80]!r}.") from None
    raise AssertionError("rows that parse alone also parse together")


def _parse(lines: list[str]) -> np.ndarray:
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
    if (rows[:, 5] != rows[:, 5].round().clip(0, len(CLASSES) + 1)).any():
        raise ValueError("the category, in the sixth place, is a whole number from 0 to 11")
    return rows
