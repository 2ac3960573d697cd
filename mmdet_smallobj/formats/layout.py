"""What a format's reader finds in a folder, and what it has to report."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..core.records import Record
from ..errors import UserError
from .reading import composed


@dataclass(frozen=True)
class Layout:
    """Class names, and a function that reads each split.

    Attributes:
        protocol: how it is scored: "visdrone", "voc" or "coco".
        usual: the splits to train and to validate on.
        category_ids: the id of each class, where the files have their own.
    """

    classes: tuple[str, ...]
    splits: dict[str, Callable[[], list[Record]]]
    protocol: str = "coco"
    usual: tuple[str, str] = ("train", "val")
    category_ids: tuple[int | str, ...] | None = None


@dataclass
class Findings:
    """Counts whatever was dropped or changed. If `tolerant`, it collects errors too."""

    tolerant: bool = False
    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def note(self, what: str, where: object, count: int = 1) -> None:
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
    name = composed(str(value)).strip() if isinstance(value, str | int) else ""
    if not name or any(letter < " " for letter in name):
        raise ValueError(f"a class name is one line of text, but got {value!r:.60}")
    return name
