"""Gives each photo and video frame its path among a dataset's images."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from ...core.text import printable
from ...formats.hold_out import SAYS_NOTHING
from ...formats.pairing import IMAGE_FOLDERS
from ...formats.reading import DEEPEST, SKIPPED_FOLDERS, composed
from .folder import LabelFolder, label_name


class Places:
    """Photos that share a stem would share a label file, as might those that differ in capitals.

    Args:
        sources: the files, folders and patterns that the user named.
    """

    def __init__(self, folder: LabelFolder, sources: Sequence[Path]) -> None:
        self._tops = set(map(_without_dots, sources))
        files = (folder.path / "images").rglob("*.*")
        in_place = (path.relative_to(folder.path).as_posix() for path in files)
        self._taken = {label_name(image).casefold() for image in (*folder.history, *in_place)}

    def for_photo(self, path: Path, suffix: str) -> str:
        return self._take(self._folders_of(path), path.stem, suffix)

    def for_frame(self, video: Path, number: int) -> str:
        """A video is a folder, so that training can hold it out whole."""
        folders = [*self._folders_of(video), video.stem]
        return self._take(folders, f"{video.stem}_{number:06}", ".jpg")

    def _folders_of(self, path: Path) -> tuple[str, ...]:
        """From the one that was named or, if that is such as DCIM, from the flight's above it."""
        full = _without_dots(path)
        top = next((each for each in reversed(full.parents) if each in self._tops), full.parent)
        while SAYS_NOTHING.fullmatch(top.name):
            top = top.parent
        return full.parent.relative_to(top.parent).parts

    def _take(self, folders: Sequence[str], stem: str, suffix: str) -> str:
        # Readers look for labels beside the innermost images/, and pass over some folders.
        readable = [
            f"_{name}" if name.startswith(SKIPPED_FOLDERS) else name
            for name in folders
            if name.lower() not in IMAGE_FOLDERS
        ]
        parts = (*readable[1 - DEEPEST :], stem.lstrip(".") + suffix)
        usual = PurePosixPath("images", *(composed(printable(p)).replace("\\", "_") for p in parts))
        names = (str(usual.with_stem(f"{usual.stem}-{n}") if n > 1 else usual) for n in count(1))
        name = next(name for name in names if label_name(name).casefold() not in self._taken)
        self._taken.add(label_name(name).casefold())
        return name


def _without_dots(path: Path) -> Path:
    """Absolute, and under the name that the user knows, which a link's target may not have."""
    return Path(os.path.abspath(path))  # noqa: PTH100
