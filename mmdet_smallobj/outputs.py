"""A user's folder that we write into. Only a file of ours that nobody has edited is replaced."""

import hashlib
import json
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import UserError
from .files import replacing

LEDGER = ".smallobj-written"


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class OutputFolder:
    """Keeps a hidden ledger, with one line for each file that was written.

    A line holds the file's name, its digest and its `author`, by which a command tells its own
    files from another command's.
    """

    def __init__(self, path: Path, author: str = "") -> None:
        self.path, self._author = path, author
        # A video leaves a file for each frame. A nameless database spills to disk as it grows.
        self._index = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._index.close)
        self._index.execute("CREATE TABLE written (name, digest, author, UNIQUE (name, digest))")
        with suppress(FileNotFoundError, NotADirectoryError), (path / LEDGER).open("rb") as ledger:
            for line in ledger:
                with suppress(ValueError):  # a kill cut it short, so its file was never placed
                    self._remember(*json.loads(line))

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, just as we wrote it."""
        query = "SELECT digest FROM written WHERE name = ?"
        written = self._index.execute(query, [json.dumps(name)]).fetchall()
        path = self.path / name
        return bool(written) and path.is_file() and (digest(path),) in written

    def names(self) -> Iterator[str]:
        """Each name that this author has written, whatever has become of the file."""
        query = "SELECT DISTINCT name FROM written WHERE author = ?"
        return (json.loads(name) for (name,) in self._index.execute(query, [self._author]))

    def check_free(self, names: Iterable[str]) -> None:
        """Call this before the work starts, so that a refusal changes nothing."""
        for name in names:
            if (self.path / name).exists() and not self.is_ours(name):
                raise UserError(
                    f"{self.path / name} was not written by smallobj, or has been edited since, "
                    "so it is not replaced. Choose another place for the output, or move the file."
                )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a scratch path that becomes the file `name` if the block finishes."""
        self.check_free([name])
        with replacing(self.path / name) as partial:
            yield partial
            self._record(name, partial)

    @contextmanager
    def writing_one_of_many(self, name: str) -> Iterator[Path]:
        """As `writing`, without waiting for the disk, and for one file of a kind at a time.

        Those in a folder share a scratch file, so the next one clears away what a kill has left.
        """
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".smallobj{path.suffix}.partial")
        try:
            yield partial
            self.check_free([name])
            self._record(name, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def write_text(self, name: str, pieces: Iterable[str]) -> None:
        """As one of many. A file name in the text that is not UTF-8 is written with escapes."""
        with (
            self.writing_one_of_many(name) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            file.writelines(pieces)

    def move(self, name: str, other: "OutputFolder") -> None:
        """Give a file of ours to another folder, in which it is still ours."""
        (other.path / name).parent.mkdir(parents=True, exist_ok=True)
        other._record(name, self.path / name)
        (self.path / name).replace(other.path / name)
        self._prune(name)

    def remove(self, name: str) -> None:
        """Delete a file, if it is ours."""
        if self.is_ours(name):
            (self.path / name).unlink()
            self._prune(name)

    def _prune(self, name: str) -> None:
        with suppress(OSError):  # at the first folder that holds something
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    def _record(self, name: str, content: Path) -> None:
        entry = name, digest(content), self._author
        with (self.path / LEDGER).open("a") as ledger:
            ledger.write(f"\n{json.dumps(entry)}")
        self._remember(*entry)

    def _remember(self, name: str, digest: str, author: str = "") -> None:
        row = json.dumps(name), digest, author  # JSON escapes a name that is not valid UTF-8
        self._index.execute("INSERT OR REPLACE INTO written VALUES (?, ?, ?)", row)
