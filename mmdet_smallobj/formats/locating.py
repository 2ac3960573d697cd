"""Follows the paths in a dataset's own files, which often come from another machine."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from ..core.headers import IMAGE_SUFFIXES
from ..errors import UserError
from .layout import Findings
from .pairing import IMAGE_FOLDERS, NO_IMAGE
from .reading import Tree, is_wanted, opening, read_lines
from .splits import role

ImageLists = dict[str, Callable[[], list[Path]]]  # by split


def _parts(entry: str) -> tuple[str, ...]:
    return PurePosixPath(entry.strip().replace("\\", "/")).parts


def _existing(folder: Path, parts: Sequence[str]) -> Path | None:
    """An accent may be stored with its letter or apart from it, whichever way it is listed."""
    forms = (parts, *([normalize(form, part) for part in parts] for form in ("NFC", "NFD")))
    return next(filter(Path.exists, (folder.joinpath(*form) for form in forms)), None)


def _shortest_tail(parts: Sequence[str]) -> int:
    """How many of a path's last parts tell which images it means, and so may never be dropped."""
    if is_wanted(parts[-1], IMAGE_SUFFIXES):  # as far as the folder that names its split
        return next((n for n in (2, 3) if len(parts) >= n and role(parts[-n])), 1)
    if PurePosixPath(parts[-1]).suffix:  # a list
        return 1
    says_little = parts[-1].lower() in IMAGE_FOLDERS or len(parts) > 2 or role(parts[0])
    return 2 if says_little else 1


def locate(entry: str, folders: Sequence[Path]) -> Path | None:
    """The path under one of `folders`, with as few of its leading parts dropped as can be."""
    if not (parts := _parts(entry)):
        return folders[0]
    if parts[0] == "..":  # Roboflow writes ../train/images for train/images
        tails = [parts[1:], parts]
    else:
        tails = [parts[start:] for start in range(max(len(parts) - _shortest_tail(parts), 0) + 1)]
    return next(filter(None, (_existing(f, tail) for tail in tails for f in folders)), None)


def moved_to(entry: str, folder: Path) -> list[Path]:
    """The folders that `entry` may mean now, seen from `folder`, the likeliest first."""
    parts = _parts(entry)
    return list(filter(None, (_existing(folder, parts[start:]) for start in range(len(parts)))))


def image_lists(
    entries: dict[str, object], source: Path, folders: Sequence[Path], findings: Findings
) -> ImageLists:
    """From what `source` says of each split. No image is both trained and validated on."""
    train = next((key for key in entries if key.lower() in ("train", "training")), None)
    val = next((key for key in entries if role(key) == "val"), None)

    real_folder = cache(Path.resolve)

    def real(image: Path) -> Path:
        return real_folder(image.parent) / image.name

    @cache
    def files(key: str | None) -> set[Path]:
        with suppress(UserError):  # it is raised when that split is read
            paths = _listed_images(entries[key], source, folders, Findings()) if key else ()
            return set(map(real, paths))
        return set()

    def repeats_training(key: str) -> bool:
        if train is None or key == train:
            return False
        is_val_as_train = key == val and bool(files(val)) and files(val) == files(train)
        return is_val_as_train or entries[key] == entries[train]

    def images(key: str) -> list[Path]:
        """Where training and validation overlap, the larger gives up what they share."""
        listed = _listed_images(entries[key], source, folders, findings)
        larger = max(train, val, key=lambda each: len(files(each)))
        if key != larger or val not in lists or not (shared := files(train) & files(val)):
            return listed
        what = "images that are listed for both training and validation, left out"
        findings.note(what, min(shared), len(shared))
        return [image for image in listed if real(image) not in shared]

    lists: ImageLists = {}
    for key in entries:
        if repeats_training(key):
            findings.note("splits that only repeat the training images, left out", key)
        else:
            lists[key] = partial(images, key)
    return lists


def lists_images(path: Path) -> bool:
    lines = opening(path, 999).decode(errors="replace").strip().splitlines()
    return bool(lines) and Path(lines[0].strip()).suffix.lower() in IMAGE_SUFFIXES


def _listed_images(
    entries: object, source: Path, folders: Sequence[Path], findings: Findings
) -> list[Path]:
    """The images that `source` names for a split: one by one, by their folder, or in lists."""
    paths: list[Any] = entries if isinstance(entries, list) else [entries]
    located = [_located(entry, source, folders) for entry in paths]
    meant = len(set(map(_parts, paths)))
    if len(set(located)) < meant:  # datasets that were moved together are still neighbours
        around = [*folders, source.absolute().parent.parent]
        located = [_located(entry, source, around) for entry in paths]
    if len(set(located)) < meant:
        raise UserError(f"{source} names {', '.join(paths)}, and not all are there. Correct them.")
    images: list[Path] = []
    for path in located:
        if path.is_dir():
            images += Tree(path).files(IMAGE_SUFFIXES)
        elif is_wanted(path.name, IMAGE_SUFFIXES):
            images.append(path)
        else:
            images += _read_list(path, folders, findings)
    return list(dict.fromkeys(images))


def _located(entry: object, source: Path, folders: Sequence[Path]) -> Path:
    if not isinstance(entry, str) or not (path := locate(entry, folders)):
        shown = entry if isinstance(entry, str) else "a nested list"
        raise UserError(f"{source} names {shown}, which is not there. Correct the path.")
    return path


def _read_list(path: Path, folders: Sequence[Path], findings: Findings) -> list[Path]:
    images = []
    for number, line in enumerate(read_lines(path), start=1):
        if image := line.strip() and locate(line, [path.parent, *folders]):
            images.append(image)
        elif line.strip():
            findings.note(NO_IMAGE, f"{path}, line {number}")
    return images
