"""Reads a whole dataset, pixels included, and goes on past whatever is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from ..core.records import Record
from ..errors import UserError
from .blocks import image_name
from .dataset import Dataset
from .ground import Footprints
from .imagery import describe_imagery
from .layout import POINTS, Findings
from .likeness import thumbnails, twins
from .repair import repair
from .splits import role, splits_in, whole_split


@dataclass(frozen=True)
class Survey:
    """`notes` are on what training would drop or change, and `faults` would stop it."""

    data: Dataset
    splits: dict[str, list[Record]]
    imagery: list[str]
    notes: list[str]
    duplicates: list[str]
    faults: list[str]


def survey(data: Dataset, train_split: str | None = None, val_split: str | None = None) -> Survey:
    """Of a dataset that was opened with tolerant findings."""
    findings = data.findings
    splits, small, notes = {}, {}, findings.take()
    for name in data.layout.splits:
        with findings.guard():
            splits[name] = records = data.read(name)
            for record in (record for record in records if record.size_wh):
                repair(record, findings, data.layout.protocol == POINTS)
            small[name], errors = thumbnails([record for record in records if record.image])
            findings.faults += [text for text in map(str, errors) if text not in findings.faults]
        notes += [f"{name}: {note}" for note in findings.take()]
    if not findings.faults:  # which would only be told again in other words
        with findings.guard():
            notes += _rehearse(data, splits, train_split, val_split)
    # trainval is train and val together, on purpose.
    rivals = [pair for pair in combinations(small, 2) if not _is_union(*sorted(pair, key=len))]
    duplicates = [
        f"{a}: {_shown(firsts[0])} and {b}: {_shown(second)}"
        for a, b in rivals
        for second, firsts in twins(small[a], small[b]).items()
        if role(a) != role(b) or second.image not in (first.image for first in firsts)
    ]
    if data.layout.on_ground:
        notes += _shared_ground(splits)
    images = {record.image: None for records in splits.values() for record in records}
    imagery = describe_imagery(filter(None, images))
    # An object on a block's edge counts where its centre is.
    splits = {n: [r.only(~r.ignored) if r.window else r for r in s] for n, s in splits.items()}
    return Survey(data, splits, imagery, notes, duplicates, findings.faults)


def _shared_ground(splits: dict[str, list[Record]]) -> Iterator[str]:
    """The splits are the user's own, so this is only told."""
    training = Footprints([r for name in splits if role(name) == "train" for r in splits[name]])
    for name in (name for name in splits if role(name) in ("val", "test")):
        if rows := sorted({row for row, *_ in Footprints(splits[name]).meeting(training)}):
            yield (
                f"{name}: images on ground that a training image shows too, which flatters the "
                f"score: {len(rows)} (first: {_shown(splits[name][rows[0]])})"
            )


def _shown(record: Record) -> str:
    return f"{record.image}{record.name.removeprefix(image_name(record))}"


def _is_union(part: str, whole: str) -> bool:
    return whole == "trainval" and part in ("train", "val")


def _rehearse(
    data: Dataset, splits: dict[str, list[Record]], train: str | None, val: str | None
) -> list[str]:
    """Refuse what training would. Returns what there is to say of a held-out part."""
    train, val, _ = data.usual_splits(train, val)
    findings, parts = Findings(), {}
    for split in (train, val):
        name = whole_split(split)
        names = splits_in(split, list(splits), data.root)
        records = [record for each in names for record in splits[each]]
        if records[0].image is None:
            raise UserError(
                f"The {name} split lists {len(records):,} images, such as {records[0].name}, and "
                "none of them is there. Put them beside the labels."
            )
        parts[split] = replace(data, findings=findings).part(split, records)
    learnt = (r if data.layout.trains_on_ignored else r.only(~r.ignored) for r in parts[train])
    points = data.layout.protocol == POINTS
    if not any(len(repair(record, Findings(), points).labels) for record in learnt):
        raise UserError(
            f"The {train} split has no objects to train on. A label file has its image's name, "
            "and lies beside it or in a folder such as labels/ beside images/."
        )
    return findings.take()
