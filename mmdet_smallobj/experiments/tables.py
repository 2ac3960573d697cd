"""A table's results as the numbers that get printed and pasted."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from ..reports.table import Cell, Table
from .resampling import SMALL_SUBSET
from .statistics import CONFIDENCE, Bootstrap, Difference, difference, spread


def _signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−")


def _mean_and_spread(values: list[float], digits: int = 2) -> str | None:
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if values else None
    return f"{fmean(values):.{digits}f} ± {spread(values):.{digits}f}"


@dataclass(frozen=True)
class Scores:
    """A view of the content of a results file."""

    content: dict[str, Any]

    @property
    def rows(self) -> list[dict[str, Any]]:
        return self.content["rows"]

    def keys(self, part: str = "metrics") -> list[str]:
        """Those that any run has, in order. The first metric is the headline."""
        return [
            *dict.fromkeys(key for row in self.rows for run in row["runs"] for key in run[part])
        ]

    @property
    def headline(self) -> str:
        return next(iter(self.keys()), "score")

    def values(self, row: dict[str, Any], key: str = "", part: str = "metrics") -> list[float]:
        key = key or self.headline
        return [run[part][key] for run in row["runs"] if key in run[part]]

    def resampling(self, key: str) -> dict[str, Any] | None:
        """How the test images were resampled for this score, if that was done for every run."""
        entries = [run.get("resampled") for row in self.rows for run in row["runs"]]
        return entries[0] if entries and all(e and key in e["scores"] for e in entries) else None

    def gain(self, row: dict[str, Any], key: str = "") -> Difference | None:
        key = key or self.headline
        base = next(other for other in self.rows if other["name"] == self.content["baseline"])
        if row is base or not (self.values(row, key) and self.values(base, key)):
            return None
        bootstrap = None
        if resampling := self.resampling(key):
            own, other = (
                np.array([run["resampled"]["scores"][key] for run in side["runs"]])
                for side in (row, base)
            )
            bootstrap = Bootstrap(own, other, resampling["effective_groups"])
        return difference(self.values(row, key), self.values(base, key), bootstrap)

    def _about_interval(self, key: str) -> str:
        covered = "the seeds, but not the choice of test images"
        if resampling := self.resampling(key):
            draws = f"{resampling['unit']} ({resampling['groups']:,})"
            covered = f"the seeds and, by a paired bootstrap of {draws}, the choice of test images"
        return (
            f"The difference in {key} from {self.content['baseline']} has a {CONFIDENCE:.0%} "
            f"interval that covers {covered}. It is not corrected for the number of rows."
        )

    def _compared(self, row: dict[str, Any], key: str) -> list[Cell]:
        gain = self.gain(row, key)
        interval = f"[{', '.join(map(_signed, gain.interval))}]" if gain and gain.interval else None
        return [gain and _signed(gain.mean), interval, self._verdict(row, key)]

    def note(self) -> str:
        sides = sorted({row["cost"]["side"] for row in self.rows if row["cost"]})
        published = any(row["published"] is not None for row in self.rows)
        return (
            f"Each run saw {self.content['samples']:,} samples, and its last weights were tested "
            f"on {self.content['test_images']:,} images. ± is the standard deviation over seeds. "
            f"{self._about_interval(self.headline)} GFLOPs "
            f"are at {' or '.join(map(str, sides)) or 'no'} pixels a side. Latency is from pixels "
            f"to boxes on one test image, on {self.content['device']}."
        ) + published * f" Published figures are not ours: they are {self.content['published']}."

    def _costs(self, row: dict[str, Any]) -> list[Cell]:
        cost = row["cost"] or {}
        return [cost.get("parameters"), cost.get("gflops"), row["latency_ms"], row["published"]]

    def summary(self) -> Table:
        """For people."""
        metrics = [self.headline, *(key for key in self.keys() if key == f"{self.headline}50")]
        header = ["Row", "Seeds", *metrics, "Difference", "Interval", "Verdict"]
        header += ["Parameters", "GFLOPs", "Latency, ms", "Published"]
        rows: list[list[Cell]] = []
        for row in self.rows:
            scores = [_mean_and_spread(self.values(row, key)) for key in metrics]
            compared = self._compared(row, self.headline)
            rows.append([row["name"], len(row["runs"]), *scores, *compared, *self._costs(row)])
        return Table(self.content["title"], header, rows, self.note())

    def small_objects(self) -> Table | None:
        """The same comparison on PASCAL VOC's images with a small object, if there are any."""
        counts = [n for row in self.rows for n in self.values(row, "small_subset/images")]
        if not counts:
            return None
        title = f"On the {counts[0]:,} images that hold an object under 32×32 pixels"
        header = ["Row", SMALL_SUBSET, "Difference", "Interval", "Verdict"]
        rows: list[list[Cell]] = []
        for row in self.rows:
            score = _mean_and_spread(self.values(row, SMALL_SUBSET))
            rows.append([row["name"], score, *self._compared(row, SMALL_SUBSET)])
        return Table(title, header, rows, self._about_interval(SMALL_SUBSET))

    def _verdict(self, row: dict[str, Any], key: str = "") -> str:
        gain, own = self.gain(row, key), row["name"] == self.content["baseline"]
        words = [gain.verdict] if gain else ["baseline"] * own
        return ", ".join(words + [f"{len(row['errors'])} failed"] * bool(row["errors"]))

    def numbers(self) -> Table:
        """For a spreadsheet: one number a cell, at full precision."""
        header = ["row", "seeds", f"{self.headline} mean", "standard deviation", "difference"]
        header += [f"{CONFIDENCE:.0%} {end}" for end in ("low", "high")]
        header += ["verdict", "parameters", "GFLOPs", "latency ms", "published (not ours)"]
        rows: list[list[Cell]] = []
        for row in self.rows:
            values, gain = self.values(row), self.gain(row)
            own = [row["name"], len(values), fmean(values) if values else None, spread(values)]
            compared = [gain and gain.mean, *((gain and gain.interval) or (None, None))]
            rows.append([*own, *compared, self._verdict(row), *self._costs(row)])
        return Table(self.content["title"], header, rows)

    def across(
        self, title: str, part: str, prefix: str = "", note: str = "", digits: int = 2
    ) -> Table:
        """A line for each key, and a column for each row that has any."""
        keys = [key for key in self.keys(part) if key.startswith(prefix)]
        rows = [row for row in self.rows if any(self.values(row, key, part) for key in keys)]
        lines: list[list[Cell]] = []
        for key in keys:
            cells = [_mean_and_spread(self.values(row, key, part), digits) for row in rows]
            lines.append([key.removeprefix(prefix), *cells])
        return Table(title, ["", *(row["name"] for row in rows)], lines, note)
