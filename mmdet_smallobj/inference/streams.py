"""Cameras and network streams. A reader that is too slow for one gets its newest frame."""

import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from ..errors import UserError

# A frame's number, its time, and a way to get its pixels, which a dropped frame never costs.
LazyFrame = tuple[int, float, Callable[[], np.ndarray]]

_URL = re.compile(r"(rtsps?|rtmps?|rtp|srt|udp|tcp|https?)://", re.IGNORECASE)
_CAMERA = re.compile(r"camera:(\d{1,3})")
_PATIENCE = 10.0  # seconds without data


@dataclass(frozen=True)
class Stream:
    """`camera:0` or a URL. As text it has no password and no query, which may hold a key."""

    address: str = field(repr=False)

    @classmethod
    def parse(cls, source: object) -> Self | None:
        is_stream = isinstance(source, str) and (_URL.match(source) or _CAMERA.fullmatch(source))
        return cls(str(source)) if is_stream else None

    def __str__(self) -> str:
        without_password = re.sub(r"://.*@", "://", self.address)
        return re.split(r"[?#]", without_password)[0]

    @property
    def stem(self) -> str:
        last_part = str(self).rstrip("/").rpartition("/")[2]
        has_path = "/" in str(self).rstrip("/").partition("://")[2]
        return re.sub(r"[^\w-]+", "-", Path(last_part).stem if has_path else last_part)[:80]


def read_stream(stream: Stream) -> Iterator[tuple[int, float, np.ndarray]]:
    """As `read_video`. Dropped frames leave gaps in the numbers."""
    if camera := _CAMERA.fullmatch(stream.address):
        frames = _newest(_camera_frames(stream, int(camera[1])))
    else:
        frames = _url_frames(stream)
    with closing(frames):
        for number, seconds, pixels in frames:
            yield number, seconds, pixels()


def _camera_frames(stream: Stream, index: int) -> Generator[LazyFrame, None, None]:
    """OpenCV numbers cameras alike on every system."""
    camera, number, start = cv2.VideoCapture(index), 0, 0.0
    try:
        while (image := camera.read()[1]) is not None:
            number, now = number + 1, time.monotonic()
            start = now if number == 1 else start
            yield number, now - start, partial(np.asarray, image)
    finally:
        camera.release()
    raise UserError(f"{stream} has stopped." if number else f"{stream} cannot be opened.")


def _url_frames(stream: Stream) -> Generator[LazyFrame, None, None]:
    import av

    from .video import decode

    try:
        container = av.open(stream.address, timeout=_PATIENCE)
    except av.FFmpegError as error:
        reason = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
        raise UserError(f"{stream} cannot be opened: {reason}.") from None  # which has the password

    def frames() -> Generator[LazyFrame, None, None]:
        with container:
            yield from decode(container, stream, live)

    live = not container.duration  # a file on a server waits for its reader
    yield from _newest(frames()) if live else frames()


def _newest(frames: Generator[LazyFrame, None, None]) -> Generator[LazyFrame, None, None]:
    """Another thread keeps up with `frames`, and keeps only the last."""
    changed, unwanted = threading.Condition(), threading.Event()
    waiting: list[LazyFrame] = []
    ending: list[Exception | None] = []

    def keep_up() -> None:
        failure = None
        try:
            with closing(frames):
                for frame in frames:
                    with changed:
                        waiting[:] = [frame]
                        changed.notify()
                    if unwanted.is_set():
                        break
        except Exception as error:
            failure = error
        with changed:
            ending.append(failure)
            changed.notify()

    reader = threading.Thread(target=keep_up, daemon=True)
    reader.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or ending)
                if not waiting:
                    break
                newest = waiting.pop()
            yield newest
    finally:
        unwanted.set()
        reader.join(1)  # a stream that has stalled is not waited for
    if ending[0]:
        raise ending[0]
