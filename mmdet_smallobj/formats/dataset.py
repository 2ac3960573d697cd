"""Recognises a dataset's format, and reads its splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os.path import commonpath
from pathlib import Path

import numpy as np

from ..core.records import Record
from ..errors import UserError
from . import coco, splits, visdrone, voc, yolo
from .layout import Findings, Layout
from .reading import Tree

READERS = {"visdrone": visdrone, "voc": voc, "coco": coco, "yolo": yolo}
_DOWNLOADS = {"visdrone": "VisDrone2019-DET-", "voc": "VOC20"}  # conversions may lie beside them


@dataclass(frozen=True)
class Dataset:
    """A folder or file in one of the `READERS`' formats. `findings` grows as it is read."""

    root: Path
    format: str
    layout: Layout
    findings: Findings

    def usual_splits(self, train: str | None = None, val: str | None = None) -> tuple[str, ...]:
        """What to train, validate and test on. A part is held out if nothing else can validate."""
        train, roles = train or self.layout.usual[0], set(map(splits.role, self.layout.splits))
        if val or self.layout.usual[1] in roles or self.layout.usual[1] != "val":
            return train, val or self.layout.usual[1], val or self.layout.usual[1]
        held = train + splits.HELD_OUT
        return train + splits.KEPT, held, "test" if "test" in roles else held

    def read(self, split: str, classes: Sequence[str] | None = None) -> list[Record]:
        """A split by its name or role, with labels that count through `classes` if given."""
        name = split.removesuffix(splits.KEPT).removesuffix(splits.HELD_OUT)
        names = [*self.layout.splits]
        if name != splits.EVERYTHING or name in names:
            names = [splits.choose(name, names, self.root)]
        records = _named_apart([r for each in names for r in self.layout.splits[each]()])
        if not records:
            raise UserError(f"The {name} split of {self.root} has no images.")
        if name != split:
            records = splits.hold_out(records)[split.endswith(splits.HELD_OUT)]
        if classes is None or tuple(classes) == self.layout.classes:
            return records
        return self._relabelled(records, list(classes))

    def _relabelled(self, records: list[Record], classes: list[str]) -> list[Record]:
        """To more classes, fewer, or another order. Both more and fewer is likely a misspelling."""
        own = self.layout.classes
        spare, unknown = [n for n in own if n not in classes], [n for n in classes if n not in own]
        if spare and unknown:
            hint = "".join(f" Is it {n!r}?" for n in get_close_matches(unknown[0], spare, n=1))
            raise UserError(
                f"The model has the class {unknown[0]!r}, and {self.root} does not: it has "
                f"{', '.join(own)}.{hint} Use the same names in both."
            )
        table = np.array([classes.index(name) if name in classes else -1 for name in own])
        relabelled = []
        for record in records:
            keep = table[record.labels] >= 0
            self.findings.note("objects of other classes, left out", record.name, (~keep).sum())
            relabelled.append(replace(record.only(keep), labels=table[record.labels[keep]]))
        return relabelled


def _named_apart(records: list[Record]) -> list[Record]:
    """Images that share a stem, in different folders, get those folders in their names."""
    counts = Counter(record.name for record in records)
    clashing = [record.image for record in records if counts[record.name] > 1 and record.image]
    top = commonpath([image.absolute().parent for image in clashing]) if clashing else ""
    return [
        replace(record, name=record.image.absolute().relative_to(top).as_posix())
        if counts[record.name] > 1 and record.image
        else record
        for record in records
    ]


def open_dataset(
    root: str | Path,
    data_format: str | None = None,
    findings: Findings | None = None,
    ignore_classes: Sequence[str] = (),
) -> Dataset:
    root, findings = Path(root), findings or Findings()
    if not root.exists():
        raise UserError(
            f"{root}: no such file or folder. Name a dataset, as in `--data path/to/VisDrone`."
        )
    if data_format not in (None, *READERS):
        raise UserError(f"`data_format` is one of {', '.join(READERS)}, but got {data_format!r}.")
    top = root if root.is_dir() else root.absolute().parent
    tree = Tree(top.parent if root.is_file() and top.name.lower() == "annotations" else top)
    root = root.absolute() if root.is_file() else root
    data_format = _detect(root, tree, [data_format] if data_format else [*READERS])
    return Dataset(
        root, data_format, READERS[data_format].open_layout(root, tree, findings), findings
    )


def _detect(root: Path, tree: Tree, names: list[str]) -> str:
    found = {}
    for name in names:
        if paths := READERS[name].evidence(root, tree):
            found[name] = paths[0]
            folders = paths[0].resolve().parts[-4:]
            if name in _DOWNLOADS and any(f.startswith(_DOWNLOADS[name]) for f in folders):
                return name
    if len(found) > 1:
        listing = " and ".join(f"{name} ({path})" for name, path in found.items())
        raise UserError(f"{root} has labels as {listing}. Choose one with --data-format.")
    if not found:
        yolo.explain_nameless_labels(tree)
        if "visdrone" in names and visdrone.find_splits(root):
            return "visdrone"  # images whose labels are withheld
        raise UserError(
            f"{root} is not a dataset in a known layout ({', '.join(names)}). Expected COCO's JSON "
            "files, YOLO's data.yaml, VOC's XML files, or VisDrone's images/ and annotations/."
        )
    return next(iter(found))


def read_split(root: str | Path, split: str) -> list[Record]:
    return open_dataset(root).read(split)
