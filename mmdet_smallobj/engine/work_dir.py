"""Keeps a work directory to one run, and finds the checkpoint to go on from."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import UserError

INTERRUPTED, POINTER = "interrupted.pth", "last_checkpoint"
BEST, METRICS = "best.pth", "metrics.json"


def default_for(config_file: str) -> Path:
    return Path("work_dirs", Path(config_file).stem)


def _nth(first: Path, number: int) -> Path:
    return first.with_name(f"{first.name}-{number}") if number > 1 else first


def new_folder(first: Path) -> Path:
    """Make the first of NAME, NAME-2, NAME-3 and so on that nobody else has made."""
    numbers = itertools.count(1)
    while True:
        with suppress(FileExistsError):
            (folder := _nth(first, next(numbers))).mkdir(parents=True)
            return folder


def numbered(first: Path, resume: str | None) -> Path:
    """Of NAME, NAME-2, NAME-3 and so on: the one to resume, or the one after the latest run's."""
    runs = {}
    for folder in first.parent.glob("*"):
        found = re.fullmatch(rf"{re.escape(first.name)}(?:-(\d+))?", folder.name)
        if found and holds_run(folder):
            runs[int(found[1] or 1)] = folder
    latest = max(runs, default=0)
    if resume == "auto":
        return runs.get(latest, first)
    own = (folder for folder in runs.values() if is_free_for(folder, resume))
    return next(own, _nth(first, latest + 1))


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


def holds_run(folder: Path) -> bool:
    return bool(_resumable(folder)) or (folder / BEST).exists()


def is_free_for(folder: Path, checkpoint: str | Path | None) -> bool:
    """Whether the folder holds no run, or the one that this checkpoint is from."""
    if not holds_run(folder):
        return True
    if checkpoint is None:
        return False
    path, latest = Path(checkpoint).resolve(), latest_checkpoint(folder)
    if latest is not None and path == latest.resolve():  # a hook's `out_dir` may be elsewhere
        return True
    return path.is_file() and path.parent == folder.resolve()


def check_free(folder: Path, resumed: str | Path | None) -> None:
    """A run may replace only the checkpoints that it goes on from."""
    if not is_free_for(folder, resumed):
        cure = "Go on with it (--resume), choose" if resumed is None else "Choose"
        other = "" if resumed is None else f", and {resumed} is not from it"
        raise UserError(
            f"{folder} already holds a run{other}. {cure} another --work-dir, or delete it."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / ".lock", blocking=False, fallback_to_soft=False))
        except Timeout:
            raise UserError(
                f"Another job is training in {folder}. Choose another --work-dir."
            ) from None
        except OSError:  # some network file systems have no locks
            pass
        for partial in folder.glob(".*.partial"):  # of a save that was killed
            partial.unlink()
        yield
