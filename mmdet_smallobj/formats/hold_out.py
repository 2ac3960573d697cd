"""Makes a validation split where there is none.

Hashes decide, so the parts are the same for every seed, and stay put as images are added.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from ..core.records import Record
from ..errors import UserError
from .likeness import thumbnails, twins
from .reading import composed

_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.2, 0.1, 0.35
_FEWEST_GROUPS = 3
_RUN = 10
_NUMBER = re.compile(r"\d{1,8}")  # so that a date stands apart from the time that follows it
SAYS_NOTHING = re.compile(r"(?i)(jpeg)?(images?|imgs?)|data|dcim|\d{3}media|train(ing)?\d*")


class Parts(NamedTuple):
    kept: list[Record]
    held: list[Record]
    unit: str  # what was held out whole, for the log


def draw_of(key: str) -> float:
    """From 0 to 1, evenly. What draws under `_SHARE` is held out."""
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:6]) / 2**48


def _original(name: str) -> str:
    """Roboflow's augmented copies of one image share the start of their names."""
    return name.partition(".rf.")[0]


def _parts(records: Sequence[Record], held: set[int], unit: str) -> Parts:
    kept = [record for index, record in enumerate(records) if index not in held]
    return Parts(kept, [records[index] for index in sorted(held)], unit)


def hold_out_by_name(records: Sequence[Record]) -> Parts:
    """About one image in five, each by its own name. Checkpoints rely on exactly this rule."""
    draws = [draw_of(_original(record.name)) for record in records]
    if len(distinct := sorted(set(draws))) < 2:
        raise UserError("One image cannot be both trained and validated on. Add more.")
    last_held = min(max(_SHARE, distinct[0]), distinct[-2])
    return _parts(
        records, {i for i, draw in enumerate(draws) if draw <= last_held}, "single images"
    )


def hold_out(records: Sequence[Record]) -> Parts:
    """About a fifth, in the largest groups that allow it, with near-copies on one side.

    Where every picture looks like the next, as from a fixed camera, likeness is disregarded.
    """
    for copies, (unit, keys, draw) in product((_near_copies(records), []), groupings(records)):
        if held := choose_groups(_groups(keys, copies), draw, records):
            return _parts(records, held, unit)
    return hold_out_by_name(records)


def groupings(
    records: Sequence[Record],
) -> Iterator[tuple[str, list[str], Callable[[str], float]]]:
    """Ways to group the images, coarsest first: a name, each image's key, and a key's draw.

    No key holds a whole path, so that the dataset can be moved or renamed.
    """
    paths = [record.image.absolute().parent.parts if record.image else () for record in records]
    telling = {p: [composed(f) for f in p if not SAYS_NOTHING.fullmatch(f)] for p in set(paths)}
    for depth in (1, 2):
        yield "whole folders", ["/".join(telling[path][-depth:]) for path in paths], draw_of
    names = [_original(composed(r.image.stem) if r.image else r.name) for r in records]
    numbers = [list(_NUMBER.finditer(name)) for name in names]
    for count in range(1, max(map(len, numbers)) + 1):
        # A name up to its first number, then up to its second. The last one counts the frames.
        pairs = zip(names, numbers, strict=True)
        starts = [name[: found[:count][-1].start()] if found else name for name, found in pairs]
        yield "whole sequences", starts, draw_of
    if all(numbers):
        runs = [str(int(found[-1][0]) // _RUN) for found in numbers]
        yield f"runs of {_RUN} frames", runs, lambda run: (int(run) + 3) % 5 / 5
    yield "single images", names, draw_of


def _near_copies(records: Sequence[Record]) -> list[tuple[int, int]]:
    places = {record: index for index, record in enumerate(records) if record.image}
    small, _ = thumbnails(list(places))
    alike = twins(small, small).items()
    return [(places[a], places[b]) for a, others in alike for b in others if a != b]


def _groups(keys: list[str], copies: list[tuple[int, int]]) -> dict[str, list[int]]:
    """The images of each key. Groups that share near-copies are joined, under the larger's key."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    keys = list(keys)
    for pair in copies:
        small, large = sorted((keys[i] for i in pair), key=lambda key: (len(groups[key]), key))
        if small != large:
            for index in groups.pop(small):
                keys[index] = large
                groups[large].append(index)
    return groups


def choose_groups(
    groups: dict[str, list[int]], draw: Callable[[str], float], records: Sequence[Record]
) -> set[int]:
    """The images to hold out, or none if these groups cannot make up a fair share."""
    if len(groups) < _FEWEST_GROUPS:
        return set()

    def classes_in(images: Sequence[int]) -> Counter[int]:
        return Counter(label for i in images for label in set(records[i].labels.tolist()))

    images = [index for group in groups.values() for index in group]
    least, most = _LEAST_SHARE * len(images), _MOST_SHARE * len(images)
    trained_on = classes_in(images)
    held: set[int] = set()
    for key in sorted(groups, key=lambda key: (draw(key), key)):
        if draw(key) >= _SHARE and len(held) >= least:
            break
        classes = classes_in(groups[key])
        takes_a_whole_class = any(count == trained_on[label] for label, count in classes.items())
        if len(held) + len(groups[key]) <= most and not takes_a_whole_class:
            held.update(groups[key])
            trained_on -= classes
    return held if len(held) >= least else set()
