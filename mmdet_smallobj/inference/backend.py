"""A loaded model, whichever file and runtime it comes from."""

from dataclasses import dataclass

import numpy as np

from ..core.detections import Detections
from ..core.framing import Letterbox, Network
from ..core.selection import Selection
from ..core.tiling import Tiling


@dataclass(frozen=True)
class Backend:
    """A network, with what comes before and after it."""

    framing: Letterbox | Tiling
    network: Network
    selection: Selection
    classes: tuple[str, ...]

    def __call__(self, image: np.ndarray) -> Detections:
        return self.framing.detect(image, self.network, self.selection)
