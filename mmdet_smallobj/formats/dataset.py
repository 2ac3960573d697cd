"""Recognises a dataset's format, and reads its splits."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os.path import commonpath
from pathlib import Path

import numpy as np

from ..core.records import Record
from ..errors import UserError
from . import splits
from .blocks import image_name, is_large
from .ground import place_of
from .ground_hold_out import hold_out_ground
from .hold_out import Parts, hold_out, hold_out_by_name
from .layout import Findings, Layout, find_class
from .reading import Tree
from .table import LABEL_FILES


@dataclass(frozen=True)
class Dataset:
    """A folder or file in one of the table's formats. `findings` grows as it is read."""

    root: Path
    format: str
    layout: Layout
    findings: Findings

    def usual_splits(self, train: str | None = None, val: str | None = None) -> tuple[str, ...]:
        """What to train, validate and test on. A part is held out if nothing else can validate.

        A test split validates only if `val` names it.
        """
        benchmark, names = self.layout.benchmark, list(self.layout.splits)
        if val:
            return train or self._training_beside(val), val, val
        train = train or (benchmark[0] if benchmark else "train")
        has_val, has_test = (role in map(splits.role, names) for role in ("val", "test"))
        if has_val and not splits.takes_in_val(train, names):
            val = "val"
        elif twin := splits.held_out_twin(train):
            val = twin
        else:
            rule = splits.BY_NAME if benchmark else ""
            train, val = train + splits.KEPT + rule, train + splits.HELD_OUT + rule
        if benchmark and has_test:
            return train, val, benchmark[1]
        return train, val, "test" if has_test and val != "val" else val

    def _training_beside(self, val: str) -> str:
        """The usual training split, or as much of it as leaves `val` out."""
        if splits.is_held_out(val):
            return val.replace(splits.HELD_OUT, splits.KEPT)
        benchmark = self.layout.benchmark
        return benchmark[0] if benchmark and splits.role(val) != "val" else "train"

    def read(self, split: str, classes: Sequence[str] | None = None) -> list[Record]:
        """A split by its name or role, with labels that count through `classes` if given."""
        names = splits.splits_in(split, list(self.layout.splits), self.root)
        records = _named_apart([r for each in names for r in self.layout.splits[each]()])
        if self.layout.on_ground and len(names) > 1:  # one image may be in several lists
            records = list({record.name: record for record in records}.values())
        if not records:
            raise UserError(f"The {splits.whole_split(split)} split of {self.root} has no images.")
        records = self.part(split, records)
        if self.layout.unabridged:
            records = self._without_ignored(records)
        if classes is None or tuple(classes) == self.layout.classes:
            return records
        if self.layout.nameless and len(classes) == 1:
            return records
        return self._relabelled(records, list(classes))

    def part(self, split: str, records: list[Record]) -> list[Record]:
        """Those of a whole split's records that `split`, such as `train:kept`, names."""
        if split == splits.whole_split(split):
            return records
        rule = self._hold_out_rule(split, records)
        kept, held, unit = rule(records)
        if not splits.is_held_out(split):
            return kept
        self.findings.note(f"images held out of training, as {unit}", held[0].name, len(held))
        return held

    def _hold_out_rule(self, split: str, records: list[Record]) -> Callable[[list[Record]], Parts]:
        if split.endswith(splits.BY_NAME):
            return hold_out_by_name
        is_one_large = len(records) == 1 and records[0].image and is_large(records[0])
        if is_one_large or any(record.window for record in records):
            return hold_out_ground
        are_placed = (record.image and place_of(record.image) for record in records)
        return hold_out_ground if self.layout.on_ground and all(are_placed) else hold_out

    def _without_ignored(self, records: list[Record]) -> list[Record]:
        """The objects of ignored classes become regions."""
        kept = {name: label for label, name in enumerate(self.layout.classes)}
        table = np.array([kept.get(name, -1) for name in self.layout.numbered.classes])
        abridged = []
        for record in records:
            labels = table[record.labels]
            regions = np.vstack([record.regions, record.boxes[labels < 0]])
            self.findings.note("labels of ignored classes", record.name, (labels < 0).sum())
            abridged.append(replace(record, labels=labels, regions=regions).only(labels >= 0))
        return abridged

    def _relabelled(self, records: list[Record], classes: list[str]) -> list[Record]:
        """To more classes, fewer, or another order. Both more and fewer is likely a misspelling."""
        own = self.layout.classes
        spare = [name for name in own if find_class(name, classes) < 0]
        unknown = [name for name in classes if find_class(name, self.layout.numbered.classes) < 0]
        if spare and unknown:
            raise UserError(
                f"The model has the class {unknown[0]!r}, and {self.root} does not: it has "
                f"{', '.join(own)}.{_hint(unknown[0], spare)} Use the same names in both."
            )
        table = np.array([find_class(name, classes) for name in own], int)
        for label, name in enumerate(own):  # of two spellings, the one that is asked for wins
            if name not in classes and table[label] >= 0 and classes[table[label]] in own:
                table[label] = -1
        relabelled = []
        for record in records:
            keep = table[record.labels] >= 0
            self.findings.note("objects of other classes, left out", record.name, (~keep).sum())
            relabelled.append(replace(record.only(keep), labels=table[record.labels[keep]]))
        return relabelled


def _hint(name: str, classes: Sequence[str]) -> str:
    folded = {other.casefold(): other for other in classes}
    return "".join(f" Is it {folded[n]!r}?" for n in get_close_matches(name.casefold(), folded, 1))


def _named_apart(records: list[Record]) -> list[Record]:
    """Images that share a stem, in different folders, get those folders in their names."""
    counts = Counter(name for name, _ in {(image_name(r), r.image) for r in records})
    clashing = {record.image for record in records if counts[image_name(record)] > 1} - {None}
    top = commonpath([image.absolute().parent for image in clashing if image]) if clashing else ""

    def renamed(record: Record, image: Path) -> Record:
        corner = record.name.removeprefix(image_name(record))
        return replace(record, name=image.absolute().relative_to(top).as_posix() + corner)

    return [renamed(r, r.image) if r.image and r.image in clashing else r for r in records]


def open_dataset(
    root: str | Path,
    data_format: str | None = None,
    findings: Findings | None = None,
    ignore_classes: Sequence[str] | None = (),
    class_column: str | None = None,
    aoi: str | Path | None = None,
) -> Dataset:
    """Recognise the dataset, and read as much as gives its classes and splits.

    Args:
        ignore_classes: labels that are neither objects nor background. They become `regions`.
        class_column: the column of a layer or table that holds the class.
        aoi: the file or layer whose polygons mark the ground that is labelled, or "all".
    """
    root, findings = Path(root), findings or Findings()
    if not root.exists():
        raise UserError(
            f"{root}: no such file or folder. Name a dataset, as in `--data path/to/VisDrone`."
        )
    if data_format not in (None, *LABEL_FILES):
        known = ", ".join(LABEL_FILES)
        raise UserError(f"`data_format` is one of {known}, but got {data_format!r}.")
    top = root if root.is_dir() else root.absolute().parent
    tree = Tree(top.parent if root.is_file() and top.name.lower() == "annotations" else top)
    root = root.absolute() if root.is_file() else root
    data_format = _detect(root, tree, [data_format] if data_format else [*LABEL_FILES], findings)
    options = {"class_column": class_column, "aoi": aoi}
    options = {name: str(value) for name, value in options.items() if value is not None}
    if spare := sorted(options.keys() - LABEL_FILES[data_format].options):
        option = "--" + spare[0].replace("_", "-")
        raise UserError(f"{root} has labels as {data_format}, which have no use for {option}.")
    layout = LABEL_FILES[data_format].open_layout(root, tree, findings, **options)
    if ignore_classes:
        ignored = [ignore_classes] if isinstance(ignore_classes, str) else ignore_classes
        layout = _abridged(layout, list(map(str, ignored)), root)
    return Dataset(root, data_format, layout, findings)


def _abridged(layout: Layout, ignored: Sequence[str], root: Path) -> Layout:
    for name in ignored:
        if name not in layout.classes:
            raise UserError(
                f"{root} has no class {name!r} to ignore: it has {', '.join(layout.classes)}."
                + _hint(name, layout.classes)
            )
    kept = [label for label, name in enumerate(layout.classes) if name not in ignored]
    if not kept:
        raise UserError(f"Every class of {root} is ignored. Leave at least one.")
    ids = layout.category_ids and tuple(layout.category_ids[label] for label in kept)
    classes = tuple(layout.classes[label] for label in kept)
    return replace(layout, classes=classes, category_ids=ids, unabridged=layout)


def _detect(root: Path, tree: Tree, names: list[str], findings: Findings) -> str:
    found = {}
    for name in names:
        if paths := LABEL_FILES[name].evidence(root, tree):
            found[name], download = paths[0], LABEL_FILES[name].download
            if download and any(f.startswith(download) for f in paths[0].resolve().parts[-4:]):
                return name
    first = min((LABEL_FILES[name].rank for name in found), default=0)
    firm = [name for name in found if LABEL_FILES[name].rank == first]
    if len(firm) > 1:
        listing = " and ".join(f"{name} ({path})" for name, path in found.items())
        raise UserError(f"{root} has labels as {listing}. Choose one with --data-format.")
    for name in found.keys() - firm:
        findings.note(f"other sets of labels, which --data-format {name} reads", found[name])
    return firm[0] if firm else _last_resort(root, tree, names)


def _last_resort(root: Path, tree: Tree, names: list[str]) -> str:
    for name in reversed(names):  # the table starts with the formats that accept the most
        accepts = LABEL_FILES[name].last_resort
        if accepts and accepts(root, tree):
            return name
    expected = "; ".join(LABEL_FILES[name].looks_like for name in names)
    raise UserError(f"{root} is not a dataset in a known layout. Expected any of: {expected}.")


def read_split(root: str | Path, split: str) -> list[Record]:
    return open_dataset(root).read(split)
