"""Follows the paths in a dataset's own files, which often come from another machine."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from ..core.images import IMAGE_SUFFIXES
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
    is_image = is_wanted(parts[-1], IMAGE_SUFFIXES)
    for length, part in enumerate(reversed(parts[-3 if is_image else -2 :]), start=1):
        if role(part) and not (is_image and length == 1):
            return length if length > 1 or len(parts) < 3 or "." in part else 2
    is_vague = parts[-1].lower() in IMAGE_FOLDERS or (len(parts) > 2 and "." not in parts[-1])
    return 2 if is_vague else 1


def locate(entry: str, folders: Sequence[Path]) -> Path | None:
    """The path under one of `folders`, with as few of its leading parts dropped as can be."""
    if not (parts := _parts(entry)):
        return folders[0]
    if parts[0] == "..":  # Roboflow writes ../train/images for train/images
        tails = [parts[1:], parts]
    else:
        tails = [parts[start:] for start in range(max(len(parts) - _shortest_tail(parts), 0) + 1)]
    is_absolute = parts[0] == "/" or parts[0].endswith(":")
    for tail in tails:
        # Datasets that were moved together are still neighbours.
        around = [folders[-1].absolute().parent] if is_absolute and len(tail) > 2 else []
        for folder in (*folders, *around):
            if path := _existing(folder, tail):
                return path
    return None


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

    @cache
    def files(key: str | None) -> set[Path]:
        with suppress(UserError):  # it is raised when that split is read
            paths = _listed_images(entries[key], source, folders, Findings()) if key else ()
            return set(map(Path.resolve, paths))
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
        return [image for image in listed if image.resolve() not in shared]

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
    located: dict[Path, str] = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        if not isinstance(entry, str) or not (path := locate(entry, folders)):
            shown = entry if isinstance(entry, str) else "a nested list"
            raise UserError(f"{source} names {shown}, which is not there. Correct the path.")
        if _parts(located.setdefault(path, entry)) != _parts(entry):
            raise UserError(
                f"{source} names {located[path]} and {entry}, but only {path} is there. Correct "
                "the paths."
            )
    images: list[Path] = []
    for path in located:
        if path.is_dir():
            images += Tree(path).files(IMAGE_SUFFIXES)
        elif is_wanted(path.name, IMAGE_SUFFIXES):
            images.append(path)
        else:
            images += _read_list(path, folders, findings)
    return list(dict.fromkeys(images))


def _read_list(path: Path, folders: Sequence[Path], findings: Findings) -> list[Path]:
    images = []
    for number, line in enumerate(read_lines(path), start=1):
        if image := line.strip() and locate(line, [path.parent, *folders]):
            images.append(image)
        elif line.strip():
            findings.note(NO_IMAGE, f"{path}, line {number}")
    return images
