"""Tells which photos a dataset lacks, and puts them there."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core import sidecars
from ...core.headers import RAW_SUFFIX, image_header, image_size_wh
from ...core.images import is_raster, read_image, write_image
from ...errors import UserError
from ...formats.layout import Findings
from ...formats.reading import ORIGINALS, composed
from ...outputs import digest
from .folder import LabelFolder
from .places import Places

_MOST_PIXELS = 2**28  # both tools draw in a browser, which takes a gigabyte to show as many
_SHOWN_BY_NEITHER_TOOL = ORIGINALS | {RAW_SUFFIX}
_OVERWRITTEN = "linked photos that were overwritten after their labels were edited, so check those"


class Photo(NamedTuple):
    """A file, what tells it from others wherever it is moved, and its image in the dataset."""

    path: Path
    identity: str
    image: str


def new_photos(
    paths: Sequence[Path],
    places: Places,
    folder: LabelFolder,
    findings: Findings,
    failures: list[UserError],
) -> list[Photo]:
    """Those that the dataset lacks. One that it had before gets its old place, and its labels."""
    known = folder.images_by_photo()
    links = {_inode(folder.path / image): image for image in folder.images()}
    photos: dict[str, Photo] = {}
    for path in paths:
        try:
            _check_size(path)
            content = digest(path)
            identity = f"{content} {composed(path.name)}"
            if image := links.get(_inode(path)):
                if not folder.history[image][-1].photo.startswith(content):
                    findings.note(_OVERWRITTEN, path, folder.is_edited(image))
                    photos[identity] = Photo(path, identity, image)
                continue
            if identity not in known:
                known[identity] = places.for_photo(path, _saved_anew_as(path) or path.suffix)
            if not (folder.path / known[identity]).exists():
                photos.setdefault(identity, Photo(path, identity, known[identity]))
        except (UserError, OSError) as error:
            failures.append(UserError(error))
    return list(photos.values())


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_size(path: Path) -> None:
    width, height = image_size_wh(path) if is_raster(path) else (0, 0)
    if width * height > _MOST_PIXELS:
        raise UserError(
            f"{path} has {width:,} × {height:,} pixels, and `label` takes up to {_MOST_PIXELS:,}, "
            "since a labelling tool shows an image whole. Cut it into tiles, as with "
            "`gdal_retile -ps 2048 2048 -targetDir tiles`, and label those."
        )


def _saved_anew_as(path: Path) -> str | None:
    """A suffix, if the tools would not show the file, or browsers might not turn it upright."""
    suffix = path.suffix.lower()
    if suffix in _SHOWN_BY_NEITHER_TOOL:
        return ".jpg"
    return ".png" if suffix in (".png", ".webp") and image_header(path)[1] != 1 else None


def put_in_place(photo: Photo, dataset: Path, findings: Findings) -> None:
    """A hard link or a copy, which still shows what was labelled when a memory card is reused."""
    target = dataset / photo.image
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = dataset / f".smallobj-partial{target.suffix}"
    if _saved_anew_as(photo.path):
        write_image(scratch, read_image(photo.path))
        findings.note("photos saved anew, so that labelling tools show them", photo.path)
    else:
        _copy_sidecars(photo.path, target)
        try:
            target.hardlink_to(photo.path.resolve())
            return
        except OSError as error:
            shutil.copyfile(photo.path, scratch)
            findings.note(f"photos copied, as no link could be made ({error.strerror})", photo.path)
    scratch.replace(target)


def _copy_sidecars(photo: Path, target: Path) -> None:
    """Without them it would be trained on, and labelled again, at another scale or unmasked."""
    suffixes = (cased for each in sidecars.SIDECAR_SUFFIXES for cased in (each, each.upper()))
    by_stem = filter(os.path.isfile, map(photo.with_suffix, suffixes))
    for file in (*by_stem, *sidecars.metadata_files(photo), *sidecars.masks_and_overviews(photo)):
        shutil.copyfile(file, target.with_name(target.stem + file.name.removeprefix(photo.stem)))
