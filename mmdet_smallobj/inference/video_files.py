"""The files that one video gets as a whole: its drawn copy, and its tracks."""

from contextlib import ExitStack, closing

from ..core.detections import Detections
from ..core.drawing import draw, draw_tracks
from ..outputs import OutputFolder
from .frames import Frame
from .journal import Journal
from .lines import Line
from .video import VideoWriter


def drawn_video_name(name: str) -> str:
    return f"pictures/{name}.mp4"


def tracks_name(name: str) -> str:
    return f"tracks/{name}.txt"


class VideoFiles:
    """Takes the frames in order, from the first. `close` puts the files in place."""

    def __init__(
        self, folder: OutputFolder, name: str, classes: tuple[str, ...], pictures: bool
    ) -> None:
        self._folder, self._name, self._classes = folder, name, classes
        self._open = ExitStack()
        self._drawn = None
        if pictures:
            partial = self._open.enter_context(folder.writing_one_of_many(drawn_video_name(name)))
            self._drawn = self._open.enter_context(closing(VideoWriter(partial)))

    def add(self, frame: Frame, found: Detections) -> None:
        if self._drawn:
            self._drawn.write(draw(frame.image, found, self._classes, steady=True), frame.time or 0)

    def refresh(self) -> None:
        """A drawn video is placed only when it ends."""

    def close(self) -> None:
        with self._open:
            self.refresh()


class TrackedVideoFiles(VideoFiles):
    """Also follows the objects, and leaves their counts in the journal."""

    def __init__(
        self,
        folder: OutputFolder,
        name: str,
        classes: tuple[str, ...],
        pictures: bool,
        journal: Journal,
        line: Line | None,
    ) -> None:
        from .track_rows import TrackRows  # the tracker is slow to import
        from .tracking import Tracker

        super().__init__(folder, name, classes, pictures)
        self._journal, self._tracker = journal, Tracker(classes, line)
        self._rows = self._open.enter_context(closing(TrackRows(folder.path)))

    def add(self, frame: Frame, found: Detections) -> None:
        tracker = self._tracker
        objects = tracker.update(found, frame.image, frame.time)
        self._rows.add(frame.frame or 0, found, tracker.latest)
        if self._drawn:
            line = None if tracker.line is None else tracker.line.ends
            trails, counts = tracker.trails(), tracker.counts()
            picture = draw_tracks(frame.image, objects, trails, counts, self._classes, line)
            self._drawn.write(picture, frame.time or 0)

    def refresh(self) -> None:
        self._folder.write_text(tracks_name(self._name), self._rows.text(self._tracker.labels))
        self._journal.add_tracks(self._name, self._tracker.counts(), self._tracker.crossings())
