"""A loaded model, whichever file and runtime it comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.counting import count_objects
from ..core.description import Description
from ..core.detections import Detections
from ..core.framing import Letterbox, Network, batch_of, rescale, size_wh
from ..core.nodata import on_valid
from ..core.scene import Scene, scene_of
from ..core.tiling import TileLog, Tiling
from ..errors import UserError


@dataclass(frozen=True)
class Backend:
    """A network, and the description of what comes before and after it."""

    description: Description
    network: Network

    def adjusted(self, zoom: float | None, bands: Sequence[int] | None) -> Self:
        """With the user's magnification and band numbers. None keeps the model's own."""
        framing = self.description.framing
        if zoom is not None:
            if not isinstance(framing, Tiling):
                raise UserError(
                    "--zoom is for a model that was trained on crops. This one resizes every "
                    "image to the size that it was trained at."
                )
            framing = replace(framing, zoom=zoom, resolution=None)
        own_bands = self.description.bands.at(bands)
        description = replace(self.description, framing=framing, bands=own_bands)
        return replace(self, description=description)

    @property
    def batch(self) -> int:
        """How many inputs the network would like at once."""
        return batch_of(self.network)

    def __call__(self, image: np.ndarray) -> Detections:
        """What the model finds in bytes of its own bands, best first."""
        return self.each([scene_of(image)])[0]

    def each(self, scenes: Sequence[Scene], log: TileLog | None = None) -> list[Detections]:
        """What it finds in each scene. Those of one size share the network's batches."""
        framing, thresholds = self.description.framing, self.description.thresholds
        if isinstance(framing, Tiling):
            guesses = framing.detect_each(scenes, self.network, self.description.selecting(), log)
        else:
            guesses = self._resized(scenes)
        return [g if thresholds.for_scoring else count_objects(g, thresholds) for g in guesses]

    def _resized(self, scenes: Sequence[Scene]) -> list[Detections]:
        """The guesses of a model that shrinks each image, and so needs only a reduced one."""
        framing, patches = self.description.framing, [scene.reduced() for scene in scenes]
        images = [patch.pixels for patch in patches]
        if isinstance(framing, Letterbox):
            guesses = framing.detect_each(images, self.network, self.description.selecting())
        else:
            guesses = list(map(self.guesses, images))
        results = []
        for scene, (pixels, valid), found in zip(scenes, patches, guesses, strict=True):
            if valid is not None:
                found = found[on_valid(found.boxes, valid, scene.nodata_colour is not None)]
            results.append(rescale(found, size_wh(pixels), scene.size_wh))
        return results

    def guesses(self, image: np.ndarray) -> Detections:
        """All that a test would rank above the lowest threshold. An object may have several."""
        framing = self.description.framing
        assert framing is not None
        return framing.detect(image, self.network, self.description.selecting())
