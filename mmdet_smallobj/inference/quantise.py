"""Calibrates an 8-bit export on a dataset, and measures what that costs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from tqdm import tqdm

from ..core.description import Description
from ..core.images import read_record
from ..core.sampling import evenly
from ..errors import UserError
from ..evaluation import points, protocols, summary
from ..formats.dataset import Dataset
from ..formats.layout import POINTS
from . import int8
from .onnx_backend import open_exactly

_CALIBRATION_IMAGES, _SCORED_IMAGES = 32, 500
_LONGEST_SIDE = 768  # of a calibration input, whose every activation is held in memory


class Quantiser:
    """Calibrates on a dataset's training images, and scores on its validation images."""

    def __init__(
        self, dataset: Dataset, classes: tuple[str, ...], match_distance: float | str | None
    ) -> None:
        train, val, _ = dataset.usual_splits()
        self.protocol, self.match_distance = dataset.layout.protocol, match_distance
        points.check_distance(match_distance, self.protocol)
        self.calibration = evenly(dataset.read(train, classes), _CALIBRATION_IMAGES)
        self.scored = evenly(dataset.read(val, classes), _SCORED_IMAGES)
        if not (self.scored[0].labelled and self.scored[0].image and self.calibration[0].image):
            raise UserError(
                f"--int8 needs the images of {dataset.root}, and its validation labels."
            )

    def quantised(self, model: onnx.ModelProto, description: Description) -> onnx.ModelProto:
        return int8.quantised(model, self._inputs(description))

    def _inputs(self, description: Description) -> Iterator[np.ndarray]:
        assert description.framing is not None
        for record in self.calibration:
            image = description.framing.prepare(read_record(record, description.bands))[0]
            yield np.ascontiguousarray(image[None, :_LONGEST_SIDE, :_LONGEST_SIDE])

    def score(self, export: Path) -> tuple[str, float]:
        """The protocol's first metric, by name."""
        backend = open_exactly(export, score_thr=0.001)
        records = tqdm(self.scored, unit="image", disable=None, leave=False)
        found = [backend(read_record(record, backend.description.bands)) for record in records]
        classes = backend.description.classes
        if self.protocol == POINTS:
            scores = points.evaluate(self.scored, found, classes, self.match_distance)
        else:
            scores = protocols.score(self.protocol, self.scored, found, classes, False)
        return next(iter(summary.flatten(self.protocol, scores).items()))
