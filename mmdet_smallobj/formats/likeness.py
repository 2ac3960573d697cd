"""Finds pictures that look the same, resized and re-saved copies included."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.headers import open_picture
from ..core.rasters import is_raster
from ..core.records import Record
from ..errors import UserError
from .reading import until_edited

_SIDE, _COARSE_SIDE = 24, 4
_ALIKE = 1.5  # grey levels of difference, as a root mean square, that saving again may cause
_CANDIDATES = 8
Thumbnails = dict[Record, np.ndarray]


@until_edited
def _thumbnail(path: Path, window: tuple[int, int, int, int] | None) -> np.ndarray:
    """Pillow, unlike OpenCV, notices a file that breaks off."""
    try:
        if window or is_raster(path):
            return _shrunk(_grey_as_trained_on(path, window))
        with open_picture(path) as image:
            image.draft("L", (8 * _SIDE,) * 2)
            if image.format in ("JPEG", "MPO", "PNG") and not image.mode.startswith("I"):
                return _shrunk(image.convert("L"))
            image.load()
            return _shrunk(_grey_as_trained_on(path, None))
    except (OSError, SyntaxError, ValueError):
        raise UserError(f"{path} is damaged or cut short. Replace or remove it.") from None


def _grey_as_trained_on(path: Path, window: tuple[int, int, int, int] | None) -> Image.Image:
    from .pictures import picture_of  # OpenCV is slow to import, and JPEGs do without

    picture = picture_of(Record(path.stem, path, None, window=window))
    return Image.fromarray(picture[..., ::-1]).convert("L")


def _shrunk(grey: Image.Image) -> np.ndarray:
    return np.asarray(grey.resize((_SIDE,) * 2, Image.Resampling.BOX))


def thumbnails(records: Sequence[Record]) -> tuple[Thumbnails, list[UserError]]:
    """Those of the images that can be read, and what is wrong with each of the others."""
    from tqdm import tqdm  # slow to import, and most readings need none

    def attempt(record: Record) -> np.ndarray | UserError:
        try:
            return _thumbnail(Path(str(record.image)), record.window)
        except UserError as error:
            return error

    with ThreadPoolExecutor() as pool:
        progress = tqdm(pool.map(attempt, records), "Looking", len(records), False, disable=None)
        made = dict(zip(records, progress, strict=True))
    good = {each: pixels for each, pixels in made.items() if isinstance(pixels, np.ndarray)}
    return good, [error for error in made.values() if isinstance(error, UserError)]


def twins(first: Thumbnails, second: Thumbnails) -> dict[Record, list[Record]]:
    """Each of `second` that has twins in `first`, with a few of those, the closest first."""
    from scipy.spatial import KDTree  # slower still

    if not first or not second:
        return {}
    records, known, asked = list(first), np.array([*first.values()]), np.array([*second.values()])
    # Coarser thumbnails are never further apart, so they can pick the candidates.
    reach = _ALIKE * _COARSE_SIDE
    nearest = KDTree(_coarse(known)).query(_coarse(asked), _CANDIDATES, distance_upper_bound=reach)
    found = {}
    for record, pixels, places in zip(second, asked, nearest[1], strict=True):
        places = places[places < len(records)]
        distances = np.sqrt(np.square(known[places] - pixels.astype(float)).mean((1, 2)))
        # In a featureless picture, such as open sea, the tolerance would match everything.
        limit = min(_ALIKE, 0.1 * pixels.std() + 0.01)
        if alike := [records[places[i]] for i in distances.argsort() if distances[i] < limit]:
            found[record] = alike
    return found


def _coarse(pixels: np.ndarray) -> np.ndarray:
    block = _SIDE // _COARSE_SIDE
    blocks = pixels.reshape(-1, _COARSE_SIDE, block, _COARSE_SIDE, block)
    return blocks.mean((2, 4)).reshape(len(pixels), -1)
