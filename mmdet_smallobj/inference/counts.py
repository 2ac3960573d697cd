"""How many objects of each class a run has found: as `counts.csv`, and as totals for people."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..formats.table import Result
from ..reports.table import Table

COUNTS = "counts.csv"
_COLUMNS = ("source", "class", "count")


class Tally:
    """Adds up the rows as they are written.

    One object is in many frames of a video, so frames are never added to images or each other.
    """

    def __init__(self, classes: Sequence[str], labels: Sequence[int]) -> None:
        self._classes, self._labels = classes, list(labels)
        self._names = [classes[label] for label in labels]
        self.images = self.frames = 0
        self._in_images, self._in_frames = np.zeros((2, len(labels)), int)

    def csv_text(self, results: Iterable[Result]) -> Iterator[str]:
        """In pieces. Every source has a row for every class, so an empty image shows as zeros."""
        heading = Table("", _COLUMNS, []).as_csv()
        yield heading
        for result in results:
            source, counts = self._add(result)
            rows = [(source, *pair) for pair in zip(self._names, counts.tolist(), strict=True)]
            yield Table("", _COLUMNS, rows).as_csv().removeprefix(heading)

    def _add(self, result: Result) -> tuple[str, np.ndarray]:
        counts = np.bincount(result.found.labels, minlength=len(self._classes))[self._labels]
        if result.frame is None:
            self.images += 1
            self._in_images += counts
            return str(result.image), counts
        self.frames += 1
        self._in_frames += counts
        return f"{result.image}#{result.frame}", counts

    def table(self) -> Table:
        columns = {}
        if self.images:
            columns[f"In {_some(self.images, 'image')}"] = self._in_images
        if self.frames:
            columns[f"Mean of {_some(self.frames, 'frame')}"] = self._in_frames / self.frames
        with_totals = [[*column.tolist(), column.sum().item()] for column in columns.values()]
        rows = zip([*self._names, "All"], *with_totals, strict=True)
        return Table(
            "", ["Class", *columns], [row for row in rows if any(row[1:]) or row[0] == "All"]
        )


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
