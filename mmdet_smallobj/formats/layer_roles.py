"""Tells by names, folders and columns what each layer is: whose labels, and of which classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import UserError
from .csv_table import CLASS_HEADINGS, plain_heading
from .layers import Layer
from .layout import NAMELESS, class_name
from .reading import composed
from .splits import role

_AREA_NAME = re.compile(r"(?i)(\w+ )?(aois?|rois?|areas? of interest)( \w+)?")
_SAYS_NO_CLASS = re.compile(
    r"(?i)(label|annotation|point|click|polygon|shape|layer|feature|object|mask|detection)s?"
    r"|b?box(es)?|ground|truth|gt|data|final|new|copy|all|output|v"
)
_SEPARATOR = re.compile(r"[-_. ]")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name)


def is_area_name(name: str) -> bool:
    return bool(_AREA_NAME.fullmatch(" ".join(_words(name))))


def _numbers(path: Path, name: str = "") -> set[int]:
    return set(map(int, re.findall(r"\d{1,18}", f"{path.with_suffix('')} {name}")))


class Roles:
    """Of the layers and rasters under `root`. `splits` gives the rasters of each split."""

    def __init__(self, layers: Sequence[Layer], splits: dict[str, list[Path]], root: Path) -> None:
        self._root, self._splits = root, splits
        self._under: dict[Path, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for raster in sorted({raster for rasters in splits.values() for raster in rasters}):
            self._by_stem[composed(raster.stem)].append(raster)
            for folder in raster.parents:
                self._under[folder].append(raster)
        owners = {layer: self._raster_named_by(layer) for layer in layers}
        self._owners = {layer: stem for layer, stem in owners.items() if stem}
        in_folder = Counter(layer.path.parent for layer in layers)
        owned = Counter(layer.path.parent for layer in self._owners)
        self._one_each = {f for f, count in owned.items() if count > max(2, in_folder[f] * 2 / 3)}
        self._by_split = len({role(layer.name) for layer in layers} - {None}) > 1

    def _raster_named_by(self, layer: Layer) -> str | None:
        """The longest stem that the layer's or its file's name is, begins with or ends with."""
        parts = []
        for name in (layer.name, composed(layer.path.stem)):
            cuts = [match.start() for match in _SEPARATOR.finditer(name)]
            parts += [name, *(name[:cut] for cut in cuts), *(name[cut + 1 :] for cut in cuts)]
        stems = (part for part in parts if part in self._by_stem)
        return max(stems, key=len, default=None)

    def is_for_one_raster(self, layer: Layer) -> bool:
        return layer in self._owners

    def _own_words(self, layer: Layer) -> list[str]:
        return _words(layer.name.replace(self._owners.get(layer, "\0"), " "))

    def is_area(self, layer: Layer) -> bool:
        if self.is_for_one_raster(layer) and is_area_name(layer.path.parent.name):
            return True
        return is_area_name(" ".join(self._own_words(layer))) or is_area_name(layer.path.stem)

    def rasters_for(self, layer: Layer) -> list[Path]:
        """Those that it may lie on, of the nearest folder above it that has any."""
        folder = next((f for f in layer.path.parents if f in self._under), self._root)
        if stem := self._owners.get(layer):
            namesakes = self._by_stem[stem]
            return [raster for raster in namesakes if folder in raster.parents] or namesakes
        if layer.path.parent in self._one_each and not self.is_area(layer):
            return []  # its raster is missing
        rasters = self._under[folder]
        if self._by_split and (wanted := role(layer.name)):
            rasters = self._with_role(wanted, rasters, layer)
        if not layer.path.is_relative_to(folder):
            return rasters
        numbers = _numbers(layer.path.relative_to(folder), layer.name)
        if max(numbers, default=0) < 1000:  # no year or date
            return rasters
        return [r for r in rasters if numbers <= _numbers(r.relative_to(folder))] or rasters

    def _with_role(self, wanted: str, rasters: Iterable[Path], layer: Layer) -> list[Path]:
        fitting = {r for name, each in self._splits.items() if role(name) == wanted for r in each}
        if not fitting:
            raise UserError(
                f"{layer} is named for the {wanted} split, but no raster is in that split. List "
                f"its rasters in {wanted}.txt, or merge the layers to have blocks held out."
            )
        return [raster for raster in rasters if raster in fitting]

    def class_in_name(self, layer: Layer) -> str:
        words = self._own_words(layer)
        telling = [w for w in words if not _SAYS_NO_CLASS.fullmatch(w) and not role(w)]
        return "_".join(telling) or NAMELESS


def class_column_of(layer: Layer, asked: str | None) -> str | None:
    if asked:
        fitting = [name for name in layer.columns if name.casefold() == asked.casefold()]
        if not fitting and len(layer.shapes):
            columns = ", ".join(layer.columns) or "none"
            raise UserError(f"{layer} has no column {asked!r}. Its columns: {columns:.200}.")
        return next(iter(fitting), None)
    usual = [name for name in layer.columns if plain_heading(name) in CLASS_HEADINGS]
    filled = [name for name in usual if any(v not in (None, "") for v in layer.columns[name])]
    for other in filled[1:]:
        if layer.columns[other] != layer.columns[filled[0]]:
            raise UserError(
                f"{layer} has the columns {filled[0]} and {other}. Name the one that holds the "
                "class with --class-column."
            )
    return next(iter(filled), None)


def classes_in(layer: Layer, column: str, rows: Iterable[int]) -> list[str]:
    names = []
    for row in rows:
        value = layer.columns[column][row]
        try:
            is_whole = isinstance(value, float) and value.is_integer()
            names.append(class_name(int(value) if is_whole else value))
        except ValueError:
            raise UserError(
                f"{layer}, feature {row + 1}: its {column} is {value!r:.60}, which names no class. "
                "Give it one, such as unknown, which --ignore-classes can then leave out."
            ) from None
    return names
