"""Keeps a work directory to one run, and finds the checkpoint to go on from."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import UserError

INTERRUPTED, POINTER = "interrupted.pth", "last_checkpoint"


def _resumable(folder: Path) -> list[Path]:
    return [p for name in ("epoch_*.pth", "iter_*.pth", INTERRUPTED) for p in folder.glob(name)]


def latest_checkpoint(folder: Path) -> Path | None:
    """The one that `last_checkpoint` names, though the folder has moved.

    A kill or a full disk can leave that file empty, and then it is the newest.
    """
    pointer = folder / POINTER
    named = Path(pointer.read_text().strip() if pointer.exists() else "")
    newest = sorted(_resumable(folder), key=lambda path: -path.stat().st_mtime_ns)
    return next((path for path in (folder / named.name, *newest, named) if path.is_file()), None)


def check_free(folder: Path, resumed: str | Path | None) -> None:
    """A run may replace only the checkpoints that it goes on from."""
    own = resumed is not None and Path(resumed).resolve().parent == folder.resolve()
    if not own and (_resumable(folder) or (not resumed and (folder / "best.pth").exists())):
        raise UserError(
            f"{folder} already holds a run. Go on with it (--resume), choose another --work-dir, "
            "or delete it."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends, and forked workers don't inherit it."""
    with (folder / ".lock").open("w") as lock:
        with suppress(OSError):  # some network file systems have no locks
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise UserError(
                    f"Another job is training in {folder}. Choose another --work-dir."
                ) from None
        for partial in folder.glob(".*.partial"):  # of a save that was killed
            partial.unlink()
        yield
