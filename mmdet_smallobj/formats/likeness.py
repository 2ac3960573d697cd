"""Finds pictures that look the same, resized and re-saved copies included."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.headers import open_picture
from ..core.rasters import is_raster
from ..errors import UserError
from .reading import until_edited

_SIDE, _COARSE_SIDE = 24, 4
_ALIKE = 1.5  # grey levels of difference, as a root mean square, that saving again may cause
_CANDIDATES = 8


@until_edited
def _thumbnail(path: Path) -> np.ndarray:
    """Pillow, unlike OpenCV, notices a file that breaks off."""
    try:
        if is_raster(path):
            return _shrunk(_grey_as_trained_on(path))
        with open_picture(path) as image:
            image.draft("L", (8 * _SIDE,) * 2)
            if image.format in ("JPEG", "MPO", "PNG") and not image.mode.startswith("I"):
                return _shrunk(image.convert("L"))
            image.load()
            return _shrunk(_grey_as_trained_on(path))
    except (OSError, SyntaxError, ValueError):
        raise UserError(f"{path} is damaged or cut short. Replace or remove it.") from None


def _grey_as_trained_on(path: Path) -> Image.Image:
    from ..core.images import read_image  # OpenCV is slow to import, and JPEGs do without

    return Image.fromarray(read_image(path)[..., ::-1]).convert("L")


def _shrunk(grey: Image.Image) -> np.ndarray:
    return np.asarray(grey.resize((_SIDE,) * 2, Image.Resampling.BOX))


def thumbnails(paths: Sequence[Path]) -> tuple[dict[Path, np.ndarray], list[UserError]]:
    """Those of the images that can be read, and what is wrong with each of the others."""
    from tqdm import tqdm  # slow to import, and most readings need none

    def attempt(path: Path) -> np.ndarray | UserError:
        try:
            return _thumbnail(path)
        except UserError as error:
            return error

    with ThreadPoolExecutor() as pool:
        progress = tqdm(pool.map(attempt, paths), "Looking", len(paths), False, disable=None)
        made = dict(zip(paths, progress, strict=True))
    good = {path: pixels for path, pixels in made.items() if isinstance(pixels, np.ndarray)}
    return good, [error for error in made.values() if isinstance(error, UserError)]


def twins(first: dict[Path, np.ndarray], second: dict[Path, np.ndarray]) -> dict[Path, list[Path]]:
    """Each of `second` that has twins in `first`, with a few of those, the closest first."""
    from scipy.spatial import KDTree  # slower still

    if not first or not second:
        return {}
    paths, known, asked = list(first), np.array([*first.values()]), np.array([*second.values()])
    # Coarser thumbnails are never further apart, so they can pick the candidates.
    reach = _ALIKE * _COARSE_SIDE
    nearest = KDTree(_coarse(known)).query(_coarse(asked), _CANDIDATES, distance_upper_bound=reach)
    found = {}
    for path, pixels, places in zip(second, asked, nearest[1], strict=True):
        places = places[places < len(paths)]
        distances = np.sqrt(np.square(known[places] - pixels.astype(float)).mean((1, 2)))
        # In a featureless picture, such as open sea, the tolerance would match everything.
        limit = min(_ALIKE, 0.1 * pixels.std() + 0.01)
        if alike := [paths[places[i]] for i in distances.argsort() if distances[i] < limit]:
            found[path] = alike
    return found


def _coarse(pixels: np.ndarray) -> np.ndarray:
    block = _SIDE // _COARSE_SIDE
    blocks = pixels.reshape(-1, _COARSE_SIDE, block, _COARSE_SIDE, block)
    return blocks.mean((2, 4)).reshape(len(pixels), -1)
