"""How an image reaches a network that was trained on whole, resized images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import cv2
import numpy as np

from .detections import Detections
from .images import PADDING_GREY
from .selection import Selection

# (B, H, W, 3) BGR bytes to each image's (N, 4) boxes and (N, C) scores. One that gains from a B
# above 1 says how many it wants, as its `batch`.
Network = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
MOST_CHANNELS = 4
STRIDE = 32  # a YOLO's input is a whole number of its coarsest cells


def batch_of(network: Network) -> int:
    return getattr(network, "batch", 1)


def through[T](
    network: Network, inputs: Iterable[tuple[np.ndarray, T]]
) -> Iterator[tuple[T, np.ndarray, np.ndarray]]:
    """Each input's tag, boxes and scores, in order. Neighbours of one shape share a batch."""
    for _, alike in groupby(inputs, lambda pair: pair[0].shape):
        while pairs := list(islice(alike, batch_of(network))):
            images, tags = zip(*pairs, strict=True)
            batch = (
                np.stack(images) if images[1:] else np.require(images[0], None, ("C", "W"))[None]
            )
            yield from zip(tags, *network(batch), strict=True)


def size_wh(image: np.ndarray) -> np.ndarray:
    return np.array(image.shape[1::-1])


def resize(image: np.ndarray, zoom: float | np.ndarray) -> np.ndarray:
    """By one zoom, or one for x and one for y.

    Shrinking averages pixels, so that small objects fade and do not flicker.
    """
    if np.all(zoom == 1):
        return image
    return resize_to(image, (size_wh(image) * zoom).astype(int).clip(1))


def resize_to(image: np.ndarray, to_wh: np.ndarray) -> np.ndarray:
    if (size_wh(image) == 4 * to_wh).all():  # OpenCV is many times faster at halving
        image = np.atleast_3d(resize_to(image, 2 * to_wh))
    size = to_wh.tolist()
    method = cv2.INTER_AREA if (to_wh <= size_wh(image)).all() else cv2.INTER_LINEAR
    if image.shape[2] <= MOST_CHANNELS:
        return cv2.resize(image, size, interpolation=method)
    return np.dstack([cv2.resize(part, size, interpolation=method) for part in in_fours(image)])


def in_fours(image: np.ndarray) -> list[np.ndarray]:
    """Its channels in groups that any of OpenCV's functions takes."""
    starts = range(0, image.shape[2], MOST_CHANNELS)
    return [np.ascontiguousarray(image[..., first : first + MOST_CHANNELS]) for first in starts]


def pad(image: np.ndarray, before_xy: np.ndarray, after_xy: np.ndarray) -> np.ndarray:
    (left, top), (right, bottom), grey = before_xy.tolist(), after_xy.tolist(), [PADDING_GREY] * 3
    return cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=grey)


def rescale(found: Detections, from_wh: np.ndarray, to_wh: np.ndarray) -> Detections:
    """Boxes on an image of one size, clipped and moved to the same image at another."""
    boxes = found.boxes.clip(0, np.tile(from_wh, 2)) * np.tile(to_wh / from_wh, 2)
    are_points = (found.boxes[:, 2:] == found.boxes[:, :2]).all(1)
    inside = (boxes[:, 2:] > boxes[:, :2]).all(1) | are_points
    return replace(found, boxes=boxes.astype(np.float32))[inside]


@dataclass(frozen=True)
class Letterbox:
    """YOLO's: fit into `size`, then pad evenly, but only to a multiple of the stride."""

    size: int

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The network's input, and the corner and the size of the image in it."""
        fitted = resize(image, self.size / max(image.shape[:2]))
        spare = (self.size - size_wh(fitted)) % STRIDE
        return pad(fitted, spare // 2, spare - spare // 2), spare // 2, size_wh(fitted)

    def detect(self, image: np.ndarray, network: Network, select: Selection) -> Detections:
        return self.detect_each([image], network, select)[0]

    def detect_each(
        self, images: Sequence[np.ndarray], network: Network, select: Selection
    ) -> list[Detections]:
        inputs, corners, fitted_sizes = zip(*map(self.prepare, images), strict=True)
        outputs = through(network, ((pixels, None) for pixels in inputs))
        results = []
        for row, (_, boxes, scores) in enumerate(outputs):
            found = select(boxes, scores)
            found = replace(found, boxes=found.boxes - np.tile(corners[row], 2))
            results.append(rescale(found, fitted_sizes[row], size_wh(images[row])))
        return results


@dataclass(frozen=True)
class Stretch(Letterbox):
    """SSD's: resize to a square."""

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        square = cv2.resize(image, (self.size, self.size))
        return square, np.zeros(2), size_wh(square)
