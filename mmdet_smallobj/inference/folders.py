"""Runs a detector over many files, and writes the results into a folder."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from ..core.detections import Detections
from ..core.scene import RasterScene
from ..core.tiling import TileLog
from ..errors import UserError
from ..formats.table import default_format
from ..memory import hand_back_freed_memory
from .counts import Tally
from .detector import Detector
from .frames import End, Frame, in_batches, read_frames
from .journal import Entry
from .lines import Line
from .run_folder import RunFolder, Settings
from .sources import Finder, Input, is_video
from .streams import Stream
from .video import read_video, stated_length

_LOCK = ".smallobj-lock"
_MOST_WAITING = 3  # steps that the writer may be behind by
_Later = Callable[[Callable[[], None]], None]


@dataclass(frozen=True)
class Summary:
    """What the folder now holds, and why some files are not in it, or not whole."""

    tally: Tally
    failures: list[UserError]


def predict_to_folder(
    detector: Detector,
    sources: Sequence[str | Path],
    out: Path,
    file_format: str | None = None,
    pictures: bool = True,
    resume: bool = False,
    track: bool = False,
    line: Sequence[float] | None = None,
    say: Callable[[str], object] = print,
) -> Summary:
    """Decoding, the network and writing each have a thread, and tracking is part of writing.

    The totals are printed however the run ends. `say` gets the other notes for the user.
    """
    finder = Finder()
    files = finder.find(sources)
    description = detector.backend.description
    settings = Settings(
        model=detector.model_file.digests,
        thresholds=description.thresholds.values,
        classes=tuple(detector.reported_labels),
        zoom=detector.zoom,
        bands=detector.bands,
        format=file_format
        or ("csv" if description.gives_points else default_format(detector.classes)),
        pictures=pictures,
        tracking=track or line is not None,
        line=line,
    )
    if settings.tracking:
        detector.check_tracking(files.values())
    if line is not None:
        _check_line(Line(line), files.values())
    if resume and any(isinstance(source, Stream) for source in files.values()):
        raise UserError("A stream cannot be resumed, since its frames have gone by.")
    folder = RunFolder(out, files, detector.classes, settings, resume, description.gives_points)
    notes = [description.threshold_sentence(), *finder.take_notes()]
    if renamed := [name for name, path in files.items() if name != path.stem]:
        more = f", and {len(renamed) - 1:,} more are numbered likewise" if renamed[1:] else ""
        notes.append(f"{files[renamed[0]]} is saved as {renamed[0]}{more}.")
    if done := len(files) - len(folder.pending):
        notes.append(f"Resuming: {done:,} of {len(files):,} files are done.")
    for note in notes:
        say(note)
    try:
        with _only_run_in(out), _behind(last=folder.close) as later:
            failures = _detect_all(detector, folder, later, pictures)
    finally:
        if totals := folder.tally.table():
            print(totals.as_text(), flush=True)
        for note in folder.notes:
            say(note)
    return Summary(folder.tally, failures)


def _check_line(line: Line, sources: Iterable[Input]) -> None:
    """Before the work starts, on the first frame of each video file that has one."""
    for path in (source for source in sources if isinstance(source, Path) and is_video(source)):
        try:
            _, _, image = next(read_video(path))
        except UserError:  # which is reported when its turn comes
            continue
        line.check_within(image, path)


def _expected_images(sources: Iterable[Input]) -> int | None:
    total = 0
    for source in sources:
        if isinstance(source, Stream):
            return None
        total += stated_length(source) if is_video(source) else 1
    return total


def _detect_all(
    detector: Detector, folder: RunFolder, later: _Later, pictures: bool
) -> list[UserError]:
    failures, backend = [], detector.backend
    known = {name: _Known(folder.journal.entries(name)) for name in folder.journal.sources}
    total = _expected_images(folder.pending.values())
    with (
        closing(read_frames(folder.pending, backend.description.bands, backend.batch)) as items,
        tqdm(total=total, unit="image", disable=None) as progress,
    ):
        for batch in in_batches(items, lambda: backend.batch):
            frames = [item for item in batch if isinstance(item, Frame)]
            stored = {f: known[f.name].take(f.frame) for f in frames if f.name in known}
            new = [frame for frame in frames if stored.get(frame) is None]
            log = _tile_log(new[0], folder, later) if new else None
            outcomes = stored | dict(zip(new, detector.outcomes(new, log), strict=True))
            if log:  # what the network has freed would lie idle while another thread writes
                hand_back_freed_memory()
            for item in batch:
                if isinstance(item, End):
                    failures += [item.error] if item.error else []
                    known.pop(item.name, None)
                    later(partial(folder.end_source, item))
                    continue
                if isinstance(found := outcomes[item], UserError):
                    failures.append(found)
                elif found is not None:
                    picture = _picture_of(item, failures) if pictures else None
                    later(partial(folder.add, item, found, item in new, picture))
                progress.update()
    return failures


def _picture_of(frame: Frame, failures: list[UserError]) -> np.ndarray | None:
    """A large raster is read again for this, in the thread where Ctrl-C can stop it."""
    try:
        return frame.scene.picture() if frame.frame is None else None
    except UserError as error:  # its overviews are spoilt
        failures.append(error)
        return None


def _tile_log(frame: Frame, folder: RunFolder, later: _Later) -> TileLog | None:
    """Only a large raster takes long enough to be worth resuming within."""
    if not isinstance(frame.scene, RasterScene):
        return None
    return TileLog(
        folder.journal.tiles(frame.name),
        lambda key, found: later(partial(folder.add_tile, frame.name, key, found)),
    )


class _Known:
    """What a stopped run found in a source. Its frames are drawn again, but not detected again."""

    def __init__(self, entries: Iterator[Entry]) -> None:
        self._entries = entries
        self._next: Entry | None = None

    def take(self, frame: int | None) -> Detections | None:
        entry = self._next = self._next or next(self._entries, None)
        if entry is None or entry.frame != frame:
            return None
        self._next = None
        return entry.found


@contextmanager
def _only_run_in(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another `predict` is writing to {out}. Choose another --out.") from error
    with lock:
        yield


@contextmanager
def _behind(last: Callable[[], None]) -> Iterator[_Later]:
    """Yield a function that queues a step for another thread, where no signal can break it off.

    However the block ends, the queued steps are done, unless one fails, and then `last`.
    """
    waiting: deque[Future[None]] = deque()

    def after(before: Future[None] | None, step: Callable[[], None]) -> None:
        if before is not None:
            before.result()
        step()

    def later(step: Callable[[], None]) -> None:
        waiting.append(pool.submit(after, waiting[-1] if waiting else None, step))
        if len(waiting) > _MOST_WAITING:
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        try:
            yield later
        finally:
            pool.submit(last).result()
    for step in waiting:
        step.result()
