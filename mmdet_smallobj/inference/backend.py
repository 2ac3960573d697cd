"""A loaded model, whichever file and runtime it comes from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.counting import count_objects
from ..core.description import Description
from ..core.detections import Detections
from ..core.framing import Network
from ..errors import UserError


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


def open_backend(
    weights: str | Path, config: str | Path | None, score_thr: float | None, device: str | None
) -> Backend:
    """Open a checkpoint or an export. Only the first imports torch."""
    if Path(weights).suffix.lower() != ".onnx":
        from .torch_backend import open_checkpoint

        return open_checkpoint(weights, config, score_thr, device)
    if config is not None or device not in (None, "cpu"):
        raise UserError(f"{weights} is an export, which takes no config and runs on the CPU.")
    from .onnx_backend import open_export

    return open_export(Path(weights), score_thr)
