"""One HTML file with nothing outside it, and no script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import numpy as np

from ..files import replacing
from .plots import Plot
from .table import Table

_LONGEST_SIDE = 1600


@dataclass(frozen=True)
class Gallery:
    """Captions and BGR pictures, two to a row."""

    title: str
    pictures: Sequence[tuple[str, np.ndarray]]
    note: str = ""


@dataclass(frozen=True)
class Lines:
    title: str
    lines: Sequence[str]
    note: str = ""

    def as_text(self) -> str:
        return "\n  ".join([self.title, *self.lines])


Part = Table | Plot | Gallery | Lines


def _jpeg(picture: np.ndarray) -> bytes:
    if (zoom := _LONGEST_SIDE / max(picture.shape)) < 1:
        size = [max(round(side * zoom), 1) for side in picture.shape[1::-1]]
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    # Full colour resolution, or outlines of one pixel turn grey.
    quality = [cv2.IMWRITE_JPEG_QUALITY, 75]
    colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", picture, quality + colour)[1].tobytes()


def _embedded(content: bytes | str, kind: str) -> str:
    content = content.encode(errors="replace") if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, title: str, lead: str, parts: Sequence[Part]) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    pages.filters.update(embedded=_embedded, jpeg=_jpeg)
    with replacing(path) as partial:
        page = pages.get_template("page.html").render(title=title, lead=lead, parts=parts)
        partial.write_text(page, encoding="utf-8", errors="replace")
