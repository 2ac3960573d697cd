"""Test orthophotos, made of a VisDrone split's most common frames, laid edge to edge.

Each frame that is wholly valid is scored by itself, since the protocol reads 500 boxes an image.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import rasterio

from mmdet_smallobj.core.boxes import centres
from mmdet_smallobj.core.detections import Detections
from mmdet_smallobj.core.images import read_image
from mmdet_smallobj.core.records import Record
from mmdet_smallobj.core.tiles import within
from mmdet_smallobj.formats.dataset import read_split

CRS, TRANSFORM = "EPSG:32633", rasterio.Affine(0.05, 0, 500_000, 0, -0.05, 5_000_000)
SIDES = {"photo": 4600, "sparse": 12_000, "border": 20_000, "full": 50_000}
_BLOCK = 512
_JPEG = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
_DEFLATE = {"compress": "deflate", "predictor": 2, "zlevel": 1, "nodata": 0}


@cache
def _frames(split: Path) -> list[Record]:
    records = read_split(split, "val")
    common = Counter(record.size_wh for record in records).most_common(1)[0][0]
    return [record for record in records if record.size_wh == common]


@cache
def _bands(image: Path) -> np.ndarray:
    return np.ascontiguousarray(read_image(image).transpose(2, 0, 1)[::-1]).clip(1)


@dataclass(frozen=True)
class Ortho:
    """`full` and `photo` have no nodata, `sparse` has 98%, and `border` is a flight's outline."""

    kind: str
    side: int
    split: Path
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"{self.kind}_{self.side}.tif"

    def is_valid(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x, y = x / self.side - 0.5, y / self.side - 0.5
        if self.kind == "sparse":
            return np.maximum(abs(x), abs(y)) < 0.02**0.5 / 2
        if self.kind == "border":  # flown at 25° to north, with a scalloped edge
            along, across = 0.906 * x + 0.423 * y, 0.906 * y - 0.423 * x
            is_long_enough = abs(along) < 0.42 + 0.01 * np.sin(90 * across)
            return is_long_enough & (abs(across) < 0.33 + 0.01 * np.sin(70 * along))
        return np.ones(np.broadcast(x, y).shape, bool)

    def valid_share(self) -> float:
        return self.is_valid(*np.mgrid[: self.side : 500j, : self.side : 500j]).mean()

    def frames_in(self, window) -> list[tuple[Record, np.ndarray]]:
        """Each frame that touches the window, and its corner."""
        frames = _frames(self.split)
        (width, height), (x1, y1, x2, y2) = frames[0].size_wh, window
        cells = product(range(y1 // height, -(-y2 // height)), range(x1 // width, -(-x2 // width)))
        return [
            (frames[(15 * row + column) % len(frames)], np.array([column * width, row * height]))
            for row, column in cells
        ]

    def whole_frames(self) -> list[tuple[Record, np.ndarray]]:
        def is_whole(record, corner):
            (x1, y1), (x2, y2) = corner, corner + record.size_wh
            return max(x2, y2) <= self.side and self.is_valid(*np.mgrid[x1:x2:9j, y1:y2:9j]).all()

        return [pair for pair in self.frames_in((0, 0, self.side, self.side)) if is_whole(*pair)]

    def by_frame(self, found: Detections) -> tuple[list[Record], list[Detections]]:
        records, results, middles = [], [], np.tile(centres(found.boxes), 2)
        for record, corner in self.whole_frames():
            own = found[within(middles, [*corner, *corner + record.size_wh])]
            records.append(record)
            results.append(replace(own, boxes=own.boxes - np.tile(corner, 2)).best_first())
        return records, results

    def build(self) -> None:
        """Unless it is there already."""
        if self.path.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        layout = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "dtype": "uint8"}
        layout |= _JPEG if self.kind in ("full", "photo") else _DEFLATE
        partial, size = self.path.with_suffix(".partial"), (self.side, self.side, 3)
        with (
            rasterio.Env(GDAL_CACHEMAX=2**26),
            rasterio.open(partial, "w", "GTiff", *size, CRS, TRANSFORM, **layout) as file,
        ):
            for _, window in file.block_windows(1):
                (y1, y2), (x1, x2) = window.toranges()
                file.write(self._block(x1, y1, x2, y2), window=window)
        partial.replace(self.path)

    def _block(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        block = np.zeros((3, y2 - y1, x2 - x1), np.uint8)
        for record, (x, y) in self.frames_in((x1, y1, x2, y2)):
            part = _bands(record.image)[:, max(y1 - y, 0) : y2 - y, max(x1 - x, 0) : x2 - x]
            block[:, max(y - y1, 0) :, max(x - x1, 0) :][:, : part.shape[1], : part.shape[2]] = part
        if self.kind in ("sparse", "border"):
            block *= self.is_valid(*np.ogrid[y1:y2, x1:x2][::-1])
        return block
