"""A trained model as a function from an image to its detections."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ..core.bands import Bands, checked_numbers
from ..core.detections import Detections
from ..core.images import as_pixels
from ..core.origin import Origin
from ..core.scene import scene_of
from ..core.tiling import TileLog
from ..errors import UserError
from .frames import End, Frame, in_batches, read_frames, read_photo
from .lines import Line
from .model_file import ModelFile, open_in_this_process
from .sources import Finder, Input, is_video
from .streams import Stream

if TYPE_CHECKING:
    from .tracking import Tracker

Source = str | Path | np.ndarray | Image.Image


@dataclass(frozen=True, eq=False)
class Prediction(Frame):
    """An image or a video's frame, with what was `found` in it.

    Attributes:
        tracker: with tracking, the one of this video. It has `counts()` and `crossings()`.
    """

    found: Detections
    tracker: "Tracker | None" = None


class Detector:
    """`Detector("best.pth")("photo.jpg")` gives `boxes`, `scores` and `labels`, best first.

    It can be shared by threads, and sent to other processes, each of which opens the model again.

    Args:
        weights: a shipped model's name, a checkpoint, or an `.onnx` file from `smallobj export`,
            which needs no torch.
        config: its config, for a checkpoint from elsewhere or one with modules of your own.
        score_thr: one threshold for all classes, in place of the model's own.
        device: such as `cpu` or `cuda:1`. A checkpoint takes a GPU by default, if there is one.
        classes: the names of the only classes to report. Labels keep the model's numbering.
        zoom: magnifies every image by this, in place of the model's own zoom and of resampling to
            its ground resolution.
        bands: where the images have the model's bands, counted from 1, such as `[4, 1, 2]`.

    Attributes:
        classes: the name of each of the model's labels.
        reported_labels: those of the classes that were asked for.
    """

    def __init__(
        self,
        weights: str | Path,
        config: str | Path | None = None,
        score_thr: float | None = None,
        device: str | None = None,
        classes: str | Iterable[str] | None = None,
        zoom: float | None = None,
        bands: Sequence[int] | None = None,
    ) -> None:
        self.zoom, self.bands = zoom, None if bands is None else checked_numbers(bands)
        opened = open_in_this_process(weights, config, score_thr, device)
        self._backends = {os.getpid(): opened.adjusted(self.zoom, self.bands)}
        self.model_file = ModelFile.find(weights, config, score_thr, device)
        self.classes: tuple[str, ...] = self.backend.description.classes
        self.reported_labels = _labels_of(
            self.classes if classes is None else classes, self.classes
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_backends": {}}

    @property
    def backend(self) -> Any:
        """The model as this process has opened it. A runtime's threads do not survive a fork."""
        if os.getpid() not in self._backends:
            opened = self.model_file.open_again()
            self._backends[os.getpid()] = opened.adjusted(self.zoom, self.bands)
        return self._backends[os.getpid()]

    def __call__(self, image: Source) -> Detections:
        """Detect in a file, a PIL image, or an array in OpenCV's order: grey, BGR or BGRA."""
        bands = self.backend.description.bands
        if isinstance(image, str | Path):
            source = Stream.parse(image) or Path(image)
            if is_video(source) or Path(image).is_dir():
                raise UserError(f"{source} is not one image. Loop over `detector.predict(...)`.")
            return self.detect_in([read_photo(source.stem, Path(image), bands)])[0]
        pixels, origin = as_pixels(image, bands), Origin(image, bands)
        origin.hold_briefly(pixels)
        return self._reported(self.backend(pixels), origin)

    def _reported(self, found: Detections, origin: Origin) -> Detections:
        found = found[np.isin(found.labels, self.reported_labels)]
        return replace(found, classes=self.classes, origin=origin)

    def detect_in(self, frames: Sequence[Frame], log: TileLog | None = None) -> list[Detections]:
        """An error names the first frame's source."""
        try:
            each = self.backend.each([frame.scene for frame in frames], log)
        except UserError as error:
            source = str(frames[0].path or frames[0].name)
            raise UserError(error if source in str(error) else f"{source}: {error}") from error
        return [
            replace(self._reported(found, self._origin_of(frame)), place=frame.scene.place)
            for frame, found in zip(frames, each, strict=True)
        ]

    def _origin_of(self, frame: Frame) -> Origin:
        photo = frame.path if isinstance(frame.path, Path) and frame.frame is None else None
        origin = Origin(photo, self.backend.description.bands)
        if photo is None:
            origin.point_at(frame.scene.pixels())
        return origin

    def outcomes(
        self, frames: Sequence[Frame], log: TileLog | None = None
    ) -> list[Detections | UserError]:
        """As `detect_in`, but a frame that is refused gives its error, and spoils no other."""
        try:
            return [*self.detect_in(frames, log)] if frames else []
        except UserError as error:
            return [self.outcomes([frame])[0] for frame in frames] if frames[1:] else [error]

    def check_tracking(self, sources: Iterable[Input] | None) -> None:
        """Refuse to track what cannot be tracked. None stands for sources not yet known."""
        if self.backend.description.gives_points:
            raise UserError("Tracking follows boxes by their overlap, and this model gives points.")
        if self.backend.description.thresholds.for_scoring:
            raise UserError(
                "Tracking needs one box for each object, and a threshold this low gives every "
                "guess. Leave the threshold to the model."
            )
        if sources is not None and not any(map(is_video, sources)):
            raise UserError("Tracking needs a video or a stream, and these sources are photos.")

    def predict(
        self,
        sources: Source | Iterable[Source],
        on_error: Callable[[UserError], object] | None = None,
        track: bool = False,
        line: Sequence[float] | None = None,
    ) -> Iterator[Prediction]:
        """Go through files, folders, patterns, videos, streams, arrays and PIL images, in order.

        A generator is asked for each source only when its turn comes.

        Args:
            on_error: gets the error of each file that cannot be read. Without it, they are raised
                after the other files are done.
            track: follow the objects of each video. `found` then holds those that have proved to
                be objects, with their `ids`. Arrays and PIL images are the frames of one video.
            line: x1, y1, x2, y2 of a line whose crossings are counted. It implies `track`.
        """
        if isinstance(sources, Source):
            sources = [sources]
        files = None
        if isinstance(sources, Sequence) and all(isinstance(s, str | Path) for s in sources):
            files = _found(Finder(), sources)
        bands = self.backend.description.bands
        if files is None:
            items = _one_by_one(sources, bands)
        else:
            items = read_frames(files, bands, self.backend.batch)
        may_wait = isinstance(sources, Sequence)
        batches = in_batches(items, lambda: self.backend.batch if may_wait else 1)
        predictions = self._predictions(batches, on_error)
        if not track and line is None:
            return predictions
        self.check_tracking(None if files is None else files.values())
        return _tracked(predictions, self.classes, None if line is None else Line(line))

    def _predictions(
        self, batches: Iterator[list[Frame | End]], on_error: Callable[[UserError], object] | None
    ) -> Iterator[Prediction]:
        failures: list[UserError] = []
        report = on_error or failures.append
        for items in batches:
            outcomes = iter(self.outcomes([item for item in items if isinstance(item, Frame)]))
            for item in items:
                if isinstance(item, End):
                    if item.error:
                        report(item.error)
                elif isinstance(found := next(outcomes), UserError):
                    report(found)
                else:
                    yield Prediction(item.name, item.path, item.frame, item.scene, item.time, found)
        if failures:
            raise UserError("\n".join(map(str, failures)))


def _tracked(
    predictions: Iterator[Prediction], classes: tuple[str, ...], line: Line | None
) -> Iterator[Prediction]:
    from .tracking import Tracker

    for _, video in groupby(predictions, lambda each: each.path and each.name):
        tracker = None
        for each in video:
            if each.path is not None and each.frame is None:  # a photo among the videos
                yield each
                continue
            if line and tracker is None:
                line.check_within(each.image, each.path or "the frames")
            tracker = tracker or Tracker(classes, line)
            objects = tracker.update(each.found, each.image, each.time)
            yield replace(each, found=objects, tracker=tracker)


def _labels_of(wanted: str | Iterable[str], classes: tuple[str, ...]) -> list[int]:
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    known = f"The model's classes are {', '.join(classes)}."
    if not names:
        raise UserError(f"Name at least one class. {known}")
    by_lower_case = {name.casefold(): name for name in classes}
    for name in names:
        if name not in classes:
            close = get_close_matches(str(name).casefold(), by_lower_case, n=1)
            hint = "".join(f" Did you mean {by_lower_case[match]!r}?" for match in close)
            raise UserError(f"There is no class {name!r}.{hint} {known}")
    return [label for label, name in enumerate(classes) if name in names]


def _found(finder: Finder, sources: Iterable[Any]) -> dict[str, Input]:
    files = finder.find(sources)
    for note in finder.take_notes():
        warnings.warn(note, stacklevel=3)
    return files


def _one_by_one(sources: Iterable[Source], bands: Bands) -> Iterator[Frame | End]:
    """Nothing is read ahead, since a camera's generator may fill one array again and again."""
    finder = Finder()
    for place, source in enumerate(sources):
        try:
            if isinstance(source, str | Path):
                yield from read_frames(_found(finder, [source]), bands)
            else:
                yield Frame(str(place), None, None, scene_of(as_pixels(source, bands)), None)
        except UserError as error:
            yield End(str(place), error)
