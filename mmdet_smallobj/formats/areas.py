"""Areas of interest: the polygons inside which the labelling is complete."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..core.records import Record
from ..errors import UserError
from .blocks import SIDE, centred_inside, cut
from .ground import MapShapes, densified, place_of
from .layer_roles import Roles
from .layers import SUFFIXES, Layer, is_layer_file, read_layers
from .layout import Findings
from .reading import Tree, composed

_EVERYWHERE = "all"


class Areas:
    """Those of the `layers` that `aoi` names, or else that are named as areas of interest."""

    def __init__(self, layers: Sequence[Layer], roles: Roles, aoi: str | None) -> None:
        self._everywhere = aoi == _EVERYWHERE
        if aoi is None or self._everywhere:
            self.layers = [layer for layer in layers if roles.is_area(layer)]
        else:
            self.layers = _called(aoi, layers)
        self._sheets: dict[Path | None, list[MapShapes]] = defaultdict(list)
        for layer in self.layers:
            parts = shapely.get_parts(shapely.make_valid(layer.shapes, method="structure"))
            if not len(polygons := parts[shapely.area(parts) > 0]):
                raise UserError(f"{layer} is the area of interest, but has no polygon.")
            sheet = MapShapes(densified(polygons), layer.crs, layer)
            for raster in roles.rasters_for(layer):
                self._sheets[raster].append(sheet)

    def speak_of(self, whole: Record) -> bool:
        """Whether they say which of the raster is labelled, even if that is none of it."""
        return self._everywhere or bool(self._sheets[whole.image])

    def blocks_of(self, whole: Record, findings: Findings) -> list[Record]:
        blocks = cut(whole, SIDE, self._in_pixels(whole))
        lost = centred_inside(whole).sum() - sum((~block.ignored).sum() for block in blocks)
        findings.note(
            "labels outside the area of interest or on its edge, left out", whole.image, lost
        )
        findings.note("rasters outside the area of interest, left out", whole.image, not blocks)
        return blocks

    def _in_pixels(self, whole: Record) -> Any:
        sheets, place = self._sheets[whole.image], whole.image and place_of(whole.image)
        if self._everywhere or not (sheets and place and whole.size_wh):
            return None
        shapes = np.concatenate([sheet.on(place, whole.size_wh)[1] for sheet in sheets])
        return shapely.union_all(shapely.make_valid(shapes, method="structure"))


def layers_beside(files: Sequence[Path], tree: Tree, aoi: str | None) -> Iterator[Layer]:
    """The layers that may be the area of interest, of other files than these."""
    if aoi and Path(aoi).expanduser().is_file():
        paths = [Path(aoi).expanduser()]
    else:
        hint = re.compile(re.escape(Path(aoi).stem) if aoi else "aoi|roi|interest", re.IGNORECASE)
        paths = [path for path in tree.files(SUFFIXES) if hint.search(path.stem)]
    known = {path.resolve() for path in files} if paths else set()
    for path in paths:
        if path.resolve() not in known and is_layer_file(path):
            yield from read_layers(path)


def _called(aoi: str, layers: Sequence[Layer]) -> list[Layer]:
    """By the layer's name, or else its file's name or path."""
    name, path = composed(aoi), Path(aoi).expanduser().resolve()
    by_file = [each for each in layers if name == each.path.name or path == each.path.resolve()]
    if found := [layer for layer in layers if layer.name == name] or by_file:
        return found
    raise UserError(
        f"--aoi is a file, a layer's name or `{_EVERYWHERE}`, but got {aoi}. The dataset's layers: "
        f"{', '.join(layer.name for layer in layers) or 'none':.200}."
    )
