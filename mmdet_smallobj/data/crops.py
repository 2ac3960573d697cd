"""Training samples cut from the original frames, at about the model's scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object
from mmengine.logging import print_log
from mmengine.registry import TRANSFORMS

from ..core.bands import Bands
from ..core.boxes import longest_side
from ..core.framing import STRIDE
from ..core.images import ORDINARY, ground_xy
from ..core.records import Record
from ..core.tiling import Tiling
from .cache import room
from .collage import XYXY, Canvas, Collage
from .mistakes import Mistakes, View
from .rotation import Rotation

ZOOM_RANGE = (0.7, 1.4)  # around the zoom that the model predicts at


@TRANSFORMS.register_module()
class ObjectCrops(Collage):
    """Windows around objects that are drawn from the whole dataset, and some around nothing.

    The object that a window is drawn for is always whole: the window zooms out if it has to.

    Args:
        zoom: the range of magnification, which is sampled evenly in its logarithm.
        background: the share of windows that lie anywhere in the sample's own image.
        mined: the share of windows that lie around the model's recent false detections.
        balance: 0 draws all objects alike, and 1 all classes alike.
        mosaic: the share of samples that are made of several windows instead of one.
        nine: the share of those that have nine windows. The others have four.
        visible: an object that the edge cuts is labelled by its visible part if that is over this
            share of it. Less is background, so that fragments are not taken for objects.
        resolution, point_size: as in the model's `Tiling`, which they follow.

    Attributes:
        mistakes: those false detections, if the run looks for them.
    """

    mistakes: Mistakes | None = None

    def __init__(
        self,
        *,
        zoom: tuple[float, float] = ZOOM_RANGE,
        background: float = 0.1,
        mined: float = 0.0,
        balance: float = 0.5,
        mosaic: float = 0.9,
        nine: float = 0.0,
        visible: float = 0.4,
        resolution: float | None = None,
        point_size: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.zoom, self.background, self.mined, self.balance = zoom, background, mined, balance
        self.mosaic, self.nine, self.visible = mosaic, nine, visible
        self.resolution, self.point_size = resolution, point_size
        self._cached_zoom = min(max(zoom), 1)  # no window needs a frame that is larger than this
        self._rotation: Rotation | None = None
        self._made = 0

    def scales_xy(self, records: Sequence[Record]) -> np.ndarray:
        scales = np.full((len(records), 2), self._cached_zoom, float)
        if self.resolution is None:
            return scales
        grounds = {path: ground_xy(path) for path in {r.image for r in records if r.image}}
        resampling_xy = Tiling(resolution=self.resolution).resampling_xy
        return scales * [resampling_xy(grounds[r.image]) for r in records if r.image]

    def open_cache(self, limit: float) -> None:
        sizes_wh, channels, limit = self.frames.sizes_wh, self.frames.bands.channels, room(limit)
        limit = min(all_gather_object(limit))  # all ranks must choose alike
        if (1 + channels * sizes_wh.prod(1)).sum() <= limit or not Rotation.fits(
            sizes_wh, channels, limit
        ):
            super().open_cache(limit)
            return
        self._rotation = Rotation(sizes_wh, channels, limit, self.size)
        print_log(
            f"The {len(sizes_wh):,} images do not fit the cache, so crops come from "
            f"{self._rotation.pool_size} at a time, and all take their turn.",
            "current",
        )

    def attach(self, records: Sequence[Record], bands: Bands = ORDINARY) -> None:
        if self.point_size is not None:
            half = self.point_size / 2 / np.mean(self.zoom)
            records = [replace(r, regions=_with_squares(r.regions, half)) for r in records]
        super().attach(records, bands)
        labels = self.frames.labels
        self._chances = np.cumsum(np.bincount(labels)[labels] ** -float(self.balance))
        self._chances_before = np.append(0, self._chances)[self.frames.starts]  # of each frame

    def compose(self, canvas: Canvas, sample: dict[str, Any]) -> None:
        windows = 1
        if np.random.random() < self.mosaic:
            windows = 3 if np.random.random() < self.nine else 2
        xs, ys = self._seams(windows), self._seams(windows)
        self._made += 1
        for i, j in np.ndindex(len(xs) - 1, len(ys) - 1):
            self._fill(canvas, np.array([xs[i], ys[j], xs[i + 1], ys[j + 1]]), sample)

    def _seams(self, windows: int) -> list[int]:
        """The edges of so many windows in a row, which differ in size."""
        inner = np.arange(1, windows) + np.random.uniform(-0.3, 0.3, windows - 1)
        return [0, *(inner / windows * self.size).astype(int), self.size]

    def _choose(self, own: int, pool: np.ndarray | None) -> tuple[int, int | None]:
        """A frame, and the row of an object in it, or None for a window that lies anywhere."""
        if pool is None:
            firsts, weights = np.zeros(1), self._chances_before[-1:]
        else:
            own, firsts = pool[own % len(pool)], self._chances_before[pool]
            weights = self._chances_before[pool + 1] - firsts
        ends = weights.cumsum()
        if not ends[-1] or np.random.random() < self.background:
            return own, None
        drawn = np.random.random() * ends[-1]
        part = ends.searchsorted(drawn, "right")
        row = self._chances.searchsorted(firsts[part] + drawn - (ends[part] - weights[part]))
        return self.frames.owners[row], row

    def _subject(self, own: int, position: int) -> tuple[int, np.ndarray]:
        """A frame, and the box in it that a window has to show."""
        pool = self._rotation.pool(position) if self._rotation else None
        mistakes = self.mistakes if self.mistakes and np.random.random() < self.mined else None
        if mistakes and (mistake := mistakes.draw(position, pool)):
            return mistake
        index, row = self._choose(own, pool)
        if row is None:
            return index, np.tile(np.random.random(2) * self.frames.sizes_wh[index], 2)
        return index, self.frames.boxes[row]

    def _use(self, index: int, position: int, draw: Callable[[np.ndarray], None]) -> None:
        if self._rotation:
            self._rotation.use(index, position, self.load, draw)
        else:
            draw(self.image(index))

    def _fill(self, canvas: Canvas, cell: np.ndarray, sample: dict[str, Any]) -> None:
        frames, cell_wh = self.frames, cell[2:] - cell[:2]
        zoom = np.exp(np.random.uniform(*np.log(self.zoom))) / self._cached_zoom
        position = sample.get("position", self._made)
        index, box = self._subject(sample["sample_idx"], position)
        zoom = min(zoom, (cell_wh / (box[2:] - box[:2]).clip(1e-6)).min())
        # Anywhere that shows the whole box, then back inside the frame, so no pixel is padding.
        corner = zoom * box[:2] - np.random.random(2) * (cell_wh - zoom * (box[2:] - box[:2]))
        last = zoom * frames.sizes_wh[index] - cell_wh
        if self.point_size is not None:  # with no mosaic, only this shows a tile's padding
            last = last + np.random.uniform(0, STRIDE, 2)
        corner = corner.clip(0, np.maximum(last, 0))
        shift, rows = cell[:2] - corner, frames.rows(index)
        self._use(index, position, partial(canvas.draw, zoom=zoom, shift=shift, cell=cell))
        moved = zoom * frames.boxes[rows] + shift[XYXY]
        if self.point_size is None:
            canvas.label(moved, frames.labels[rows], cell, self.visible)
        else:
            canvas.label_points(moved[:, :2], frames.labels[rows], cell, self.point_size)

    def why_not_mine(self, delay: int) -> str | None:
        """What keeps a mistake from being shown so many samples after it was found."""
        if self.point_size is not None:
            return "points give no box to judge a detection by"
        if self._rotation and self._rotation.stay <= 4 * delay:
            return "images leave the cache's pool too soon"
        return None

    def view(self, position: int, generator: np.random.Generator) -> View:
        """Any part of any frame, twice as wide as a crop. A pool offers its newer half."""
        frames, side = self.frames, 2 * self.size
        pool = np.array_split(self._rotation.pool(position), 2)[1] if self._rotation else None
        index = int(generator.choice(len(frames) if pool is None else pool))
        zoom = float(np.sqrt(np.prod(self.zoom))) / self._cached_zoom
        size_wh = zoom * frames.sizes_wh[index]
        shift = -(generator.random(2) * size_wh - side / 2).clip(0, np.maximum(size_wh - side, 0))
        canvas, cell = Canvas(side, frames.bands.channels), np.array([0, 0, side, side])
        self._use(index, position, partial(canvas.draw, zoom=zoom, shift=shift, cell=cell))
        truth = zoom * frames.boxes[frames.rows(index)] + shift[XYXY]
        return View(index, canvas.image, truth, zoom, shift, np.minimum(size_wh + shift, side))


def _with_squares(regions: np.ndarray, half: float) -> np.ndarray:
    """A region of no size is a point to ignore, so its object is painted over."""
    return regions + np.outer(longest_side(regions) == 0, [-half, -half, half, half])
