"""Says what is in a dataset, what is wrong with it, and how to train on it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..evaluation.points import check_distance
from ..formats.dataset import open_dataset
from ..formats.layout import Findings
from ..formats.survey import survey
from ..outputs import OutputFolder
from ..reports.survey_page import PAGE, SHEET, objects_by_class, report_survey


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found. It prints as the command's text.

    Attributes:
        images: how many each split has. A large raster counts as its blocks.
        objects: how many each split has of each class.
        imagery: a line on each kind of image: its bands, depth and ground resolution.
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
    imagery: list[str]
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
    class_column: str | None = None,
    aoi: str | Path | None = None,
    match_distance: float | str | None = None,
    train_split: str | None = None,
    val_split: str | None = None,
    out: str | Path | None = None,
) -> Inspection:
    """What `smallobj inspect` does. Broken files are listed in the result, and raise nothing.

        found = inspect("my_data")
        found.faults, found.objects["train"]["car"]

    Args:
        data: a dataset, as it was downloaded or exported.
        data_format, ignore_classes, class_column, aoi, match_distance, train_split, val_split: as
            for training.
        out: the folder for the page and the sheet of samples, by default work_dirs/inspect/NAME.
    """
    root = Path(data).expanduser()
    folder = OutputFolder(Path(out or Path("work_dirs/inspect", root.resolve().name)).expanduser())
    folder.check_free([PAGE, SHEET])
    findings = Findings(tolerant=True)
    dataset = open_dataset(root, data_format, findings, ignore_classes, class_column, aoi)
    layout = dataset.layout
    check_distance(match_distance, layout.protocol)
    found = survey(dataset, train_split, val_split)
    options: dict[str, Sequence[object]] = {
        "--data": [str(root)],
        "--data-format": [data_format],
        "--ignore-classes": [n for n in layout.numbered.classes if n not in layout.classes],
        "--class-column": [class_column],
        "--aoi": [aoi],
        "--match-distance": [match_distance],
        "--train-split": [train_split],
        "--val-split": [val_split],
        "--time": ["1h"],
    }
    words = ["smallobj", "train", "aerial_n"]
    for option, values in options.items():
        if given := list(filter(None, values)):
            words += [option, *map(str, given)]
    command = None if found.faults else shlex.join(words)
    return Inspection(
        format=found.data.format,
        classes=layout.classes,
        images={name: len(records) for name, records in found.splits.items()},
        objects=objects_by_class(found),
        imagery=found.imagery,
        faults=found.faults,
        notes=found.notes,
        duplicates=found.duplicates,
        command=command,
        report=folder.path / PAGE,
        text=report_survey(found, command, folder, match_distance),
    )
