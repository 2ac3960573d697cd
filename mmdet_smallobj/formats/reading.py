"""Folder listings and text, for all readers."""

import json
import os
import unicodedata
from collections.abc import Callable, Collection
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UserError

PREDICTIONS_MARKER = ".smallobj-predictions"
_MOST_TEXT_MIB, _MOST_JSON_MIB = 64, 4096
_DEEPEST = 8
T = TypeVar("T")


def is_wanted(name: str, suffixes: Collection[str]) -> bool:
    """Whether the file has one of `suffixes`, in any case, and is not hidden litter like `._x`."""
    return name[name.rfind(".") :].lower() in suffixes and not name.startswith(".")


def composed(text: str) -> str:
    """macOS stores an accent in a file's name apart from its letter, and label files do not."""
    return unicodedata.normalize("NFC", text)


def files_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The wanted files of a folder, in order of name. A folder that is not there has none."""
    found: dict[str, Path] = {}
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():  # noqa: PTH208
        if is_wanted(name, suffixes):
            if (stem := composed(name.rpartition(".")[0])) in found:
                raise UserError(f"{found[stem]} and {name} share a name. Remove one.")
            found[stem] = folder / name
    return found


class Tree:
    """The files under a folder and its links, but for litter and our own output."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: dict[Path, list[str]] = {}
        for top, folders, names in os.walk(root, followlinks=True):
            here = Path(top)
            loops = here.is_symlink() and here.parent.resolve().is_relative_to(here.resolve())
            if loops or PREDICTIONS_MARKER in names or len(here.parts) > len(root.parts) + _DEEPEST:
                folders.clear()
                continue
            folders[:] = sorted(
                f for f in folders if not f.startswith((".", "__MACOSX", "work_dirs"))
            )
            self.folders[here] = sorted(names)

    def files(self, suffixes: Collection[str], each: int | None = None) -> list[Path]:
        """Those with the suffixes, or only the first few of `each` folder."""
        return [
            folder / name
            for folder, names in self.folders.items()
            for name in [n for n in names if is_wanted(n, suffixes)][:each]
        ]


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


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def read_lines(path: Path) -> list[str]:
    return read_text(path).rstrip("\x1a").splitlines()


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path, _MOST_JSON_MIB))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as JSON in UTF-8: {error}.") from None


def opening(path: Path, size: int) -> bytes:
    """A file's first bytes, to tell its kind by. ASCII reads the same in UTF-16 this way."""
    with path.open("rb") as file:
        return file.read(size).replace(b"\0", b"")


def until_edited(parse: Callable[[Path], T]) -> Callable[[Path], T]:
    """Parse a file once in this process, unless it changes."""
    cached = lru_cache(2**17)(lambda path, *stamp: parse(path))

    @wraps(parse)
    def read(path: Path) -> T:
        status = path.stat()
        return cached(path, status.st_ino, status.st_size, status.st_ctime_ns)

    return read
