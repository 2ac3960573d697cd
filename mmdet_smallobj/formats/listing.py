"""Finds the images of the formats in which one file lists the labels of many."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

from ..core.headers import IMAGE_SUFFIXES
from ..core.records import Record
from ..errors import UserError
from .layout import Findings, Layout, classes_of
from .pairing import NO_IMAGE, place
from .reading import Tree, composed
from .shapes import Drawing
from .splits import role, split_of

Listed = dict[Path, list[Record]]  # by label file. Each record's name is its image's path in there


class Images:
    """The images under a dataset's folder."""

    def __init__(self, tree: Tree, findings: Findings) -> None:
        self.tree, self.findings = tree, findings

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for image in self.tree.files(IMAGE_SUFFIXES):
            index[composed(image.name).casefold()].append(image)
        return index

    def attach(self, listed: Listed, split: str) -> list[Record]:
        """Put each record on its image. If none is there, the records stand alone."""
        found = [
            (source, record, image)
            for source, records in listed.items()
            for record, image in zip(records, self._find(records, source, split), strict=True)
        ]
        has_images = any(image for *_, image in found)
        records: list[Record] = []
        sources: dict[Path, Path] = {}
        for source, record, image in found:
            if image is None and has_images:
                self.findings.note(NO_IMAGE, f"{record.name} in {source}")
                continue
            if image and sources.setdefault(image, source) != source:
                raise UserError(
                    f"{sources[image]} and {source} both have labels for {image}. Give one of "
                    "them as the dataset."
                )
            named = replace(record, name=_path(record).stem)
            with self.findings.guard():
                records.append(place(named, image, source, self.findings))
        return records

    def _find(self, records: list[Record], source: Path, split: str) -> list[Path | None]:
        """Each path is relative to some folder, which the file does not state.

        So an image is the file with its name that shares most of its path, and then lies in its
        split.
        """

        @cache
        def fit(folder: Path) -> int:
            named = split_of(folder / "image", self.tree.root)
            same = 0 if named is None else 1 if role(named) == role(split) else -1
            return same + (named == split) + folder.is_relative_to(source.parent)

        def rank(path: PurePosixPath, image: Path) -> tuple[int, int]:
            pairs = zip(path.parts[::-1], image.parts[::-1], strict=False)
            return sum(a == composed(b) for a, b in pairs), fit(image.parent)

        paths = list(map(_path, records))
        near = [self._by_name.get(path.name.casefold(), []) for path in paths]
        best_fit = max((fit(image.parent) for images in near for image in images), default=0)
        found: dict[Path, PurePosixPath] = {}
        chosen: list[Path | None] = []
        for path, images in zip(paths, near, strict=True):
            # Where the split has a folder of its own, a namesake in another is another picture.
            ranked = sorted((rank(path, image), image) for image in images)
            ranked = [pair for pair in ranked if pair[0][0] > 1 or pair[0][1] > best_fit - 2]
            if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
                raise UserError(
                    f"{path} in {source} may be {ranked[-2][1]} or {ranked[-1][1]}. Put its "
                    "folder before its name there."
                )
            image = ranked[-1][1] if ranked else None
            if image and found.setdefault(image, path) != path:
                raise UserError(f"{source} lists {found[image]} and {path}, but has one file.")
            chosen.append(image)
        return chosen


def _path(record: Record) -> PurePosixPath:
    return PurePosixPath(composed(record.name).replace("\\", "/"))


def split_of_file(path: Path, root: Path) -> str | None:
    """The split that a label file's own name or its folder's shows."""
    return path.stem if role(path.stem) else split_of(path, root)


def listed_layout(
    splits: dict[str, dict[Path, list[Drawing]]],
    stated: Sequence[str],
    tree: Tree,
    findings: Findings,
) -> Layout:
    """From each split's drawings, by label file. `stated` classes come first, and in order."""
    images = Images(tree, findings)
    lists = [drawings for files in splits.values() for drawings in files.values()]
    used = Counter(name for drawings in lists for drawing in drawings for name in drawing.names)
    classes = classes_of(used, stated)

    def read(split: str) -> list[Record]:
        listed = {
            path: [drawing.as_record(classes, path, findings) for drawing in drawings]
            for path, drawings in splits[split].items()
        }
        return images.attach(listed, split)

    return Layout(classes, {name: partial(read, name) for name in splits})
