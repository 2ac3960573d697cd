"""Folder listings and text, for all readers."""

import json
import os
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, wraps
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..core.headers import IMAGE_SUFFIXES
from ..errors import UserError
from ..outputs import LEDGER, OutputFolder

MOST_LISTING_MIB = 4096  # for a file that holds a whole split's labels
_MOST_TEXT_MIB = 64
DEEPEST = 8
SKIPPED_FOLDERS = (".", "__MACOSX", "work_dirs")  # by how their names begin
ORIGINALS = frozenset({".heic", ".heif"})


def is_wanted(name: str, suffixes: Collection[str]) -> bool:
    """Whether the file has one of `suffixes`, in any case, and is not hidden litter like `._x`."""
    return name[name.rfind(".") :].lower() in suffixes and not name.startswith(".")


def _wanted(names: list[str], suffixes: Collection[str]) -> list[str]:
    """A phone's original often lies beside the JPEG that was made from it for labelling."""
    names = [name for name in names if is_wanted(name, suffixes)]
    if ORIGINALS.isdisjoint(suffixes):
        return names
    originals = {name for name in names if is_wanted(name, ORIGINALS)}
    stems = {name.rpartition(".")[0] for name in names if name not in originals}
    return [name for name in names if name not in originals or name.rpartition(".")[0] not in stems]


def composed(text: str) -> str:
    """macOS stores an accent in a file's name apart from its letter, and label files do not."""
    return unicodedata.normalize("NFC", text)


def files_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The wanted files of a folder, in order of name. A folder that is not there has none."""
    found: dict[str, Path] = {}
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    for name in _wanted(names, suffixes):
        if (stem := composed(name.rpartition(".")[0])) in found:
            raise UserError(f"{found[stem]} and {name} share a name. Remove one.")
        found[stem] = folder / name
    return found


class Tree:
    """The files under a folder and its links, but for litter and the pictures that we drew."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: dict[Path, list[str]] = {}
        for top, folders, names in os.walk(root, followlinks=True):
            here = Path(top)
            loops = here.is_symlink() and here.parent.resolve().is_relative_to(here.resolve())
            if loops or len(here.parts) > len(root.parts) + DEEPEST:
                folders.clear()
                continue
            folders[:] = sorted(f for f in folders if not f.startswith(SKIPPED_FOLDERS))
            self.folders[here] = sorted(names)

    def files(self, suffixes: Collection[str], each: int | None = None) -> list[Path]:
        """Those with the suffixes, or only the first few of `each` folder."""
        drawn = () if IMAGE_SUFFIXES.isdisjoint(suffixes) else self._drawn
        paths = (
            folder / name
            for folder, names in self.folders.items()
            for name in _wanted(names, suffixes)[:each]
        )
        return [path for path in paths if path not in drawn]

    @cached_property
    def _drawn(self) -> set[Path]:
        """The pictures that the ledger of a folder above them vouches for."""
        drawn: set[Path] = set()
        for folder, names in self.folders.items():
            if ledgers_over(folder):
                pictures = (folder / name for name in names if is_wanted(name, IMAGE_SUFFIXES))
                drawn.update(path for path in pictures if path.is_file() and is_ours(path))
        return drawn


def files_by_name(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """As `files_by_stem`, with the files of inner folders too, under names such as `day1/a`."""
    return {
        composed((inner.relative_to(folder) / stem).as_posix()): path
        for inner in Tree(folder).folders
        for stem, path in files_by_stem(inner, suffixes).items()
    }


def read_bytes(path: Path, most_mib: int = _MOST_TEXT_MIB) -> bytes:
    if path.stat().st_size > most_mib * 2**20:
        raise UserError(f"{path} is over the limit of {most_mib} MiB for such a file.")
    return path.read_bytes()


def read_text(path: Path, most_mib: int = _MOST_TEXT_MIB) -> str:
    try:
        return read_bytes(path, most_mib).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def read_lines(path: Path) -> list[str]:
    return read_text(path).rstrip("\x1a").splitlines()


def read_rows[T](path: Path, parse: Callable[[list[str]], T]) -> list[T]:
    """Parse the words of each line that has any, and name the line of any ValueError."""
    rows = []
    for number, line in enumerate(read_lines(path), start=1):
        try:
            if fields := line.split():
                rows.append(parse(fields))
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}, but got {line[:80]!r}.") from None
    return rows


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path, MOST_LISTING_MIB))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as JSON in UTF-8: {error}.") from None


@contextmanager
def entries(path: Path, items: Any, kind: str) -> Iterator[Iterator[dict[str, Any]]]:
    """Go through a JSON list, and name the entry that any mistake is in."""
    if not isinstance(items, list):
        raise UserError(f"{path} has no list of {kind}.")
    place = 0

    def counted() -> Iterator[dict[str, Any]]:
        nonlocal place
        for item in items:
            place += 1
            yield item

    try:
        yield counted()
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        shown = json.dumps(items[place - 1])[:120]
        raise UserError(f"{path}, entry {place} of the {kind}: {problem}: {shown}") from None


def load_xml(path: Path, tag: str, most_mib: int = _MOST_TEXT_MIB) -> ElementTree.Element:
    """The outermost element, which must be a `tag`."""
    try:
        element = ElementTree.fromstring(read_bytes(path, most_mib).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML: {error}.") from error
    if element.tag != tag:
        raise UserError(f"{path}: expected an <{tag}>, but got <{element.tag}>.")
    return element


def opening(path: Path, size: int) -> bytes:
    """A file's first bytes, to tell its kind by. ASCII reads the same in UTF-16 this way."""
    with path.open("rb") as file:
        return file.read(size).replace(b"\0", b"")


def until_edited[T](parse: Callable[..., T]) -> Callable[..., T]:
    """Parse a file, its first argument, once in this process, unless it changes."""
    cached = lru_cache(2**17)(lambda stamp, *arguments: parse(*arguments))

    @wraps(parse)
    def read(path: Path, *arguments: Hashable) -> T:
        status = path.stat()
        return cached((status.st_ino, status.st_size, status.st_ctime_ns), path, *arguments)

    return read


def ledgers_over(folder: Path) -> list[Path]:
    full = folder.absolute()
    return [top / LEDGER for top in (full, *full.parents) if os.access(top / LEDGER, os.R_OK)]


@until_edited
def _output_folder(ledger: Path) -> OutputFolder:
    return OutputFolder(ledger.parent)


@until_edited
def is_ours(path: Path) -> bool:
    """Whether the ledger of a folder above the file says that it is just as we wrote it."""
    outputs = map(_output_folder, ledgers_over(path.parent))
    return any(out.is_ours(path.absolute().relative_to(out.path).as_posix()) for out in outputs)
