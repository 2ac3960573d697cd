"""What a format's reader finds in a folder, and what it has to report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import SupportsInt
from unicodedata import normalize

from ..core.records import Record
from ..errors import UserError
from .reading import composed

POINTS = "points"  # the protocol
NAMELESS = "object"  # the class of labels that name none


@dataclass(frozen=True)
class Layout:
    """Class names, and a function that reads each split.

    Attributes:
        protocol: how it is scored: "visdrone", "voc", "coco" or "points".
        category_ids: the id of each class, where the files have their own.
        benchmark: the splits that the dataset's literature trains and tests on, where they leave
            none to validate on. Such a dataset's images are independent of each other.
        trains_on_ignored: its ignored objects are hard ones, to be learnt but not scored.
            Otherwise they are crowds, to be painted over.
        nameless: the files give no class, so their one class answers to any name.
        on_ground: its georeferenced images are read in blocks, and held out by their ground.
        unabridged: the layout as the files have it, if some of its classes are being ignored.
    """

    classes: tuple[str, ...]
    splits: dict[str, Callable[[], list[Record]]]
    protocol: str = "coco"
    category_ids: tuple[int | str, ...] | None = None
    benchmark: tuple[str, str] | None = None
    trains_on_ignored: bool = False
    nameless: bool = False
    on_ground: bool = False
    unabridged: "Layout | None" = None

    @property
    def numbered(self) -> "Layout":
        """The layout whose classes other tools' numbers count through."""
        return self.unabridged or self


@dataclass
class Findings:
    """Counts whatever was dropped or changed. If `tolerant`, it collects errors too."""

    tolerant: bool = False
    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def note(self, what: str, where: object, count: SupportsInt = 1) -> None:
        if count:
            self.counts[what] += int(count)
            self.examples.setdefault(what, str(where))

    def take(self) -> list[str]:
        """The notes since the last call, as lines of text."""
        lines = [f"{what}: {n} (first: {self.examples[what]})" for what, n in self.counts.items()]
        self.counts.clear()
        self.examples.clear()
        return lines

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Around the reading of one file."""
        try:
            yield
        except UserError as error:
            if not self.tolerant:
                raise
            if str(error) not in self.faults:
                self.faults.append(str(error))


def class_name(value: object) -> str:
    name = composed(str(value)).replace("\xa0", " ").strip() if isinstance(value, str | int) else ""
    if not name or any(letter < " " for letter in name):
        raise ValueError(f"a class name is one line of text, but got {value!r:.60}")
    return name


def _plain(name: str) -> str:
    """Without what varies as people type a word. A single letter may mean its capital."""
    return name if len(name) == 1 else normalize("NFKC", name).casefold().rstrip(".")


def find_class(name: str, classes: Sequence[str]) -> int:
    """Its place among `classes`, or -1. Capitals matter only where they tell two classes apart."""
    if name in classes:
        return classes.index(name)
    alike = [label for label, other in enumerate(classes) if _plain(other) == _plain(name)]
    return alike[0] if len(alike) == 1 else -1


def classes_of(used: Counter[str], stated: Sequence[str] = ()) -> tuple[str, ...]:
    """The stated ones, and then the rest by the alphabet, each in its commonest spelling."""
    classes = list(dict.fromkeys(stated))
    count = len(classes)
    for name in sorted(used, key=lambda name: (-used[name], name)):
        if find_class(name, classes) < 0:
            classes.append(name)
    return (*classes[:count], *sorted(classes[count:]))
