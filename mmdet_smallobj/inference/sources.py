"""Finds the pictures and videos that a user names, and gives each a name for its results."""

import glob
import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from ..core.headers import IMAGE_SUFFIXES, RAW_SUFFIX
from ..core.sidecars import SIDECAR_SUFFIXES
from ..errors import UserError
from ..outputs import LEDGER, OutputFolder
from .streams import Stream

Input = Path | Stream
VIDEO_SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv".split()  # noqa: SIM905
)
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {RAW_SUFFIX}
# Labels, logs and the like. Any other file might be a picture, so leaving it out is reported.
_NEVER_PICTURES = {
    *(".txt", ".json", ".xml", ".csv", ".yaml", ".yml", ".names", ".srt", ".db"),
    *(".geojson", ".gpkg", ".shp", ".shx", ".dbf", ".cpg"),
    *SIDECAR_SUFFIXES,
}


def is_video(source: Input) -> bool:
    return isinstance(source, Stream) or source.suffix.lower() in VIDEO_SUFFIXES


class Finder:
    """Turns files, folders and patterns into files, and remembers what it passed over.

    A file's name is its stem. Later files with the same stem get `-2`, `-3` and so on.
    """

    def __init__(self) -> None:
        self._passed_over: dict[str, list[Path]] = {}
        self._outputs: dict[Path, OutputFolder | None] = {}
        self._names = {".", ".."}  # a video's name becomes a folder's
        self._copies: Counter[str] = Counter()

    def find(self, sources: Iterable[str | Path]) -> dict[str, Input]:
        """Files and streams by name, in order. A file that two sources lead to is taken once."""
        found: dict[Input, Input] = {}
        for source in sources:
            if stream := Stream.parse(source):
                found[stream] = stream
                continue
            for path in self._expand(Path(source).expanduser()):
                found.setdefault(path.parent.resolve() / path.name, path)
        paths = [item for item in found.values() if isinstance(item, Path)]
        kept = set(self._without_raw_twins([path for path in paths if not self._is_ours(path)]))
        wanted = [item for item in found.values() if item in kept or isinstance(item, Stream)]
        if found and not wanted:
            raise UserError(" ".join(["There is nothing to detect in.", *self.take_notes()]))
        stems = {item.stem.casefold() for item in wanted}
        return {self.new_name(item.stem, stems): item for item in wanted}

    def new_name(self, stem: str, reserved: Container[str] = ()) -> str:
        """Unique also where the file system ignores case. A copy never takes a `reserved` name."""
        name, key = stem, stem.casefold()
        while name.casefold() in self._names or (name != stem and name.casefold() in reserved):
            self._copies[key] += 1
            name = f"{stem}-{self._copies[key] + 1}"
        self._names.add(name.casefold())
        return name

    def take_notes(self) -> list[str]:
        """A sentence for each kind of thing that was passed over since the last call."""
        notes = []
        for reason, (first, *others) in self._passed_over.items():
            more = f" and {len(others):,} more" if others else ""
            notes.append(f"Passed over {first}{more}: {reason}.")
        self._passed_over.clear()
        return notes

    def _pass_over(self, path: Path, reason: str) -> None:
        self._passed_over.setdefault(reason, []).append(path)

    def _expand(self, source: Path) -> list[Path]:
        """A name that exists is never taken for a pattern."""
        if source.is_file():
            return [source]
        if source.is_dir():
            inside = self._matches(source, ("**",))
        elif glob.escape(str(source)) != str(source):
            inside = self._matches(Path(), source.parts)
        else:
            hint = f" A camera is named as camera:{source}." if str(source).isdecimal() else ""
            raise UserError(f"{source}: no such file or folder.{hint}")
        if found := [path for path in sorted(inside) if self._is_readable_kind(path)]:
            return found
        problem = f"{source} holds no images or videos ({' '.join(sorted(_SUFFIXES))})."
        raise UserError(" ".join([problem, *self.take_notes()]))

    def _matches(self, folder: Path, pattern: tuple[str, ...]) -> Iterator[Path]:
        """As `glob`, whose `**` would go round a loop of links."""
        if not pattern:
            yield from [] if folder.is_dir() else [folder]
        elif pattern[0] != "**":
            for match in glob.iglob(pattern[0], root_dir=folder):  # noqa: PTH207
                yield from self._matches(folder / match, pattern[1:])
        elif folder.is_dir():
            for inner, files in self._walk(folder, set()):
                yield from self._matches(inner, pattern[1:]) if pattern[1:] else files

    def _walk(self, folder: Path, entered: set[Path]) -> Iterator[tuple[Path, list[Path]]]:
        """Each folder and its files. Links are followed, but not upwards, or to a folder twice."""
        entered.add(folder.resolve())
        try:
            inside = sorted(folder.iterdir())
        except OSError as error:
            self._pass_over(folder, str(error.strerror).lower())
            return
        folders = {path for path in inside if path.is_dir()}
        yield folder, [path for path in inside if path not in folders]
        for path in sorted(folders, key=lambda path: (path.is_symlink(), path)):
            if path.name.startswith("."):
                self._pass_over(path, "hidden")
            elif path.resolve() in entered or folder.resolve().is_relative_to(path.resolve()):
                self._pass_over(path, "it leads back to another folder")
            else:
                yield from self._walk(path, entered)

    def _is_readable_kind(self, path: Path) -> bool:
        suffix = path.suffix.lower()
        if path.name.startswith("."):
            if suffix in _SUFFIXES and not path.name.startswith("._"):  # macOS's litter
                self._pass_over(path, "hidden")
            return False
        if suffix not in _SUFFIXES and suffix not in _NEVER_PICTURES:
            self._pass_over(path, f"{suffix or 'no suffix'} is not a kind that smallobj reads")
        return suffix in _SUFFIXES

    def _is_ours(self, path: Path) -> bool:
        """Whether it is a picture that we drew, by the ledger of a folder above it."""
        real = Path(os.path.realpath(path))
        for folder in real.parents:
            if folder not in self._outputs:
                has_ledger = os.access(folder / LEDGER, os.R_OK)
                self._outputs[folder] = OutputFolder(folder) if has_ledger else None
            output = self._outputs[folder]
            if output and output.is_ours(real.relative_to(folder).as_posix()):
                self._pass_over(path, "drawn by smallobj")
                return True
        return False

    def _without_raw_twins(self, paths: list[Path]) -> list[Path]:
        """A camera may save each shot both raw and as a JPEG. Its objects count once."""
        developed = {p.with_suffix("") for p in paths if p.suffix.lower() in IMAGE_SUFFIXES}
        kept = []
        for path in paths:
            if path.suffix.lower() == RAW_SUFFIX and path.with_suffix("") in developed:
                self._pass_over(path, "the raw copy of a picture beside it")
            else:
                kept.append(path)
        return kept
