"""A trained model as a function from an image to its detections."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..core.detections import Detections
from ..core.images import as_bgr, read_image
from ..errors import UserError
from .backend import open_backend
from .sources import Video, find_files, is_video

Source = str | Path | np.ndarray
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was found in one image, or in one `frame` of a video, counted from 1.

    Attributes:
        name: unique in its run: the file's stem, or an array's place among the arrays.
        path: None for an array.
        image: the upright BGR pixels that the boxes refer to.
    """

    name: str
    path: Path | None
    frame: int | None
    image: np.ndarray
    found: Detections


class Detector:
    """`Detector("best.pth")("photo.jpg")` gives `boxes`, `scores` and `labels`, best first.

    Args:
        weights: a checkpoint, or an `.onnx` file from `smallobj export`, which needs no torch.
        config: its config, for a checkpoint from elsewhere or one with modules of your own.
        score_thr: one threshold for all classes, in place of the model's own.
        device: by default a GPU, if there is one. An export runs on the CPU.

    Attributes:
        classes: the name of each label.
    """

    def __init__(
        self,
        weights: str | Path,
        config: str | Path | None = None,
        score_thr: float | None = None,
        device: str | None = None,
    ) -> None:
        self.backend = open_backend(weights, config, score_thr, device)
        self.classes = self.backend.description.classes

    def __call__(self, image: Source) -> Detections:
        """Detect in one image file, or in an array in OpenCV's order: grey, BGR or BGRA."""
        if not isinstance(image, str | Path):
            return self.backend(as_bgr(image))
        if Path(image).is_dir() or is_video(Path(image)):
            raise UserError(f"{image} is not a single image. Loop over `detector.predict(...)`.")
        return self.backend(read_image(image))

    def predict(
        self,
        sources: Source | Iterable[Source],
        on_error: Callable[[UserError], object] | None = None,
    ) -> Iterator[Prediction]:
        """Go through files, folders, patterns, videos and arrays, in order.

        A file that cannot be read goes to `on_error`, or else is raised after the others are done.
        """
        items = [sources] if isinstance(sources, str | Path | np.ndarray) else list(sources)
        if not any(isinstance(item, str | Path) for item in items):
            return self.predict_named({str(i): item for i, item in enumerate(items)}, on_error)
        if all(isinstance(item, str | Path) for item in items):
            return self.predict_named({**find_files(map(str, items))}, on_error)
        raise UserError("Give `predict` either paths or arrays, but not a mix of them.")

    def predict_named(
        self, sources: dict[str, Source], on_error: Callable[[UserError], object] | None = None
    ) -> Iterator[Prediction]:
        """`predict`, on single files (as `Path`s) and arrays under names of the caller's."""
        failures: list[UserError] = []
        for item in _one_ahead(_decoded(sources)):
            if isinstance(item, UserError):
                (on_error or failures.append)(item)
                continue
            name, path, frame, image = item
            try:
                found = self.backend(image)
            except UserError as error:
                (on_error or failures.append)(UserError(f"{path or name}: {error}"))
            else:
                yield Prediction(name, path, frame, image, found)
        if failures:
            raise UserError("\n".join(map(str, failures)))


def _decoded(
    sources: dict[str, Source],
) -> Iterator[tuple[str, Path | None, int | None, np.ndarray] | UserError]:
    for name, source in sources.items():
        try:
            if not isinstance(source, Path):
                yield name, None, None, as_bgr(source)
            elif is_video(source):
                for frame, image in enumerate(Video(source), start=1):
                    yield name, source, frame, image
            else:
                yield name, source, None, read_image(source)
        except UserError as error:
            yield error


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Make the next item in another thread while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
