"""What crops and mosaics share: a dataset's frames by index, and a canvas to place them on."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.logging import print_log

from ..core.bands import Bands
from ..core.framing import resize
from ..core.images import ORDINARY, PADDING_GREY, read_record
from ..core.records import Record
from ..errors import UserError
from .cache import ImageCache
from .transforms import paint_regions

XYXY = np.array([0, 1, 0, 1])  # spreads a point over a box's four numbers, faster than `np.tile`


class Frames:
    """Training images with their ignored regions painted, resized by `scales_xy`.

    Attributes:
        sizes_wh: (F, 2), after resizing.
        boxes, labels: (N, 4) and (N,), of all frames in turn. Frame i's are at `rows(i)`.
    """

    def __init__(self, records: Sequence[Record], bands: Bands, scales_xy: np.ndarray) -> None:
        self.records, self.bands = records, bands
        stated_wh = np.array([record.size_wh for record in records])
        self.sizes_wh = (stated_wh * scales_xy + 1e-6).astype(int).clip(1)
        self.labels = np.concatenate([record.labels for record in records]).astype(np.int64)
        self.starts = np.cumsum([0, *(len(record.labels) for record in records)])
        self.owners = np.repeat(np.arange(len(records)), np.diff(self.starts))
        scales = np.tile(self.sizes_wh / stated_wh, 2)
        self.boxes = np.vstack([record.boxes for record in records]) * scales[self.owners]

    def __len__(self) -> int:
        return len(self.records)

    def rows(self, index: int) -> slice:
        return slice(*self.starts[index : index + 2])

    def load(self, index: int, smoothly: bool) -> np.ndarray:
        """`smoothly` shrinks it as prediction does, and otherwise as MMYOLO's mosaic does."""
        record = self.records[index]
        image = read_record(record, self.bands)
        if image.shape[1::-1] != record.size_wh:
            raise UserError(f"{record.image} has changed its size since training began.")
        paint_regions(image, record.regions, record.boxes)
        if not smoothly:
            return cv2.resize(image, self.sizes_wh[index].tolist())
        is_same = (self.sizes_wh[index] == record.size_wh).all()
        return resize(image, 1 if is_same else (self.sizes_wh[index] + 0.5) / record.size_wh)


class Canvas:
    """A grey square that takes parts of frames, and their boxes."""

    def __init__(self, size: int, channels: int = 3) -> None:
        self.image = np.full((size, size, channels), PADDING_GREY, np.uint8)
        self.boxes: list[np.ndarray] = []
        self.labels: list[np.ndarray] = []

    def draw(self, image: np.ndarray, zoom: float, shift: np.ndarray, cell: np.ndarray) -> None:
        """Move each point p of the image to zoom·p + shift, computing only what falls in `cell`."""
        (dx, dy), (height, width) = shift.tolist(), image.shape[:2]
        x1, y1, x2, y2 = cell.tolist()
        x1, y1 = round(max(x1, dx)), round(max(y1, dy))
        x2, y2 = round(min(x2, dx + zoom * width)), round(min(y2, dy + zoom * height))
        if x2 > x1 and y2 > y1:
            half = (zoom - 1) / 2  # OpenCV counts from a pixel's centre, and boxes from its corner
            matrix = np.array([[zoom, 0, dx - x1 + half], [0, zoom, dy - y1 + half]])
            self.image[y1:y2, x1:x2] = cv2.warpAffine(
                image, matrix, (x2 - x1, y2 - y1), borderMode=cv2.BORDER_REPLICATE
            )

    def label_points(
        self, points: np.ndarray, labels: np.ndarray, cell: np.ndarray, side: float
    ) -> None:
        """A whole square on each point that lies in the cell, so that its centre is the point."""
        keep = ((points >= cell[:2]) & (points < cell[2:])).all(1)
        self.boxes.append(points[keep][:, XYXY] + np.array([-1, -1, 1, 1]) * side / 2)
        self.labels.append(labels[keep])

    def label(self, whole: np.ndarray, labels: np.ndarray, cell: np.ndarray, share: float) -> None:
        """Cut boxes at the cell. Keep those with over `share` of their area left."""
        cut = whole.clip(cell[XYXY], cell[2:][XYXY])
        (w, h), (whole_w, whole_h) = (cut[:, 2:] - cut[:, :2]).T, (whole[:, 2:] - whole[:, :2]).T
        keep = w * h > share * whole_w * whole_h
        self.boxes.append(cut[keep])
        self.labels.append(labels[keep])


class Collage(BaseTransform):
    """A pipeline's first step, which makes a square sample from a dataset's frames.

    Args:
        size: the sample's side.
        flip: the chance of mirroring it.
        turns: also turn it by any number of right angles, for pictures taken straight down.
        cache_gib: the most temporary disk space that decoded frames may take.
    """

    frames: Frames
    shrinks_smoothly = True

    def __init__(
        self, size: int, flip: float = 0.5, turns: bool = False, cache_gib: float = 32
    ) -> None:
        self.size, self.flip, self.turns, self.cache_gib = size, flip, turns, cache_gib

    def attach(self, records: Sequence[Record], bands: Bands = ORDINARY) -> None:
        """Our datasets call this once, before the loader's workers start."""
        self.frames = Frames(records, bands, self.scales_xy(records))
        self.open_cache(self.cache_gib * 2**30)

    def scales_xy(self, records: Sequence[Record]) -> np.ndarray:
        """(F, 2) or (F, 1): how each frame is resized before it is cached."""
        raise NotImplementedError

    def open_cache(self, limit: float) -> None:
        frames = self.frames
        self._cache = ImageCache(frames.sizes_wh, limit, frames.bands.channels)
        if self._cache.held < len(frames):
            print_log(
                f"The cache holds {self._cache.held} of {len(frames)} images, and the rest are "
                "decoded at each use. For more, raise its step's cache_gib, or set TMPDIR to a "
                "larger disk.",
                "current",
            )

    def load(self, index: int) -> np.ndarray:
        return self.frames.load(index, self.shrinks_smoothly)

    def image(self, index: int) -> np.ndarray:
        return self._cache.get(index, self.load)

    def compose(self, canvas: Canvas, sample: dict[str, Any]) -> None:
        raise NotImplementedError

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if not hasattr(self, "frames"):
            raise UserError(f"{type(self).__name__} needs one of our datasets, in training mode.")
        canvas = Canvas(self.size, self.frames.bands.channels)
        self.compose(canvas, results)
        image: np.ndarray = canvas.image
        boxes, labels = np.vstack(canvas.boxes), np.hstack(canvas.labels)
        if np.random.random() < self.flip:
            image = cv2.flip(image, 1)
            boxes[:, [0, 2]] = self.size - boxes[:, [2, 0]]
        for _ in range(np.random.randint(4) if self.turns else 0):
            image = np.rot90(image)
            boxes = np.column_stack([boxes[:, 1::2], self.size - boxes[:, 2::-2]])[:, [0, 2, 1, 3]]
        return results | {
            "img": np.ascontiguousarray(image),
            "img_shape": image.shape[:2],
            "ori_shape": image.shape[:2],
            "gt_bboxes": HorizontalBoxes(boxes.astype(np.float32), clone=False),
            "gt_bboxes_labels": labels,
            "gt_ignore_flags": np.zeros(len(labels), bool),
        }
