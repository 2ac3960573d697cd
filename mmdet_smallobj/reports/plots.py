"""matplotlib figures in one style, without pyplot's global state."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
}
_MOST_IN_LEGEND = 20


@dataclass
class Plot:
    """`content` is the finished image file."""

    title: str
    note: str = ""
    content: bytes = b""

    @contextmanager
    def panels(self, count: int = 1, height: float = 3.6, kind: str = "svg") -> Iterator[Any]:
        """Yields a row of axes to draw on."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|constrained_layout")
            figure, file = Figure((10, height), layout="constrained"), io.BytesIO()
            yield figure.subplots(1, count, squeeze=False)[0]
            figure.savefig(file, format=kind)
        self.content = file.getvalue()


def draw_lines(axes: Any, lines: Mapping[str, Iterable[Any]], **labels: Any) -> None:
    """Each line is its x and y. The legend holds the first twenty."""
    drawn = [
        axes.plot(x, y, ("-", "--", ":")[i // 10 % 3], marker="o" if len(x) < 15 else "", ms=3)[0]
        for i, (x, y) in enumerate(lines.values())
    ]
    if len(lines) > 1:
        names = [*lines][:_MOST_IN_LEGEND]
        axes.legend(drawn[: len(names)], names, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(**labels)
