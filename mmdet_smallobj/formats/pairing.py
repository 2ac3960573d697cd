"""Brings images and their labels together, for the formats that people export their own data in."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.headers import IMAGE_SUFFIXES, image_header, image_size_wh
from ..core.records import Record
from ..errors import UserError
from ..outputs import LEDGER
from .layout import Findings, Layout, classes_of
from .reading import Tree, composed, files_by_stem
from .shapes import Drawing
from .splits import by_split

NO_IMAGE = "labels without an image, left out"
IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_LABEL_FOLDERS = ("labels", "label", "annotations", "annotation", "xmls", "xml")
_NOT_LABELS = ("classes", "predefined_classes", "labelmap", "train", "val", "valid", "test")
_HINTS_AT_LABELS = re.compile(r"(?i)label|ann|xml|json|txt|csv|point|truth|^gt")
LabelReader = Callable[[Path, Path | None], Record]  # from a label file and its image


def _label_folders(folder: Path) -> Iterator[list[Path]]:
    """Where the labels of a/images/b may be, in sets of equally likely folders.

    First come a/labels/b and its like, the folder itself and a/images/b/labels, and last any such
    as a/voc_labels/b, unless we wrote into it.
    """

    def inside(parent: Path) -> list[Path]:
        usual = [p for p in sorted(parent.glob("*/")) if p.name.lower() in _LABEL_FOLDERS]
        return sorted(usual, key=lambda path: _LABEL_FOLDERS.index(path.name.lower()))

    top = next((f for f in (folder, *folder.parents) if f.name.lower() in IMAGE_FOLDERS), None)
    beside = [sibling / folder.relative_to(top) for sibling in inside(top.parent)] if top else []
    yield from ([each] for each in (*beside, folder, *inside(folder)))
    if top:
        others = [p for p in sorted(top.parent.glob("*/")) if _HINTS_AT_LABELS.search(p.name)]
        yield [p / folder.relative_to(top) for p in others if not (p / LEDGER).exists()]


def _labels_for(
    folder: Path, suffix: str, among: Collection[Path] | None, findings: Findings
) -> dict[str, Path]:
    images = files_by_stem(folder, IMAGE_SUFFIXES)
    for candidates in _label_folders(folder):
        files = {c: files_by_stem(c, {suffix}) for c in candidates if among is None or c in among}
        fitting = [each for each, labels in files.items() if not labels.keys().isdisjoint(images)]
        if len(fitting) > 1:
            raise UserError(
                f"{fitting[0]} and {fitting[1]} both have labels for {folder}. Rename the one to "
                "read to `labels`."
            )
        if fitting:
            labels = files[fitting[0]]
            for stem in sorted(labels.keys() - images.keys()):
                findings.note(NO_IMAGE, labels[stem], stem.lower() not in _NOT_LABELS)
            return labels
    return {}


def read_pairs(
    images: Iterable[Path],
    suffix: str,
    read: Callable[[Path, Path], Record],
    findings: Findings,
    listed: bool,
    among: Collection[Path] | None = None,
) -> list[Record]:
    """Each image with the label file of its name. One with no such file has no objects.

    Unless the images were `listed` by the user, a folder of them with no labels at all is left out.
    `among` are the folders that may hold labels, where other formats have the same suffix.
    """
    images = list(images)
    parents = sorted({image.parent for image in images})
    folders = {f: _labels_for(f, suffix, among, findings) for f in parents}
    labelled, records = any(folders.values()), []
    for image in images:
        labels, name = folders[image.parent], composed(image.stem)
        with findings.guard():
            if name in labels:
                records.append(read(labels[name], image))
            elif labelled and not labels and not listed:
                findings.note("images in a folder with no labels, left out", image)
            else:
                records.append(without_labels(name, image, labelled, findings))
    return records


def without_labels(name: str, image: Path, labelled: bool, findings: Findings) -> Record:
    """An image with no label file, in a split that is otherwise `labelled` or is not."""
    findings.note("images without a label file, taken as empty", image, labelled)
    return Record(name, image, image_size_wh(image), labelled=labelled)


def paired_splits(
    labels: list[Path], suffix: str, read: LabelReader, tree: Tree, findings: Findings
) -> dict[str, Callable[[], list[Record]]]:
    """The splits that the folders show. Labels with no images can still be scored against."""

    def alone(paths: list[Path]) -> list[Record]:
        return [read(path, None) for path in paths]

    if not (images := tree.files(IMAGE_SUFFIXES)):
        return {name: partial(alone, paths) for name, paths in by_split(labels, tree.root).items()}
    among = {path.parent for path in labels}
    return {
        name: partial(read_pairs, paths, suffix, read, findings, listed=False, among=among)
        for name, paths in by_split(images, tree.root).items()
    }


def paired_layout(
    labels: list[Path], parse: Callable[[Path], Drawing], tree: Tree, findings: Findings
) -> Layout:
    """Of a format with one label file an image. Its classes are in alphabetical order."""
    used: Counter[str] = Counter()
    for path in labels:
        with findings.guard():
            used.update(parse(path).names)
    classes = classes_of(used)

    def read(path: Path, image: Path | None) -> Record:
        return place(parse(path).as_record(classes, path, findings), image, path, findings)

    return Layout(classes, paired_splits(labels, labels[0].suffix.lower(), read, tree, findings))


def place(record: Record, image: Path | None, source: Path, findings: Findings) -> Record:
    """Put labels on their image. The record's size is the one that `source` states, if any."""
    if image is None:
        return record
    size, orientation = image_header(image)
    stated, placed = record.size_wh, replace(record, image=image, size_wh=size)
    if stated is None or stated == size:
        return placed
    if stated != size[::-1] or orientation not in (5, 6, 7, 8):
        raise UserError(
            f"{source} has labels for {stated[0]}×{stated[1]} pixels, but {image} has "
            f"{size[0]}×{size[1]}. Use the image that was labelled, or correct the stated size."
        )
    overhangs = [(record.boxes[:, 2:] - sides).clip(0).sum() for sides in (size, stated)]
    if overhangs[0] < overhangs[1]:  # only the stated size ignores the tag
        return placed
    findings.note("images labelled as stored, whose boxes were turned upright with them", image)

    def upright(stored: np.ndarray) -> np.ndarray:
        boxes = stored[:, [1, 0, 3, 2]]
        for axis, mirrored in enumerate((orientation in (6, 7), orientation in (7, 8))):
            if mirrored:
                boxes[:, [axis, axis + 2]] = size[axis] - boxes[:, [axis + 2, axis]]
        return boxes

    return replace(placed, boxes=upright(record.boxes), regions=upright(record.regions))


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools leave it out, or write zeros, when they could not open the image."""
    try:
        w, h = (round(float(str(side))) for side in (width, height))
    except (ValueError, OverflowError):
        return None
    return (w, h) if w > 0 and h > 0 else None
