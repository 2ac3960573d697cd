"""The files of one `predict` run: what may be written, and writing it as results come."""

import json
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..core.detections import Detections
from ..core.drawing import draw
from ..core.headers import place_of
from ..core.place import Place
from ..core.tiling import TileKey
from ..errors import UserError
from ..formats import map_results
from ..formats.map_results import GEOJSON, GEOPACKAGE, MAP_FORMATS
from ..formats.table import ONE_FILE_AN_IMAGE, Result, result_text
from ..outputs import OutputFolder
from . import earlier
from .counts import COUNTS, CROSSINGS, Tally
from .frames import End, Frame
from .journal import Entry, Journal
from .lines import Line
from .sources import Input, is_video
from .streams import Stream
from .video_files import TrackedVideoFiles, VideoFiles, drawn_video_name, tracks_name

# Files that hold every image are made again from the journal now and then: after at least this
# many seconds, and seldom enough to take no more than this share of the time.
_LEAST_PAUSE, _MOST_SHARE = 5.0, 0.02


@dataclass(frozen=True)
class Settings:
    """All that a run's files depend on, besides its sources."""

    model: tuple[str | None, ...]
    thresholds: tuple[float, ...]
    classes: tuple[int, ...]
    zoom: float | None
    bands: tuple[int, ...] | None
    format: str
    pictures: bool
    tracking: bool
    line: Sequence[float] | None

    def stored(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))


@dataclass(frozen=True)
class _Results:
    """Every result so far, which a format may go through several times."""

    journal: Journal
    files: dict[str, Input]

    def __iter__(self) -> Iterator[Result]:
        for name, path in self.files.items():
            for entry in self.journal.entries(name):
                yield _result(name, path, entry)


def _result(name: str, source: Input, entry: Entry) -> Result:
    full_name = name if entry.frame is None else f"{name}/{entry.frame:07d}"
    path = Path(source.stem) if isinstance(source, Stream) else source
    return Result(full_name, path, entry.size_wh, entry.found, entry.frame)


def _picture_name(name: str) -> str:
    return f"pictures/{name}.jpg"


def _places(sources: Iterable[Input]) -> Iterator[tuple[Input, Place | None]]:
    for source in sources:
        with suppress(UserError):  # a file that cannot be read is reported when its turn comes
            yield source, None if isinstance(source, Stream) else place_of(source)


def _identity(source: Input) -> tuple[str, list[int]]:
    """Where it is, and a stamp that changes when it does."""
    if isinstance(source, Stream):
        return str(source), [time.time_ns()]
    status = source.stat()
    return str(source.resolve()), [status.st_size, status.st_mtime_ns]


class RunFolder:
    """Making one changes nothing, and refuses a run that could not be written whole.

    Attributes:
        pending: the files that are still to be read.
        notes: what the user should know once the run has ended.
    """

    def __init__(
        self,
        out: Path,
        files: dict[str, Input],
        classes: tuple[str, ...],
        settings: Settings,
        resume: bool,
        as_points: bool,
    ) -> None:
        self._folder = OutputFolder(out, earlier.AUTHOR)
        self._files, self._classes, self._settings = files, classes, settings
        self._as_points = as_points
        self.journal = Journal(out).load() if resume else Journal(out)
        if self.journal.settings is not None:
            self._check_same_run()
        self._shared_names = self._result_names([])
        self.pending = {name: path for name, path in files.items() if not self._is_done(name)}
        if settings.format in MAP_FORMATS:
            for source, place in _places(self.pending.values()):
                map_results.check_placed(source, place, settings.format)
        self._folder.check_free(self._names_to_write())
        self.tally = Tally(classes, settings.classes)
        self.notes: list[str] = []
        self._begun = False
        self._aside: Path | None = None
        self._next_refresh, self._is_fresh = 0.0, False
        self._video: VideoFiles | None = None

    def _check_same_run(self) -> None:
        problem = f"The run in {self._folder.path} cannot be resumed"
        cure = "Give what it was given, or leave out --resume to start again."
        assert self.journal.settings is not None
        for key, value in self._settings.stored().items():
            if self.journal.settings.get(key) != value:
                raise UserError(f"{problem}: it differs from this one in its {key}. {cure}")
        for name, record in list(self.journal.sources.items()):
            file, stamp = _identity(self._files[name]) if name in self._files else (None, None)
            if not record.images and (file, stamp) != (record.file, record.stamp):
                del self.journal.sources[name]  # a raster that broke off, and has been replaced
                continue
            if file != record.file:
                raise UserError(f"{problem}: it had {record.file} as the source {name}. {cure}")
            if stamp != record.stamp:
                raise UserError(f"{problem}: {file} has changed since. {cure}")

    def _is_done(self, name: str) -> bool:
        record = self.journal.sources.get(name)
        if record is None or not record.ended:
            return False
        return all((self._folder.path / own).exists() for own in self._own_names(name))

    def _result_names(self, results: list[Result]) -> list[str]:
        if self._settings.format in MAP_FORMATS:
            return [MAP_FORMATS[self._settings.format]]
        pieces = result_text(self._settings.format, results, self._classes)
        return list(dict.fromkeys(name for name, _ in pieces))

    def _blank(self, name: str) -> Result:
        path = self._files[name]
        return _result(name, path, Entry(1 if is_video(path) else None, (1, 1), Detections.empty()))

    def _own_names(self, name: str) -> list[str]:
        """The files of this source alone. Of a video's frames, only the first one's is named."""
        video, names = is_video(self._files[name]), []
        if self._settings.pictures:
            names.append(drawn_video_name(name) if video else _picture_name(name))
        if self._settings.tracking and video:
            names.append(tracks_name(name))
        if self._settings.format in ONE_FILE_AN_IMAGE:
            results = self._result_names([self._blank(name)])
            names += [result for result in results if result not in self._shared_names]
        return names

    def _names_to_write(self) -> Iterator[str]:
        yield from [COUNTS, *self._shared_names]
        if self._settings.line:
            yield CROSSINGS
        if (self._folder.path / GEOPACKAGE).exists() and (
            self._has_places() or any(place for _, place in _places(self.pending.values()))
        ):
            yield GEOPACKAGE
        for name, path in self.pending.items():
            yield from self._own_names(name)
            if self._settings.format in ONE_FILE_AN_IMAGE and is_video(path):
                frames = (self._folder.path / name).glob("[0-9]" * 7 + ".*")
                yield from (f"{name}/{frame.name}" for frame in frames)

    def _has_places(self) -> bool:
        return any(record.is_placed for record in self.journal.sources.values())

    def _begin_source(self, name: str) -> None:
        self._begin()
        if name not in self.journal.sources:
            self.journal.add_source(name, *_identity(self._files[name]))

    def add_tile(self, name: str, key: TileKey, found: Detections) -> None:
        """So that a run that stops within a large raster can go on from there."""
        self._begin_source(name)
        self.journal.add_tile(name, key, found)

    def add(
        self, frame: Frame, found: Detections, is_new: bool, picture: np.ndarray | None
    ) -> None:
        """Write one image's files. It `is_new` unless its detections come from the journal.

        A photo's boxes are drawn on the `picture`, if there is one.
        """
        self._begin_source(frame.name)
        self._is_fresh = False
        name, path = frame.name, self._files[frame.name]
        entry = Entry(frame.frame, frame.size_wh, found)
        if is_new:
            self.journal.add_entry(name, entry)
        if self._settings.format in ONE_FILE_AN_IMAGE:
            self._write_results([_result(name, path, entry)], skip=self._shared_names)
        if frame.frame is not None:
            self._video = self._video or self._open_video(frame)
            self._video.add(frame, found)
        elif picture is not None:
            drawn = draw(picture, found, self._classes, size_wh=frame.size_wh)
            with self._folder.writing_one_of_many(_picture_name(name)) as partial:
                cv2.imencode(".jpg", drawn)[1].tofile(partial)
        if time.monotonic() >= self._next_refresh:
            self._refresh()

    def end_source(self, end: End) -> None:
        self._close_video()
        record = self.journal.sources.get(end.name)
        if end.error is None and record and record.images:
            self.journal.end_source(end.name)

    def close(self) -> None:
        """Bring every file up to date, whether the run is complete or not."""
        self._close_video()
        if self.journal.sources:
            if not self._is_fresh:
                self._refresh()
            earlier.remove_redone(self._folder, self.journal)
        if self._aside and self._aside.exists():
            self.notes.append(f"An earlier run's results were moved to {self._aside}.")

    def _begin(self) -> None:
        """Only when there is a first result, so that a run that reads nothing replaces nothing."""
        if self._begun:
            return
        self._begun, self._next_refresh = True, time.monotonic() + _LEAST_PAUSE
        if self.journal.settings is not None:
            self.journal.drop_spoilt_end()
            return
        self._aside = earlier.set_aside(self._folder)
        if edited := earlier.edited_files(self._folder):
            more = f" and {len(edited) - 1:,} more" if edited[1:] else ""
            self.notes.append(f"Kept {edited[0]}{more}: from an earlier run, and edited since.")
        self.journal.begin(self._settings.stored())
        self._write_results([])

    def _open_video(self, first: Frame) -> VideoFiles:
        basics = self._folder, first.name, self._classes, self._settings.pictures
        if not self._settings.tracking:
            return VideoFiles(*basics)
        line = Line(self._settings.line) if self._settings.line else None
        if line:
            line.check_within(first.image, first.path)  # a stream's size is not known before
        return TrackedVideoFiles(*basics, self.journal, line)

    def _close_video(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()
            self._is_fresh = False

    def _refresh(self) -> None:
        """Write the files that hold every image."""
        started = time.monotonic()
        if self._video:
            self._video.refresh()
        results = _Results(self.journal, self._files)
        self._write_results([] if self._settings.format in ONE_FILE_AN_IMAGE else results)
        if self._has_places():
            with self._folder.writing_one_of_many(GEOPACKAGE) as partial:
                map_results.write_geopackage(partial, results, self._classes, self._as_points)
        self.tally = Tally(self._classes, self._settings.classes)
        self._folder.write_text(COUNTS, self.tally.counts_csv(self.journal, self._files))
        if self._settings.line:
            self._folder.write_text(CROSSINGS, self.tally.crossings_csv(self.journal, self._files))
        now, self._is_fresh = time.monotonic(), True
        self._next_refresh = now + max(_LEAST_PAUSE, (now - started) / _MOST_SHARE)

    def _write_results(self, results: Iterable[Result], skip: Container[str] = ()) -> None:
        if self._settings.format in MAP_FORMATS:
            if MAP_FORMATS[self._settings.format] == GEOJSON:
                text = map_results.geojson_text(results, self._classes, self._as_points)
                self._folder.write_text(GEOJSON, text)
            return
        pieces = result_text(self._settings.format, results, self._classes)
        for name, own in groupby(pieces, lambda piece: piece[0]):
            if name not in skip:
                self._folder.write_text(name, (text for _, text in own))
