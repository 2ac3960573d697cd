"""Says what kinds of image a dataset has: their bands, depth and ground resolution."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..core import rasters
from ..core.bands import COLOUR, GREY
from ..core.headers import open_picture
from ..core.images import ground_xy
from ..errors import UserError


def describe_imagery(images: Iterable[Path]) -> list[str]:
    """A line for each kind, the commonest first. A broken file is reported elsewhere."""
    kinds: dict[tuple[tuple[str, ...], str, bool], list[float]] = defaultdict(list)
    for image in images:
        with suppress(UserError, OSError):
            pixel_xy = ground_xy(image)
            metres = 0 if pixel_xy is None else pixel_xy.mean()
            kinds[*_bands_and_depth(image), pixel_xy is None].append(metres)
    lines = []
    for (bands, depth, is_photo), grounds in sorted(kinds.items(), key=lambda k: -len(k[1])):
        ground = "no ground resolution" if is_photo else _resolution(grounds)
        count = f"{len(grounds):,} file{'s' * (len(grounds) > 1)}"
        lines.append(f"{count}: {', '.join(bands)}; {depth}; {ground}")
    return lines


def _bands_and_depth(image: Path) -> tuple[tuple[str, ...], str]:
    if rasters.is_raster(image):
        with rasters.open_raster(image) as raster:
            bands, dtype = tuple(raster.band_names), raster.read([1], (0, 0, 1, 1))[0].dtype
        kind = {"i": ", signed", "f": ", floating point"}.get(dtype.kind, "")
        return bands, f"{8 * dtype.itemsize} bits{kind}"
    with open_picture(image) as picture:
        is_deep = picture.mode.startswith("I")
        is_grey = is_deep or picture.mode in ("1", "L", "LA")
    return GREY if is_grey else COLOUR, "16 bits" if is_deep else "8 bits"


def _resolution(metres: list[float]) -> str:
    ends = dict.fromkeys(f"{value:.2g}" for value in (min(metres), max(metres)))
    return f"{' to '.join(ends)} m a pixel"
