"""Gives each photo its place among a dataset's images, and puts it there."""

import os
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...core.headers import RAW_SUFFIX, image_header
from ...core.images import read_image, write_image
from ...core.text import printable
from ...errors import UserError
from ...formats.hold_out import SAYS_NOTHING
from ...formats.layout import Findings
from ...formats.pairing import IMAGE_FOLDERS
from ...formats.reading import DEEPEST, ORIGINALS, SKIPPED_FOLDERS, composed
from ...outputs import digest
from .folder import LabelFolder, label_name

_SHOWN_BY_NEITHER_TOOL = ORIGINALS | {RAW_SUFFIX}
_OVERWRITTEN = "linked photos that were overwritten after their labels were edited, so check those"


class Photo(NamedTuple):
    """A file, what tells it from others wherever it is moved, and its image in the dataset."""

    path: Path
    identity: str
    image: str


def new_photos(
    paths: Sequence[Path],
    sources: Sequence[Path],
    folder: LabelFolder,
    findings: Findings,
    failures: list[UserError],
) -> list[Photo]:
    """Those that the dataset lacks. One that it had before gets its old place, and its labels."""
    known = {versions[-1].photo: image for image, versions in folder.history.items()}
    links = {_inode(folder.path / image): image for image in folder.images()}
    # Photos that share a stem would share a label file, as might those that differ in capitals.
    in_place = (path.relative_to(folder.path) for path in (folder.path / "images").rglob("*.*"))
    taken = {label_name(i).casefold() for i in (*folder.history, *map(Path.as_posix, in_place))}
    tops = set(map(_without_dots, sources))
    photos: dict[str, Photo] = {}
    for path in paths:
        try:
            content = digest(path)
            identity = f"{content} {composed(path.name)}"
            if image := links.get(_inode(path)):
                if not folder.history[image][-1].photo.startswith(content):
                    findings.note(_OVERWRITTEN, path, folder.is_edited(image))
                    photos[identity] = Photo(path, identity, image)
                continue
            if identity not in known:
                known[identity] = _free_name(_usual_name(path, tops), taken)
            if not (folder.path / known[identity]).exists():
                photos.setdefault(identity, Photo(path, identity, known[identity]))
        except (UserError, OSError) as error:
            failures.append(UserError(error))
    return list(photos.values())


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _without_dots(path: Path) -> Path:
    """Absolute, and under the name that the user knows, which a link's target may not have."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _usual_name(path: Path, tops: set[Path]) -> PurePosixPath:
    """From the folder that was named or, if that is such as DCIM, from the flight's above it."""
    full = _without_dots(path)
    top = next((folder for folder in reversed(full.parents) if folder in tops), full.parent)
    while SAYS_NOTHING.fullmatch(top.name):
        top = top.parent
    # Readers look for labels beside the innermost images/, and pass over some folders.
    folders = [
        f"_{name}" if name.startswith(SKIPPED_FOLDERS) else name
        for name in full.parent.relative_to(top.parent).parts
        if name.lower() not in IMAGE_FOLDERS
    ]
    parts = (*folders[1 - DEEPEST :], full.stem.lstrip(".") + (_saved_anew_as(path) or path.suffix))
    return PurePosixPath("images", *(composed(printable(p)).replace("\\", "_") for p in parts))


def _saved_anew_as(path: Path) -> str | None:
    """A suffix, if the tools would not show the file, or browsers might not turn it upright."""
    suffix = path.suffix.lower()
    if suffix in _SHOWN_BY_NEITHER_TOOL:
        return ".jpg"
    return ".png" if suffix in (".png", ".webp") and image_header(path)[1] != 1 else None


def _free_name(usual: PurePosixPath, taken: set[str]) -> str:
    names = (str(usual.with_stem(f"{usual.stem}-{n}") if n > 1 else usual) for n in count(1))
    name = next(name for name in names if label_name(name).casefold() not in taken)
    taken.add(label_name(name).casefold())
    return name


def put_in_place(photo: Photo, dataset: Path, findings: Findings) -> None:
    """A hard link or a copy, which still shows what was labelled when a memory card is reused."""
    target = dataset / photo.image
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = dataset / f".smallobj-partial{target.suffix}"
    if _saved_anew_as(photo.path):
        write_image(scratch, read_image(photo.path))
        findings.note("photos saved anew, so that labelling tools show them", photo.path)
    else:
        try:
            target.hardlink_to(photo.path.resolve())
            return
        except OSError as error:
            shutil.copyfile(photo.path, scratch)
            findings.note(f"photos copied, as no link could be made ({error.strerror})", photo.path)
    scratch.replace(target)
