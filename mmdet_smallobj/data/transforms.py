"""Pipeline steps that mmdet and mmyolo lack."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, LoadImageFromFile
from mmengine.registry import TRANSFORMS
from mmyolo.datasets.transforms import YOLOv5HSVRandomAug

from ..core.images import ORDINARY, PADDING_GREY, read_image


@TRANSFORMS.register_module()
class LoadImageBGR(LoadImageFromFile):
    """mmcv's `LoadImageFromFile`, with the pixels and the errors that prediction gets."""

    def __init__(self, to_float32: bool = False) -> None:
        super().__init__(to_float32)  # none of its other options applies

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        window = getattr(results.get("record"), "window", None)
        image = read_image(results["img_path"], results.get("bands", ORDINARY), window)
        image = image.astype(np.float32) if self.to_float32 else image
        return results | {"img": image, "img_shape": image.shape[:2], "ori_shape": image.shape[:2]}


def _pixels(box: Any) -> tuple[slice, slice]:
    x1, y1 = np.floor(box[:2]).astype(int).clip(0)
    x2, y2 = np.ceil(box[2:]).astype(int).clip(0)
    return slice(y1, y2), slice(x1, x2)


def paint_regions(image: np.ndarray, regions: np.ndarray, boxes: np.ndarray) -> None:
    """Paint unlabelled regions with the padding colour, sparing the labelled boxes in them."""
    pairs = boxes.reshape(-1, 1, 4)
    touch = (pairs[..., :2] < regions[:, 2:] + 1) & (pairs[..., 2:] > regions[:, :2] - 1)
    windows = [_pixels(box) for box in pairs[touch.all(2).any(1), 0]]
    spared = [image[window].copy() for window in windows]
    for region in regions:
        image[_pixels(region)] = PADDING_GREY
    for window, pixels in zip(windows, spared, strict=True):
        image[window] = pixels


@TRANSFORMS.register_module()
class PaintIgnoredRegions(BaseTransform):
    """`paint_regions` on a freshly loaded image."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        record = results["record"]
        paint_regions(results["img"], record.regions, record.boxes)
        return results


@TRANSFORMS.register_module()
class FastHSV(YOLOv5HSVRandomAug):
    """MMYOLO's `YOLOv5HSVRandomAug` to within rounding, which skips a margin of padding."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        deltas = [self.hue_delta, self.saturation_delta, self.value_delta]
        gains = np.random.uniform(-1, 1, 3) * deltas + 1
        image = np.ascontiguousarray(results["img"])
        flat = image.reshape(len(image), -1)
        x, y, w, h = cv2.boundingRect(flat ^ PADDING_GREY)
        out = np.full_like(image, min(int(PADDING_GREY * gains[2]), 255))
        if w:
            window = np.s_[y : y + h, x // 3 : (x + w + 2) // 3]
            part = cv2.cvtColor(image[window], cv2.COLOR_BGR2HSV, dst=out[window])
            # The offset rounds down, as MMYOLO's tables do. OpenCV wraps a hue past 180 itself.
            cv2.transform(part, np.column_stack([np.diag(gains), [-0.49] * 3]), dst=part)
            cv2.cvtColor(part, cv2.COLOR_HSV2BGR, dst=part)
        results["img"] = out
        return results


@TRANSFORMS.register_module()
class BandGains(BaseTransform):
    """For bands that are not colours: a random gain for all, and a smaller one for each.

    The second is small because what such bands tell is mostly in their ratios.
    """

    def __init__(self, shared: float = 0.3, each: float = 0.05) -> None:
        self.shared, self.each = shared, each

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image, names = results["img"], results["bands"].names
        gains = 1 + np.random.uniform(-self.each, self.each, len(names))
        gains *= 1 + np.random.uniform(-self.shared, self.shared)
        if len(names) < 3:  # channels that repeat a band stay alike
            gains = gains[[-1, -1, 0]]
        tables = np.rint(np.arange(256)[:, None, None] * gains).clip(0, 255).astype(np.uint8)
        results["img"] = cv2.LUT(image, tables)
        return results


@TRANSFORMS.register_module()
class RareDistortions(BaseTransform):
    """YOLOv5's blur, median blur, grey and CLAHE, each with probability `prob`.

    MMYOLO takes these from albumentations, whose current releases it cannot call.
    """

    def __init__(self, prob: float = 0.01) -> None:
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = results["img"]
        blur, median, grey, equalise = np.random.random(4) < self.prob
        if blur:
            image = cv2.blur(image, (int(np.random.choice([3, 5, 7])),) * 2)
        if median:
            image = cv2.medianBlur(image, int(np.random.choice([3, 5, 7])))
        if grey:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        if equalise:
            lab = cv2.cvtColor(image, cv2.COLOR_BGR2LAB)
            lab[..., 0] = cv2.createCLAHE(np.random.uniform(1, 4)).apply(lab[..., 0])
            image = cv2.cvtColor(lab, cv2.COLOR_LAB2BGR)
        results["img"] = image
        return results
