"""The record of a `predict` run, which grows as results come and survives a kill.

Result files are made from it, and `--resume` goes on from it. Its first line holds the run's
settings. Each later line is about one source: which file it is, what was found in one of its
images or in one tile of a large raster, how many tracks it has so far, or that it has been read to
its end.
"""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.detections import Detections
from ..core.place import Place
from ..core.tiling import TileKey

JOURNAL = ".smallobj-journal"
_ROW = np.dtype([("box", "<f4", 4), ("score", "<f4"), ("label", "<i4")])


class Entry(NamedTuple):
    """One image's result. `frame` is None for an image that is not from a video."""

    frame: int | None
    size_wh: tuple[int, ...]
    found: Detections


@dataclass
class SourceRecord:
    """`spans` are the ranges of bytes that hold its images' lines, and `tile_spans` its tiles'."""

    file: str
    stamp: list[int]
    images: int = 0
    ended: bool = False
    tracks: dict[str, int] | None = None
    crossings: dict[str, dict[str, int]] = field(default_factory=dict)
    spans: list[tuple[int, int]] = field(default_factory=list)
    tile_spans: list[tuple[int, int]] = field(default_factory=list)
    is_placed: bool = False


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
        content: dict[str, Any] = {"name": name, "frame": entry.frame, "size": entry.size_wh}
        if entry.found.place:
            content["place"] = asdict(entry.found.place)
        self._append(content | {"rows": _packed(entry.found)})

    def add_tile(self, name: str, key: TileKey, found: Detections) -> None:
        self._append({"name": name, "tile": key, "rows": _packed(found)})

    def add_tracks(
        self, name: str, counts: Mapping[str, int], crossings: Mapping[str, Mapping[str, int]]
    ) -> None:
        self._append({"name": name, "tracks": counts, "crossings": crossings})

    def end_source(self, name: str) -> None:
        self._append({"name": name, "ended": True})

    def entries(self, name: str) -> Iterator[Entry]:
        """Those that the source has at the time of the call, in order."""
        spans = list(self.sources[name].spans) if name in self.sources else []
        return map(_entry, self._read(spans))

    def tiles(self, name: str) -> dict[TileKey, Detections]:
        spans = list(self.sources[name].tile_spans) if name in self.sources else []
        return {tuple(content["tile"]): _unpacked(content["rows"]) for content in self._read(spans)}

    def _read(self, spans: list[tuple[int, int]]) -> Iterator[dict[str, Any]]:
        for start, end in spans:
            with self.path.open("rb") as file:
                file.seek(start)
                while file.tell() < end:
                    yield json.loads(file.readline())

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
        elif "tile" in content:
            _extend(self.sources[content["name"]].tile_spans, start, self._length)
        else:
            source = self.sources[content["name"]]
            source.images, source.is_placed = source.images + 1, "place" in content
            _extend(source.spans, start, self._length)


def _extend(spans: list[tuple[int, int]], start: int, end: int) -> None:
    if spans and spans[-1][1] == start:
        start = spans.pop()[0]
    spans.append((start, end))


def _packed(found: Detections) -> str:
    rows = np.empty(len(found), _ROW)
    rows["box"], rows["score"], rows["label"] = found.boxes, found.scores, found.labels
    return base64.b64encode(rows.tobytes()).decode()


def _unpacked(text: str) -> Detections:
    rows = np.frombuffer(base64.b64decode(text), _ROW)
    return Detections(rows["box"], rows["score"], rows["label"].astype(int))


def _entry(content: dict[str, Any]) -> Entry:
    found = _unpacked(content.pop("rows"))
    if place := content.get("place"):
        found = replace(found, place=Place(place["crs"], tuple(place["transform"])))
    return Entry(content["frame"], tuple(content["size"]), found)
