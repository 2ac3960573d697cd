"""How many objects of each class a run has found: as CSV files, and as totals for people."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..reports.table import Cell, Table
from .journal import Journal

COUNTS, CROSSINGS = "counts.csv", "crossings.csv"


class Tally:
    """The rows of the CSV files, which it adds up as they are written.

    Every source has a row for every class, so an empty image shows as zeros. One object is in many
    frames of a video, so frames are never added to images or to each other.
    """

    def __init__(self, classes: Sequence[str], labels: Sequence[int]) -> None:
        self._classes = classes
        self._names = [classes[label] for label in labels]
        self.images = self.frames = self.tracked_videos = 0
        self._in_images: Counter[str] = Counter()
        self._in_frames: Counter[str] = Counter()
        self._tracks: Counter[str] = Counter()
        self._crossed: dict[str, Counter[str]] = {}

    def counts_csv(self, journal: Journal, sources: Mapping[str, object]) -> Iterator[str]:
        rows = (
            [(source, name, counts[name]) for name in self._names]
            for source, counts in self._counts(journal, sources)
        )
        return _csv(("source", "class", "count"), rows)

    def _counts(
        self, journal: Journal, sources: Mapping[str, object]
    ) -> Iterator[tuple[str, Counter[str]]]:
        for name, source in sources.items():
            if name in journal.sources and (tracks := journal.sources[name].tracks) is not None:
                self.tracked_videos += 1
                self._tracks.update(tracks)
                yield str(source), Counter(tracks)
                continue
            for entry in journal.entries(name):
                labels, totals = np.unique(entry.found.labels, return_counts=True)
                names = [self._classes[label] for label in labels]
                counts = Counter(dict(zip(names, totals.tolist(), strict=True)))
                if entry.frame is None:
                    self.images += 1
                    self._in_images.update(counts)
                    yield str(source), counts
                else:
                    self.frames += 1
                    self._in_frames.update(counts)
                    yield f"{source}#{entry.frame}", counts

    def crossings_csv(self, journal: Journal, sources: Mapping[str, object]) -> Iterator[str]:
        rows: list[Sequence[Cell]] = []
        for name in (name for name in sources if name in journal.sources):
            for way, counts in journal.sources[name].crossings.items():
                self._crossed.setdefault(way, Counter()).update(counts)
                rows += [(str(sources[name]), n, way, counts.get(n, 0)) for n in self._names]
        return _csv(("source", "class", "direction", "count"), [rows])

    def table(self) -> Table | None:
        """The totals of the classes that were found, or None if nothing was read."""
        columns: dict[str, list[float]] = {}

        def column(counts: Counter[str]) -> list[float]:
            return [*(counts[name] for name in self._names), counts.total()]

        if self.images:
            columns[f"In {_some(self.images, 'image')}"] = column(self._in_images)
        if self.frames:
            means = [total / self.frames for total in column(self._in_frames)]
            columns[f"Mean of {_some(self.frames, 'frame')}"] = means
        if self.tracked_videos:
            columns[f"Tracks in {_some(self.tracked_videos, 'video')}"] = column(self._tracks)
        columns |= {f"Crossed {way}": column(counts) for way, counts in self._crossed.items()}
        if not columns:
            return None
        *rows, total = zip([*self._names, "All"], *columns.values(), strict=True)
        note = "Give --track to count each object of a video once." if self.frames else ""
        return Table("", ["Class", *columns], [*(r for r in rows if any(r[1:])), total], note)


def _csv(header: Sequence[str], batches: Iterable[Sequence[Sequence[Cell]]]) -> Iterator[str]:
    heading = Table("", header, []).as_csv()
    yield heading
    for rows in batches:
        yield Table("", header, rows).as_csv().removeprefix(heading)


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
