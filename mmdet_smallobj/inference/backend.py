"""A loaded model, whichever file and runtime it comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.counting import count_objects
from ..core.description import Description
from ..core.detections import Detections
from ..core.framing import Network
from ..core.tiling import Tiling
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

    def __call__(self, image: np.ndarray, ground_xy: np.ndarray | None = None) -> Detections:
        """What the model finds in bytes of its own bands, best first.

        `ground_xy` are the metres that a pixel covers, if the image is georeferenced.
        """
        framing = self.description.framing
        if isinstance(framing, Tiling):
            guesses = framing.detect(image, self.network, self.description.selecting(), ground_xy)
        else:
            guesses = self.guesses(image)
        thresholds = self.description.thresholds
        return guesses if thresholds.for_scoring else count_objects(guesses, thresholds)

    def guesses(self, image: np.ndarray) -> Detections:
        """All that a test would rank above the lowest threshold. An object may have several."""
        framing = self.description.framing
        assert framing is not None
        return framing.detect(image, self.network, self.description.selecting())
