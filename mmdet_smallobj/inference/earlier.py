"""Keeps an earlier run's results apart from a new run's, until the new run has redone them all."""

import itertools
from contextlib import suppress
from pathlib import Path

from ..outputs import LEDGER, OutputFolder
from .journal import JOURNAL, Journal

AUTHOR = "predict"
_EARLIER = "earlier"


def set_aside(folder: OutputFolder) -> Path | None:
    """Move what `predict` has left in the folder to `earlier/1`, or the next free number.

    That is then a run's folder like any other. Edited files are the user's, and stay.
    """
    places = (folder.path / _EARLIER / str(number) for number in itertools.count(1))
    aside = OutputFolder(next(place for place in places if not place.exists()), AUTHOR)
    if (folder.path / JOURNAL).exists():  # first, so that a run that is half moved is not resumed
        aside.path.mkdir(parents=True)
        (folder.path / JOURNAL).replace(aside.path / JOURNAL)
    for name in folder.names():
        if folder.is_ours(name):
            folder.move(name, aside)
    return aside.path if aside.path.exists() else None


def edited_files(folder: OutputFolder) -> list[Path]:
    """Earlier results that are still in the folder after `set_aside`."""
    return [folder.path / name for name in folder.names() if (folder.path / name).exists()]


def remove_redone(folder: OutputFolder, journal: Journal) -> None:
    """Delete each earlier run whose every image and file this run has made again."""
    images = {(new.file, *new.stamp): new.images for new in journal.sources.values()}
    for path in list(folder.path.glob(f"{_EARLIER}/*/{JOURNAL}")):
        sources = Journal(path.parent).load().sources.values()
        if any(images.get((old.file, *old.stamp), 0) < old.images for old in sources):
            continue
        earlier = OutputFolder(path.parent, AUTHOR)
        if all((folder.path / name).exists() and earlier.is_ours(name) for name in earlier.names()):
            path.unlink()
            for name in earlier.names():
                earlier.remove(name)
            (earlier.path / LEDGER).unlink(missing_ok=True)
            with suppress(OSError):  # if the user has put something there
                earlier.path.rmdir()
                earlier.path.parent.rmdir()
