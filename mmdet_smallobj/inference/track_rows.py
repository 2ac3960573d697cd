"""A video's tracks as MOTChallenge rows."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.boxes import to_xywh
from ..core.detections import Detections
from .tracking import Track

_WAITING_FRAMES = 60
_ROW = np.dtype([("frame", int), ("id", int), ("box", np.float32, 4), ("score", np.float32)])
_TEXT = "{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.4f},{},-1,-1\n"


class TrackRows:
    """Keeps them in a nameless file in `folder`, since a track's class is settled only at its end.

    A frame waits a while first, so that a track has its rows from before it proved to be an object.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._waiting: deque[tuple[int, Detections, list[Track]]] = deque()

    def add(self, frame: int, found: Detections, tracks: list[Track]) -> None:
        self._waiting.append((frame, found, tracks))
        if len(self._waiting) > _WAITING_FRAMES:
            self._file.write(_rows(*self._waiting.popleft()).tobytes())

    def text(self, labels: Sequence[int]) -> Iterator[str]:
        """All the rows so far, in pieces. `labels` has each object's class, in the order of ids."""
        self._file.seek(0)
        while chunk := self._file.read(_ROW.itemsize * 4096):
            yield _as_text(np.frombuffer(chunk, _ROW), labels)
        for waiting in self._waiting:
            yield _as_text(_rows(*waiting), labels)

    def close(self) -> None:
        self._file.close()


def _rows(frame: int, found: Detections, tracks: list[Track]) -> np.ndarray:
    rows = np.empty(len(found), _ROW)
    rows["frame"], rows["id"] = frame, [track.id for track in tracks]
    rows["box"], rows["score"] = to_xywh(found.boxes), found.scores
    _, firsts = np.unique(rows["id"], return_index=True)  # two tracks may have proved to be one
    rows = rows[firsts]
    return rows[rows["id"] > 0]


def _as_text(rows: np.ndarray, labels: Sequence[int]) -> str:
    return "".join(
        _TEXT.format(frame, number, *box, score, labels[number - 1] + 1)
        for frame, number, box, score in rows.tolist()
    )
