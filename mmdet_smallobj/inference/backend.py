"""A loaded model, whichever file and runtime it comes from."""

from dataclasses import dataclass

import numpy as np

from ..core.counting import count_objects
from ..core.description import Description
from ..core.detections import Detections
from ..core.framing import Network


@dataclass(frozen=True)
class Backend:
    """A network, and the description of what comes before and after it."""

    description: Description
    network: Network

    def __call__(self, image: np.ndarray) -> Detections:
        """What the model finds in (H, W, 3) BGR bytes, best first."""
        thresholds, guesses = self.description.thresholds, self.guesses(image)
        return guesses if thresholds.for_scoring else count_objects(guesses, thresholds)

    def guesses(self, image: np.ndarray) -> Detections:
        """All that a test would rank above the lowest threshold. An object may have several."""
        framing = self.description.framing
        assert framing is not None
        return framing.detect(image, self.network, self.description.selecting())
