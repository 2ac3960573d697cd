"""Brings a labelling tool's export back into the dataset that it was imported from."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ...core.headers import image_size_wh
from ...core.records import Record
from ...errors import UserError
from ...formats import for_cvat, for_label_studio
from ...formats.layout import Findings, classes_of
from ...formats.pairing import place
from ...formats.reading import composed
from ...formats.shapes import Drawing
from .folder import CLASS_LIST, LabelFolder, fingerprint


def take_corrections(export: Path, folder: LabelFolder, findings: Findings) -> int:
    """Returns how many label files were written. Nothing is, unless the whole export is read."""
    if not folder.classes:
        raise UserError(
            f"{folder.path} has no {CLASS_LIST}. Let `label` finish with a model first."
        )
    # CVAT exports every image, whether or not anyone has looked at it.
    all_were_checked = for_label_studio.is_export(export)
    records, classes = _read(export, all_were_checked, folder, findings)
    if added := classes[len(folder.classes) :]:
        if not folder.may_write_classes():
            raise UserError(
                f"{export} has the new class {added[0]!r}. Add it at the end of the names in "
                f"{folder.path / CLASS_LIST}."
            )
        findings.note("new classes", added[0], len(added))
        folder.classes = classes
        folder.write_classes()
    return sum(_take(record, all_were_checked, folder, findings) for record in records)


def _read(
    export: Path, from_label_studio: bool, folder: LabelFolder, findings: Findings
) -> tuple[list[Record], tuple[str, ...]]:
    find = _finder(folder.images())

    def size_of(name: str) -> tuple[int, int] | None:
        return image_size_wh(folder.path / image) if (image := find(name)) else None

    if from_label_studio:
        drawings = for_label_studio.read_export(export, size_of)
    else:
        drawings = for_cvat.read_export(export)
    own: dict[str, Drawing] = {}
    for drawing in drawings:
        if (image := find(drawing.name)) is None:
            findings.note("images that are not in the dataset, left out", drawing.name)
        elif own.setdefault(image, drawing) is not drawing:
            raise UserError(
                f"{export} has {image} twice. Delete one of its tasks, and export again."
            )
    if not own:
        raise UserError(
            f"{export} has none of the images of {folder.path}, but such as {drawings[0].name}."
        )
    classes = classes_of(Counter(n for each in own.values() for n in each.names), folder.classes)
    records = []
    for image, drawing in own.items():
        record = replace(drawing.as_record(classes, export, findings), name=image)
        record = place(record, folder.path / image, export, findings)
        records.append(replace(record, boxes=record.boxes.round(2)))  # as they will be read back
    return records, classes


def _finder(images: Iterable[str]) -> Callable[[str], str | None]:
    """A tool may put folders of its own before an image's path, and change its suffix."""
    by_path = {PurePosixPath(image).with_suffix("").parts[1:]: image for image in images}

    def find(name: str) -> str | None:
        path = PurePosixPath(composed(name).replace("\\", "/"))
        parts = (*path.parent.parts, path.stem)
        return next(filter(None, (by_path.get(parts[i:]) for i in range(len(parts)))), None)

    return find


def _take(record: Record, was_checked: bool, folder: LabelFolder, findings: Findings) -> bool:
    """Write the labels if they are a person's latest word, and say whether they were."""
    history = folder.history[record.name]
    new = history[-1]._replace(model=None, boxes=fingerprint(record, folder.classes))
    if not was_checked and any(old.model and old.boxes == new.boxes for old in history):
        if folder.is_edited(record.name):
            findings.note("edited labels that the export has unedited, kept", record.name)
        return False
    if folder.is_edited(record.name):
        if folder.holds(new):
            if history[-1] != new:
                folder.remember(new)
            return False
        is_from_an_export = history[-1].model is None and folder.holds(history[-1])
        if new in history or not is_from_an_export:
            what = "labels edited since, kept (delete such a file to take the export's)"
            findings.note(what, record.name)
            return False
    folder.write_correction(record)
    folder.remember(new)
    return True
