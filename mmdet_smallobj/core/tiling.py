"""Detection on an image of any size, for a network that was trained on crops.

Tiles start on the network's own grid, so two tiles predict almost the same boxes where they
overlap, and NMS merges those as it would within one image. A box that a tile's edge cuts is never
used. Its object is whole in the next tile or, if it is large, in an overview at a quarter of the
scale, which is tiled in the same way.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest

import numpy as np
from tqdm import tqdm

from ..errors import UserError
from .ahead import ahead
from .boxes import centres, longest_side
from .detections import Detections
from .framing import STRIDE, Network, batch_of, rescale, through
from .nodata import amid_valid, on_valid
from .pyramid import Cut, cuts, in_whole_blocks, overview_wh, padded
from .scene import RasterScene, Scene, scene_of
from .selection import Rivals, Selection, suppress
from .text import printable
from .tiles import SLACK, Grid, Tile, even_grid, within

_SURE = 0.75  # tiles are relied on for objects up to this share of a crop, or of the overlap
_MOST_ZOOM = 8
_SAME_POINT = 0.25  # the IoU of two points' boxes when they are 0.6 of a side apart
_SAME_RESOLUTION = 0.02  # a smaller difference is not worth resampling for
_LARGEST_PHOTO = 2**26  # pixels
_MEGAPIXEL = 2**20  # the area that gets one image's limit on detections

TileKey = tuple[int, ...]  # the size of the image or overview, and the window in it


@dataclass(frozen=True)
class TileLog:
    """Lets a stopped run go on within a raster. Tiles that are `known` skip the network."""

    known: Mapping[TileKey, Detections] = field(default_factory=dict)
    add: Callable[[TileKey, Detections], object] = lambda key, found: None


@dataclass(frozen=True)
class Tiling:
    """Where tiles lie, and how their boxes become one image's.

    Args:
        crop: the side of the training crops, and so of the largest box that the network knows.
        zoom: the image is magnified by this first.
        overlap: between tiles, a multiple of 32. Objects up to this size are whole in some tile.
        pixels: the most that the network sees at once, which bounds its memory.
        resolution: the metres that a pixel of the training images covered, if they were
            georeferenced. Others that are get resampled to it, before the zoom.
        point_size: for a model of points, the side of the box that it was taught on each, in the
            network's pixels. It then gives boxes of no size.
    """

    crop: int = 256
    zoom: float = 1.0
    overlap: int = 128
    pixels: int = 1920 * 1088  # larger tiles overlap less, but are slower on a CPU
    resolution: float | None = None
    point_size: float | None = None

    def __post_init__(self) -> None:
        if self.overlap < STRIDE or self.overlap % STRIDE or self.pixels < 4 * self.overlap**2:
            raise UserError(
                "Tiles overlap by a multiple of 32, and have at least 4 × overlap² pixels, but "
                f"got overlap={self.overlap} and pixels={self.pixels}."
            )
        if not 0 < self.zoom <= _MOST_ZOOM:
            raise UserError(f"A zoom is above 0 and at most {_MOST_ZOOM}, but got {self.zoom}.")
        if self.crop < STRIDE:
            raise UserError(f"Tiling needs a crop from {STRIDE}, but got {self.crop}.")

    def resampling_xy(self, ground_xy: np.ndarray | None) -> np.ndarray:
        """What brings pixels that cover `ground_xy` metres to the training images' resolution."""
        if self.resolution is None or ground_xy is None:
            return np.ones(2)
        factors = ground_xy / self.resolution
        if factors.max() > _MOST_ZOOM:
            raise UserError(
                f"The model was trained at {self.resolution:.3g} m a pixel, and this image has "
                f"{ground_xy.max():.3g} m, which is too coarse. If its georeference is wrong, set "
                "the scale with --zoom."
            )
        return np.where(abs(factors - 1) < _SAME_RESOLUTION, 1, factors)

    def tiles(self, width: int, height: int) -> Grid:
        return even_grid(int(width), int(height), self.overlap, self.pixels)

    def grids(self, size_wh: np.ndarray) -> list[Grid]:
        """Of an image, and of each of its overviews."""
        grid = self.tiles(*size_wh)
        fits_a_crop = len(grid) == 1 and size_wh.max() <= self.crop
        if self.point_size is not None or fits_a_crop:
            return [grid]
        return [grid, *self.grids(overview_wh(size_wh))]

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, ...]:
        """One input like those that `detect` gives the network."""
        scene = scene_of(image)
        view = scene.view(np.full(2, self.zoom))
        window = next(iter(self.tiles(*view.size_wh))).window
        with scene.opened(view) as source:
            patch = source.read(np.minimum(window, np.tile(view.size_wh, 2)))
        assert patch is not None
        return (padded(patch.pixels, window[2:]),)

    def detect(
        self,
        image: np.ndarray,
        network: Network,
        select: Selection,
        ground_xy: np.ndarray | None = None,
    ) -> Detections:
        return self.detect_each([scene_of(image, ground_xy)], network, select)[0]

    def detect_each(
        self,
        scenes: Sequence[Scene],
        network: Network,
        select: Selection,
        log: TileLog | None = None,
    ) -> list[Detections]:
        """The scenes' tiles take turns, so those of one size share batches. A `log` is of one."""
        with ExitStack() as stack:
            searches = [_Search(self, scene, select, log or TileLog()) for scene in scenes]
            streams = [stack.enter_context(closing(s.inputs(batch_of(network)))) for s in searches]
            in_turn = filter(None, chain.from_iterable(zip_longest(*streams)))
            for take, boxes, scores in through(network, in_turn):
                take(boxes, scores)
        return [search.result() for search in searches]


class _Search:
    """One scene's way through its tiles, and what has been found in each."""

    def __init__(self, tiling: Tiling, scene: Scene, select: Selection, log: TileLog) -> None:
        self._tiling, self._scene, self._select, self._log = tiling, scene, select, log
        self._view = scene.view(tiling.zoom * tiling.resampling_xy(scene.ground_xy))
        # A photo may be a close-up. On a map, what coarser overviews take for an object is a field
        # or the map's own outline, and counting would drop the true objects as its parts. So a
        # map's second overview only stands in where the tiles of its first cut an object.
        is_placed = scene.place is not None or scene.ground_xy is not None
        self._is_a_map = is_placed or scene.size_wh.prod() > _LARGEST_PHOTO
        self._grids = tiling.grids(self._view.size_wh)
        if self._is_a_map:
            del self._grids[2 + any(len(grid) > 1 for grid in self._grids[1:2]) :]
        self._found: list[dict[TileKey, tuple[Tile, Detections]]] = [{} for _ in self._grids]

    def _cuts(self) -> Generator[Cut, None, None]:
        with self._scene.opened(self._view) as source:
            yield from cuts(source, self._grids)

    def inputs(self, batch: int) -> Generator[tuple[np.ndarray, Callable[..., None]], None, None]:
        """Each input that the network has to see, and the function that takes its output."""
        stream = self._cuts()
        if isinstance(self._scene, RasterScene):
            total = sum(map(len, self._grids))
            stream = _with_progress(ahead(stream, batch + 1), self._scene.path.name, total)
        with closing(stream):
            for cut in stream:
                key = (*self._grids[cut.depth].size_wh.tolist(), *cut.tile.window.tolist())
                if key in self._log.known:
                    self._found[cut.depth][key] = cut.tile, self._log.known[key]
                elif cut.inputs is not None:
                    yield cut.inputs, partial(self._take, cut, key)

    def _take(self, cut: Cut, key: TileKey, boxes: np.ndarray, scores: np.ndarray) -> None:
        tile = cut.tile
        corner = np.tile(tile.window[:2], 2).astype(np.float32)
        boxes = boxes + corner
        if len(self._grids[cut.depth]) > 1:
            own = within(boxes, tile.uncut) & within(np.tile(centres(boxes), 2), tile.core)
            boxes, scores = boxes[own], scores[own]
        magnified = (self._view.extent_wh / self._scene.size_wh).prod()
        pixels = (tile.window[2:] - tile.window[:2]).prod() / magnified
        found = self._select(boxes, scores, max(pixels / _MEGAPIXEL, 1))
        if cut.valid is not None and cut.depth:
            found = found[amid_valid(found.boxes - corner, cut.valid)]
        elif cut.valid is not None:
            may_be_a_colour = self._scene.nodata_colour is not None
            found = found[on_valid(found.boxes - corner, cut.valid, may_be_a_colour)]
        self._found[cut.depth][key] = tile, found
        self._log.add(key, found)

    def result(self) -> Detections:
        found = self._merged(0)
        if self._tiling.point_size is not None:
            found = _as_points(found, self._view.extent_wh)
        found = rescale(found, self._view.extent_wh, self._scene.size_wh)
        return self._select.limited(found, max(self._scene.size_wh.prod() / _MEGAPIXEL, 1))

    def _merged(self, depth: int) -> Detections:
        """All that the tiles of this level and of those above it have found, in its pixels."""
        tiling, grid = self._tiling, self._grids[depth]
        settled, contested, spares = [], [], Detections.empty()
        for _, (tile, found) in sorted(self._found[depth].items()):
            # Only a large box, or one that reaches a seam, can come from elsewhere too.
            inner = tile.core + np.array([1, 1, -1, -1]) * 2 * SLACK
            alone = within(found.boxes, inner) & (longest_side(found.boxes) < tiling.overlap / 4)
            settled.append(found[alone])
            contested.append(found[~alone])
        self._found[depth].clear()
        if depth + 1 < len(self._grids):
            small_wh = self._grids[depth + 1].size_wh
            found = rescale(self._merged(depth + 1), small_wh, in_whole_blocks(grid.size_wh))
            large = longest_side(found.boxes) > _SURE * tiling.crop
            if self._is_a_map and depth:
                large = longest_side(found.boxes) > tiling.crop
            else:
                contested.append(found[large])
            spares = found[~large & (longest_side(found.boxes) > _SURE * tiling.overlap)]
            spares = spares[~grid.has_uncut(spares.boxes + np.array([-1, -1, 1, 1]) * SLACK)]
        # Spares are coarse boxes of objects that every tile may have cut. A tile's own box wins.
        rivals = Detections.joined([spares, *contested])
        ranks = rivals.scores + (np.arange(len(rivals)) >= len(spares))
        merged = suppress(rivals, self._select.iou_threshold, ranks)
        return Detections.joined([*settled, merged]).best_first()


def _with_progress(
    stream: Generator[Cut, None, None], name: str, total: int
) -> Generator[Cut, None, None]:
    with closing(stream):
        yield from tqdm(stream, printable(name), total, leave=False, unit="tile", disable=None)


def _as_points(found: Detections, size_wh: np.ndarray) -> Detections:
    """The boxes' centres, with one class at each place. The best is first, before and after."""
    image = np.append((-SLACK / 2,) * 2, size_wh + SLACK / 2)
    found = found[within(np.tile(centres(found.boxes), 2), image)]  # and not in the padding
    rivals = Rivals.among(found.boxes)
    found = found[rivals.survivors(rivals.iou > _SAME_POINT, len(found))]
    return replace(found, boxes=np.tile(centres(found.boxes), 2))
