"""The record of a `predict` run, which grows as results come and survives a kill.

Result files are made from it, and `--resume` goes on from it. Its first line holds the run's
settings. Each later line is about one source: which file it is, what was found in one of its
images, how many tracks it has so far, or that it has been read to its end.
"""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.detections import Detections

JOURNAL = ".smallobj-journal"
_ROW = np.dtype([("box", "<f4", 4), ("score", "<f4"), ("label", "<i4")])


class Entry(NamedTuple):
    """One image's result. `frame` is None for an image that is not from a video."""

    frame: int | None
    size_wh: tuple[int, ...]
    found: Detections


@dataclass
class SourceRecord:
    """`spans` are the ranges of bytes at which its lines lie."""

    file: str
    stamp: list[int]
    images: int = 0
    ended: bool = False
    tracks: dict[str, int] | None = None
    crossings: dict[str, dict[str, int]] = field(default_factory=dict)
    spans: list[tuple[int, int]] = field(default_factory=list)


class Journal:
    """Holds one `SourceRecord` for each source in memory, and leaves the results on disk."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        self.settings: dict[str, Any] | None = None
        self.sources: dict[str, SourceRecord] = {}
        self._length = 0

    def load(self) -> "Journal":
        """Read what is there, up to the first line that a kill or a power cut has spoilt."""
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    try:
                        content = json.loads(line[: line.index(b"\n")])
                    except ValueError:
                        break
                    self._take_in(content, len(line))
        return self

    def drop_spoilt_end(self) -> None:
        os.truncate(self.path, self._length)

    def begin(self, settings: dict[str, Any]) -> None:
        self._append({"settings": settings})

    def add_source(self, name: str, file: str, stamp: list[int]) -> None:
        self._append({"name": name, "file": file, "stamp": stamp})

    def add_entry(self, name: str, entry: Entry) -> None:
        found = entry.found
        rows = np.empty(len(found), _ROW)
        rows["box"], rows["score"], rows["label"] = found.boxes, found.scores, found.labels
        text = base64.b64encode(rows.tobytes()).decode()
        self._append({"name": name, "frame": entry.frame, "size": entry.size_wh, "rows": text})

    def add_tracks(
        self, name: str, counts: Mapping[str, int], crossings: Mapping[str, Mapping[str, int]]
    ) -> None:
        self._append({"name": name, "tracks": counts, "crossings": crossings})

    def end_source(self, name: str) -> None:
        self._append({"name": name, "ended": True})

    def entries(self, name: str) -> Iterator[Entry]:
        """Those that the source has at the time of the call, in order."""
        return self._read(list(self.sources[name].spans)) if name in self.sources else iter(())

    def _read(self, spans: list[tuple[int, int]]) -> Iterator[Entry]:
        with self.path.open("rb") as file:
            for start, end in spans:
                file.seek(start)
                while file.tell() < end:
                    content = json.loads(file.readline())
                    rows = np.frombuffer(base64.b64decode(content["rows"]), _ROW)
                    found = Detections(rows["box"], rows["score"], rows["label"].astype(int))
                    yield Entry(content["frame"], tuple(content["size"]), found)

    def _append(self, content: dict[str, Any]) -> None:
        line = json.dumps(content).encode() + b"\n"
        with self.path.open("ab") as file:
            file.write(line)
        self._take_in(content, len(line))

    def _take_in(self, content: dict[str, Any], length: int) -> None:
        start, self._length = self._length, self._length + length
        if "settings" in content:
            self.settings = content["settings"]
        elif "file" in content:
            self.sources[content["name"]] = SourceRecord(content["file"], content["stamp"])
        elif "ended" in content:
            self.sources[content["name"]].ended = True
        elif "tracks" in content:
            source = self.sources[content["name"]]
            source.tracks, source.crossings = content["tracks"], content["crossings"]
            source.ended = False  # a video that is read again has to reach its end again
        else:
            source = self.sources[content["name"]]
            source.images += 1
            if source.spans and source.spans[-1][1] == start:
                source.spans[-1] = source.spans[-1][0], self._length
            else:
                source.spans.append((start, self._length))
