"""What a format's file says of itself, for `table.py` to list."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..core.detections import Detections
from ..core.records import Record
from .layout import Findings, Layout
from .reading import Tree

CategoryIds = Sequence[int | str] | None
Pieces = Iterator[tuple[str, str]]  # files' names, each with a piece of the file's text


class Result(NamedTuple):
    """One image's detections, to be written."""

    name: str
    image: Path
    size_wh: tuple[int, ...]
    found: Detections
    frame: int | None = None
    id: int | str | None = None  # the image's own, in a COCO dataset

    @staticmethod
    def in_parts(results: Iterable["Result"]) -> Iterator["Result"]:
        """Each once or more, with a slice of its detections. An orthophoto may have millions."""
        return (each._replace(found=part) for each in results for part in each.found.parts())


class Split(NamedTuple):
    """What results are read against, and where a reader notes what it assumed."""

    records: Sequence[Record]
    layout: Layout
    findings: Findings


class Found(NamedTuple):
    """One `Detections` for each record of a split, with labels that count through `classes`."""

    detections: list[Detections]
    classes: Sequence[str]


@dataclass(frozen=True)
class LabelFiles:
    """How to recognise and read a format's labels. `root` is the folder or file that was named.

    Attributes:
        looks_like: for the message that lists the known layouts.
        evidence: the files which show that `root` is in this format.
        last_resort: asked if no format has evidence. It may also raise, to say what is lacking.
        download: how the folders of the format's own dataset begin. They win over conversions.
        rank: labels of a lower rank that lie beside these are read instead.
        options: the keywords that `open_layout` takes after the root, the tree and the findings.
    """

    looks_like: str
    evidence: Callable[[Path, Tree], list[Path]]
    open_layout: Callable[..., Layout]
    last_resort: Callable[[Path, Tree], bool] | None = None
    download: str | None = None
    rank: int = 0
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class ResultFiles:
    """How to recognise, read and write a format's detections.

    Attributes:
        evidence: the files in this format, of the folder or file that was named.
        default_for: a model with just these classes writes this format, unless told otherwise.
    """

    evidence: Callable[[Path, Split], list[Path]]
    read: Callable[[Path, Split], Found]
    write: Callable[[Iterable[Result], Sequence[str], CategoryIds], Pieces]
    one_file_an_image: bool = False
    default_for: tuple[str, ...] = ()


@dataclass(frozen=True)
class Format:
    name: str
    labels: LabelFiles
    results: ResultFiles | None = None
