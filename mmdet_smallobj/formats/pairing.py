"""Brings images and their labels together, for the formats that people export their own data in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.images import IMAGE_SUFFIXES, image_header, image_size_wh
from ..core.records import Record
from ..errors import UserError
from .layout import Findings
from .reading import composed, files_by_stem

NO_IMAGE = "labels without an image, left out"
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_LABEL_FOLDERS = ("labels", "label", "annotations", "annotation", "xmls", "xml")
_NOT_LABELS = ("classes", "predefined_classes", "labelmap", "train", "val", "valid", "test")


def _label_folders(folder: Path) -> Iterator[Path]:
    """For a/images/b: a/labels/b and its like, then the folder itself, then a/images/b/labels."""

    def inside(parent: Path) -> list[Path]:
        return [p for p in sorted(parent.glob("*/")) if p.name.lower() in _LABEL_FOLDERS]

    for top in (folder, *folder.parents):
        if top.name.lower() in _IMAGE_FOLDERS:
            yield from (sibling / folder.relative_to(top) for sibling in inside(top.parent))
            break
    yield folder
    yield from inside(folder)


def _labels_for(folder: Path, suffix: str, findings: Findings) -> dict[str, Path]:
    images = files_by_stem(folder, IMAGE_SUFFIXES)
    for candidate in _label_folders(folder):
        labels = files_by_stem(candidate, {suffix})
        if not labels.keys().isdisjoint(images):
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
) -> list[Record]:
    """Each image with the label file of its name. One with no such file has no objects.

    Unless the images were `listed` by the user, a folder of them with no labels at all is left out.
    """
    images = list(images)
    folders = {f: _labels_for(f, suffix, findings) for f in sorted({p.parent for p in images})}
    labelled, records = any(folders.values()), []
    for image in images:
        labels, name = folders[image.parent], composed(image.stem)
        with findings.guard():
            if name in labels:
                records.append(read(labels[name], image))
            elif labelled and not labels and not listed:
                findings.note("images in a folder with no labels, left out", image)
            else:
                findings.note("images without a label file, taken as empty", image, labelled)
                records.append(Record(name, image, image_size_wh(image), labelled=labelled))
    return records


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
    boxes = record.boxes[:, [1, 0, 3, 2]]
    for axis, mirrored in enumerate((orientation in (6, 7), orientation in (7, 8))):
        if mirrored:
            boxes[:, [axis, axis + 2]] = size[axis] - boxes[:, [axis + 2, axis]]
    return replace(placed, boxes=boxes)


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools leave it out, or write zeros, when they could not open the image."""
    try:
        w, h = (round(float(str(side))) for side in (width, height))
    except (ValueError, OverflowError):
        return None
    return (w, h) if w > 0 and h > 0 else None


def polygon_box(points: object) -> list[float]:
    """The box around x, y, x, y and so on."""
    xy = np.array(points, float).reshape(-1, 2)
    return [*xy.min(0), *xy.max(0)]
