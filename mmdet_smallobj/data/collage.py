"""What crops and mosaics share: a dataset's frames by index, and a canvas to place them on."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.logging import print_log

from ..core.images import PADDING_GREY, read_image
from ..core.records import Record
from ..errors import UserError
from .cache import ImageCache
from .transforms import paint_regions

XYXY = np.array([0, 1, 0, 1])  # spreads a point over a box's four numbers, faster than `np.tile`


class Frames:
    """Training images with their ignored regions painted, resized to `longest` if that is given.

    Attributes:
        sizes_wh: (F, 2), after resizing.
        boxes, labels: (N, 4) and (N,), of all frames in turn. Frame i's are at `rows(i)`.
    """

    def __init__(self, records: Sequence[Record], longest: int | None, cache_gib: float):
        self.records = records
        stated_wh = np.array([record.size_wh for record in records])
        ratios = longest / stated_wh.max(1, keepdims=True) if longest else 1
        self.sizes_wh = (stated_wh * ratios + 1e-6).astype(int).clip(1)
        self.labels = np.concatenate([record.labels for record in records]).astype(np.int64)
        self.starts = np.cumsum([0, *(len(record.labels) for record in records)])
        self.owners = np.repeat(np.arange(len(records)), np.diff(self.starts))
        scales = np.tile(self.sizes_wh / stated_wh, 2)
        self.boxes = np.vstack([record.boxes for record in records]) * scales[self.owners]
        self.cache = ImageCache(self.sizes_wh, cache_gib * 2**30)

    def __len__(self) -> int:
        return len(self.records)

    def rows(self, index: int) -> slice:
        return slice(*self.starts[index : index + 2])

    def image(self, index: int) -> np.ndarray:
        return self.cache.get(index, self._load)

    def _load(self, index: int) -> np.ndarray:
        record = self.records[index]
        image = read_image(str(record.image))
        if image.shape[1::-1] != record.size_wh:
            raise UserError(f"{record.image} has changed its size since training began.")
        paint_regions(image, record.regions, record.boxes)
        return cv2.resize(image, self.sizes_wh[index].tolist())


class Canvas:
    """A grey square that takes parts of frames, and their boxes."""

    def __init__(self, size: int) -> None:
        self.image = np.full((size, size, 3), PADDING_GREY, np.uint8)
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
            cv2.warpAffine(
                image,
                np.array([[zoom, 0, dx - x1 + half], [0, zoom, dy - y1 + half]]),
                (x2 - x1, y2 - y1),
                dst=self.image[y1:y2, x1:x2],
                borderMode=cv2.BORDER_REPLICATE,
            )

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
        cache_gib: the most temporary disk space that decoded frames may take.
    """

    frames: Frames
    shrinks_frames = False

    def __init__(self, size: int, flip: float = 0.5, cache_gib: float = 32) -> None:
        self.size, self.flip, self.cache_gib = size, flip, cache_gib

    def attach(self, records: Sequence[Record]) -> None:
        """Our datasets call this once, before the loader's workers start."""
        self.frames = Frames(records, self.size if self.shrinks_frames else None, self.cache_gib)
        if (held := self.frames.cache.held) < len(records):
            print_log(
                f"The cache holds {held} of {len(records)} images, and the rest are decoded at "
                "each use. For more, raise its step's cache_gib, or set TMPDIR to a larger disk.",
                "current",
            )

    def compose(self, canvas: Canvas, index: int) -> None:
        raise NotImplementedError

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if not hasattr(self, "frames"):
            raise UserError(f"{type(self).__name__} needs one of our datasets, in training mode.")
        canvas = Canvas(self.size)
        self.compose(canvas, results["sample_idx"])
        boxes, labels = np.concatenate(canvas.boxes), np.concatenate(canvas.labels)
        if np.random.random() < self.flip:
            cv2.flip(canvas.image, 1, dst=canvas.image)
            boxes[:, [0, 2]] = self.size - boxes[:, [2, 0]]
        return results | {
            "img": canvas.image,
            "img_shape": canvas.image.shape[:2],
            "ori_shape": canvas.image.shape[:2],
            "gt_bboxes": HorizontalBoxes(boxes.astype(np.float32), clone=False),
            "gt_bboxes_labels": labels,
            "gt_ignore_flags": np.zeros(len(labels), bool),
        }
