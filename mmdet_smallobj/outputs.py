"""A user's folder that we write into. Only a file of ours that nobody has edited is replaced."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import UserError
from .files import replacing

LEDGER = ".smallobj-written"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class OutputFolder:
    """Keeps a hidden ledger, with one line for each file that was written: its name and digest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: set[tuple[str, ...]] = set()
        ledger = path / LEDGER
        for line in ledger.read_bytes().splitlines() if ledger.exists() else ():
            with suppress(ValueError):  # a kill cut the line short, so its file was never placed
                self._written.add(tuple(json.loads(line)))

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, just as we wrote it."""
        path = self.path / name
        return path.is_file() and (name, _digest(path)) in self._written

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
            entry = name, _digest(partial)
            with (self.path / LEDGER).open("a") as ledger:
                ledger.write(f"\n{json.dumps(entry)}")
            self._written.add(entry)
