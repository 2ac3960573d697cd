"""Splits that files such as train.txt give, with an image's name on each line."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from ..core.headers import IMAGE_SUFFIXES
from ..errors import UserError
from .layout import Findings
from .reading import Tree, composed, is_wanted, read_lines
from .splits import by_split, role

_LIST_FOLDERS = ("splits", "split", "lists", "imagesets")


def image_splits(tree: Tree, findings: Findings) -> tuple[dict[str, list[Path]], bool]:
    """Each split's images, and whether lists name them. Without lists, the folders decide."""
    images = tree.files(IMAGE_SUFFIXES)
    by_stem = defaultdict(list)
    for image in images:
        by_stem[composed(image.stem)].append(image)
    lists = [
        path
        for path in tree.files({".txt"})
        if role(path.stem)
        and (path.parent == tree.root or path.parent.name.lower() in _LIST_FOLDERS)
    ]
    splits = {path.stem: named for path in lists if (named := _named_in(path, by_stem, findings))}
    if not splits:
        return by_split(images, tree.root), False
    for image in sorted(set(images).difference(*splits.values())):
        findings.note("images that no split lists, left out", image)
    for name in splits:
        if role(name) == "val" and (train := _training_twin(name)) in splits:
            shared = set(splits[name]).intersection(splits[train])
            for image in sorted(shared):
                findings.note(f"images that {train} lists too, left out of {name}", image)
            splits[name] = [image for image in splits[name] if image not in shared]
    return {name: images for name, images in splits.items() if images}, True


def _training_twin(val: str) -> str:
    """train_north for val_north."""
    return val.replace("validation", "val").replace("valid", "val").replace("val", "train")


def _named_in(path: Path, by_stem: dict[str, list[Path]], findings: Findings) -> list[Path]:
    """A line is an image's name, with or without its suffix and its folders."""
    images = []
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        entry = PurePosixPath(composed(line.strip()).replace("\\", "/"))
        stem = entry.stem if is_wanted(entry.name, IMAGE_SUFFIXES) else entry.name
        namesakes = by_stem.get(stem, [])
        fitting = [image for image in namesakes if image.parent.name == entry.parent.name]
        if len(meant := fitting or namesakes) > 1:
            raise UserError(
                f"{entry} in {path} may be {meant[0]} or {meant[1]}. Put its folder before its "
                "name there."
            )
        findings.note("listed images that are not there", f"{path}, line {number}", not meant)
        images += meant
    return list(dict.fromkeys(images))
