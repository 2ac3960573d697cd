"""Writes a table's results as Markdown, CSV, LaTeX and one HTML page."""

from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ..core.detections import Detections
from ..core.drawing import draw
from ..core.images import read_image
from ..errors import UserError
from ..evaluation.diagnosis import KINDS, RIGHT
from ..files import replacing
from ..reports.page import Gallery, Lines, Part, write_page
from ..reports.plots import Plot, draw_lines
from . import results
from .statistics import spread
from .tables import Scores

_LEARNED = (
    "R-FPN's are each node's shares, with its own level's input first. MANet's α starts at 0, and "
    "its level 0 is the finest."
)


def write_reports(content: dict[str, Any], path: Path) -> str:
    """Write the other formats beside the results file at `path`. Returns the table as text."""
    scores = Scores(content)
    table = scores.summary()
    learned = scores.across("Learned fusion weights", "learned", note=_LEARNED, digits=3)
    further = [extra for extra in (scores.small_objects(), learned) if extra and extra.rows]
    sections = [f"## {extra.title}\n\n{extra.as_markdown()}" for extra in further]
    files = {
        ".md": "\n".join([table.as_markdown(), *sections]),
        ".csv": scores.numbers().as_csv(),
        ".tex": table.as_latex(),
    }
    for suffix, text in files.items():
        with replacing(path.with_suffix(suffix)) as partial:
            partial.write_text(text, encoding="utf-8", newline="")
    parts: list[Part] = [table]
    if errors := [f"{row['name']}: {error}" for row in scores.rows for error in row["errors"]]:
        parts.append(Lines("Failures", errors))
    if scores.keys():
        parts += [_differences(scores), _against_cost(scores), _learning(scores)]
    by_class = scores.across("AP by class", "metrics", "classes/")
    parts += [detail for detail in (*further, by_class) if detail.rows]
    if pictures := _pictures(content["comparisons"]):
        note = "The first seed of each, at its own best threshold. Click one to enlarge it."
        parts.append(Gallery("Where the baseline and the last row differ most", pictures, note))
    write_page(path.with_suffix(".html"), "Ablation", "", parts)
    return "\n\n".join([*(shown.as_text() for shown in (table, *further)), *errors])


def _differences(scores: Scores) -> Plot:
    note = "Dots are seeds, and bars are intervals. One that crosses zero is within noise."
    plot, rows = Plot("Differences from the baseline", note), [r for r in scores.rows if r["runs"]]
    base = [scores.values(row) for row in rows if row["name"] == scores.content["baseline"]]
    with plot.panels(height=1 + 0.36 * len(rows)) as (axes,):
        for y, row in enumerate(rows if base else ()):
            gaps = np.array(scores.values(row)) - fmean(base[0])
            if (gain := scores.gain(row)) and gain.interval:
                colour = {"better": "tab:green", "worse": "tab:red"}.get(gain.verdict, "tab:grey")
                axes.plot(gain.interval, [y, y], color=colour, linewidth=7, alpha=0.45)
            axes.plot(gaps, [y] * len(gaps), "o", color="black", markersize=3)
            axes.plot(gaps.mean(), y, "|", color="black", markersize=14)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
        axes.set(xlabel=f"Difference in {scores.headline}", ylim=(len(rows) - 0.5, -0.5))
    return plot


def _against_cost(scores: Scores) -> Plot:
    plot = Plot("Accuracy against cost", "Bars are one standard deviation over seeds.")
    rows, marks = [row for row in scores.rows if row["runs"]], []
    with plot.panels(3) as panels:
        for row in rows:
            costs = (
                row["cost"]["parameters"] / 1e6,
                row["cost"]["gflops"],
                row["latency_ms"] or np.nan,
            )
            mean, bar = fmean(scores.values(row)), spread(scores.values(row))
            drawn = [a.errorbar(x, mean, bar, fmt="o") for a, x in zip(panels, costs, strict=True)]
            marks.append(drawn[0])
        for axes, label in zip(
            panels, ("Parameters, millions", "GFLOPs", "Latency, ms"), strict=True
        ):
            axes.set_xlabel(label)
        panels[0].set_ylabel(scores.headline)
        names = [row["name"] for row in rows]
        panels[-1].legend(marks, names, loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def _mean_curve(row: dict[str, Any], name: str, most: int = 60) -> list[np.ndarray]:
    """Over seeds, and over neighbouring points where there are more than `most`."""
    points = np.array([p for run in row["runs"] for p in run["curves"].get(name, ())]).reshape(
        -1, 2
    )
    steps, place = np.unique(points[:, 0], return_inverse=True)
    bins = place * min(most, len(steps)) // max(len(steps), 1)
    return [np.bincount(bins, column) / np.bincount(bins) for column in points.T]


def _learning(scores: Scores) -> Plot:
    plot = Plot("Learning curves", "Means over seeds.")
    with plot.panels(2) as panels:
        for axes, name in zip(panels, ("loss", scores.headline), strict=True):
            lines = {row["name"]: _mean_curve(row, name) for row in scores.rows if row["runs"]}
            draw_lines(axes, lines, xlabel="Step", ylabel=name)
        if legend := panels[0].get_legend():
            legend.remove()
    return plot


def _pictures(comparisons: list[dict[str, Any]]) -> list[tuple[str, np.ndarray]]:
    pictures = []
    for entry in comparisons:
        kinds, boxes = np.array(entry["kinds"], int), np.array(entry["boxes"]).reshape(-1, 4)
        caption = f"{entry['row']} finds {(kinds == RIGHT).sum()} in {Path(entry['image']).name}"
        with suppress(UserError):  # the results may have left the machine that has the images
            marked = Detections(boxes, np.ones(len(kinds)), kinds)
            pictures.append((caption, draw(read_image(entry["image"]), marked, KINDS)))
    return pictures


def rewrite_reports(path: Path) -> str:
    """From a stored results file alone."""
    content = results.read(path)
    try:
        return write_reports(content, path)
    except (KeyError, TypeError, ValueError, IndexError, StopIteration) as error:
        raise UserError(f"{path} is not a whole table's results from `smallobj ablate`.") from error
