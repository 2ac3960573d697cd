"""Tells splits, and their kept and held-out parts, by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import UserError

EVERYTHING, KEPT, HELD_OUT = "all", ":kept", ":held-out"
BY_NAME = "-by-name"  # after either part: each image's name decides, and not its flight
_PART = re.compile(f"({KEPT}|{HELD_OUT})({BY_NAME})?$")
_ROLE = re.compile(r"(?<![a-z])(train|val|test)(?:val|ing|id|idation|set)?(?![a-z])")


def role(name: str) -> str | None:
    """Train, val or test, from a name such as valid, train2017 or instances_Test."""
    return next(reversed(_ROLE.findall(name.lower())), None)


def whole_split(split: str) -> str:
    """`train` for `train:kept`, for any other part of it, and for itself."""
    return _PART.sub("", split)


def is_part(split: str | None) -> bool:
    """Whether it names the kept or the held-out part of a split."""
    return split is not None and whole_split(split) != split


def held_out_twin(split: str) -> str | None:
    """The part that was held out of `split`, or None if that is not a kept part."""
    part = _PART.search(split)
    return whole_split(split) + HELD_OUT + (part[2] or "") if part and part[1] == KEPT else None


def is_held_out(split: str) -> bool:
    return split.removesuffix(BY_NAME).endswith(HELD_OUT)


def split_of(path: Path, root: Path) -> str | None:
    """The name of the folder that says which split a file is in. It may be the root itself."""
    folders = (root.resolve().name, *path.relative_to(root).parts[:-1])
    plain = (name for name in folders[:1] if _ROLE.fullmatch(name.lower()))
    return next((name for name in reversed(folders[1:]) if role(name)), None) or next(plain, None)


def by_split(paths: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    groups, names = defaultdict(list), {}
    for path in paths:
        if path.parent not in names:
            names[path.parent] = split_of(path, root) or "default"
        groups[names[path.parent]].append(path)
    return groups


def _meanings(name: str, splits: Sequence[str]) -> list[str]:
    if name in splits:
        return [name]
    fitting = [split for split in splits if role(split) == name]
    if name == "train":
        unnamed = [split for split in splits if not role(split)]
        return [split for split in fitting if "trainval" not in split] or fitting or unnamed
    stands_alone = len(splits) == 1 and role(splits[0]) != "train"
    return [*splits] if name in ("val", "test") and stands_alone else fitting


def takes_in_val(train: str, splits: Sequence[str]) -> bool:
    """Whether training on `train` would take in the validation split too."""
    name = whole_split(train)
    return name == EVERYTHING or any("trainval" in each.lower() for each in _meanings(name, splits))


def splits_in(split: str, splits: Sequence[str], root: Path) -> list[str]:
    """The whole splits that `split` is, or is a part of."""
    name = whole_split(split)
    return [*splits] if name == EVERYTHING and name not in splits else [_choose(name, splits, root)]


def _choose(name: str, splits: Sequence[str], root: Path) -> str:
    """The split that `name` means: itself or, for train, val and test, the one with that role."""
    fitting = _meanings(name, splits)
    if len(fitting) == 1:
        return fitting[0]
    option = {"train": "--train-split", "val": "--val-split"}.get(role(name) or "", "--split")
    problem = f"{len(fitting)} splits that may be {name}" if fitting else f"no {name} split"
    raise UserError(
        f"{root} has {problem} (found: {', '.join(splits) or 'none'}). Name one with {option}, "
        "or give the folder that holds them all as --data."
    )
