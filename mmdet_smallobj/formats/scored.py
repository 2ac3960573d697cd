"""What the readers of result files share."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from math import isfinite
from pathlib import Path, PurePosixPath

import numpy as np

from ..core.detections import Detections
from ..core.records import Record
from ..core.text import printable
from ..errors import UserError
from .format import Split
from .reading import composed, files_by_name, opening

Rows = list[list[float]]  # each is a box's corners, a score and a label


def as_detections(rows: Rows) -> Detections:
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


def checked_score(value: float | str) -> float:
    if not isfinite(score := float(value)):
        raise ValueError("its score is not a finite number")
    return score


def image_finder(records: Sequence[Record]) -> Callable[[str], int | None]:
    """A function that gives the place of the record that an image's path stands for, if any."""
    by_name = {printable(record.name): index for index, record in enumerate(records)}

    def find(file_name: str) -> int | None:
        file = PurePosixPath(printable(composed(file_name)))
        # A backslash parts Windows' folders, unless `printable` wrote it.
        for path in (file, PurePosixPath(str(file).replace("\\", "/"))):
            tails = ("/".join(path.parts[start:]) for start in range(len(path.parts)))
            for name in (*tails, path.stem):
                if name in by_name:
                    return by_name[name]
        return None

    return find


def file_meant(path: Path, usual_name: str) -> Path:
    return path / usual_name if path.is_dir() else path


def single_file(path: Path, usual_name: str) -> list[Path]:
    """The file that `path` means, if it is there and of the usual one's kind."""
    file = file_meant(path, usual_name)
    return [file] if file.is_file() and file.suffix.lower() == Path(usual_name).suffix else []


def files_of_images(folder: Path, split: Split) -> list[Path]:
    """The text files that are named after the split's images."""
    files = files_by_name(folder, {".txt"})
    return [files[record.name] for record in split.records if record.name in files]


def first_row(paths: Iterable[Path]) -> list[bytes]:
    """The fields of the first row in any of the files, whatever parts them."""
    starts = (opening(path, 200).removeprefix(BOM_UTF8).strip(b"\x1a \t\r\n") for path in paths)
    start = next(filter(None, starts), None)
    return re.split(rb"[,;\s]+", start.splitlines()[0].strip()) if start else []


def one_file_each(folder: Path, names: Sequence[str]) -> list[Path]:
    files = files_by_name(folder, {".txt"})
    if missing := [name for name in names if name not in files]:
        raise UserError(
            f"{folder} lacks {len(missing)} of the split's {len(names)} result files, such as "
            f"{missing[0]}.txt. An image with no detections needs an empty file."
        )
    return [files[name] for name in names]
