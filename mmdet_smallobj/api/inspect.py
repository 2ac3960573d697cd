"""Says what is in a dataset, what is wrong with it, and how to train on it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..formats.survey import survey
from ..outputs import OutputFolder
from ..reports.survey_page import PAGE, SHEET, objects_by_class, report_survey


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found. It prints as the command's text.

    Attributes:
        images: how many each split has.
        objects: how many each split has of each class.
        faults: what would stop training.
        notes: what training would leave out or change.
        duplicates: images that look the same in two splits.
        command: how to train on it, or None if there are faults.
        report: the page that was written.
    """

    format: str
    classes: tuple[str, ...]
    images: dict[str, int]
    objects: dict[str, dict[str, int]]
    faults: list[str]
    notes: list[str]
    duplicates: list[str]
    command: str | None
    report: Path
    text: str

    def __repr__(self) -> str:
        return self.text


def inspect(
    data: str | Path,
    *,
    data_format: str | None = None,
    ignore_classes: Sequence[str] | None = None,
    train_split: str | None = None,
    val_split: str | None = None,
    out: str | Path | None = None,
) -> Inspection:
    """What `smallobj inspect` does. Broken files are listed in the result, and raise nothing.

        found = inspect("my_data")
        found.faults, found.objects["train"]["car"]

    Args:
        data: a dataset, as it was downloaded or exported.
        data_format, ignore_classes, train_split, val_split: as for training.
        out: the folder for the page and the sheet of samples, by default work_dirs/inspect/NAME.
    """
    root = Path(data).expanduser()
    folder = OutputFolder(Path(out or Path("work_dirs/inspect", root.resolve().name)).expanduser())
    folder.check_free([PAGE, SHEET])
    found = survey(root, data_format, ignore_classes, train_split, val_split)
    layout = found.data.layout
    options: dict[str, Sequence[str | None]] = {
        "--data": [str(root)],
        "--data-format": [data_format],
        "--ignore-classes": [n for n in layout.numbered.classes if n not in layout.classes],
        "--train-split": [train_split],
        "--val-split": [val_split],
        "--time": ["1h"],
    }
    words = ["smallobj", "train", "aerial_n"]
    for option, values in options.items():
        if given := list(filter(None, values)):
            words += [option, *given]
    command = None if found.faults else shlex.join(words)
    return Inspection(
        format=found.data.format,
        classes=layout.classes,
        images={name: len(records) for name, records in found.splits.items()},
        objects=objects_by_class(found),
        faults=found.faults,
        notes=found.notes,
        duplicates=found.duplicates,
        command=command,
        report=folder.path / PAGE,
        text=report_survey(found, command, folder),
    )
