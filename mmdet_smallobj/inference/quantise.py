"""Turns an export's convolutions to 8 bits, and measures what that costs."""

import logging
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from tqdm import tqdm

from ..core.images import read_record
from ..errors import UserError
from ..evaluation import protocols, summary
from ..formats.dataset import Dataset
from . import runtimes
from .backend import Backend
from .onnx_backend import open_export

_CALIBRATION_IMAGES, _SCORED_IMAGES = 32, 500
_LONGEST_SIDE = 768  # of a calibration input, whose every activation is held in memory


def _spread(records: list, most: int) -> list:
    return records[:: -(-len(records) // most)]


class Quantiser:
    """Calibrates on a dataset's training images, and scores on its validation images."""

    def __init__(self, dataset: Dataset, classes: tuple[str, ...]) -> None:
        train, val, _ = dataset.usual_splits()
        self.protocol = dataset.layout.protocol
        self.calibration = _spread(dataset.read(train, classes), _CALIBRATION_IMAGES)
        self.scored = _spread(dataset.read(val, classes), _SCORED_IMAGES)
        if not (self.scored[0].labelled and self.scored[0].image and self.calibration[0].image):
            raise UserError(
                f"--int8 needs the images of {dataset.root}, and its validation labels."
            )

    def rewrite(self, path: Path) -> str:
        """Quantise the file in place. Returns a sentence with the scores before and after."""
        full = open_export(path, score_thr=0.001)
        name, before = self._score(full)
        inputs = self._inputs(full)
        tools = runtimes.onnxruntime("onnxruntime.quantization")
        logging.disable(logging.WARNING)  # its advice is for other runtimes
        try:
            tools.quantize_static(
                onnx.load_from_string(path.read_bytes()),
                path,
                SimpleNamespace(get_next=lambda: next(inputs, None)),
                op_types_to_quantize=["Conv"],
                per_channel=True,
                reduce_range=True,  # without VNNI, sums of full 8-bit products overflow
                activation_type=tools.QuantType.QUInt8,
                extra_options={
                    "OpTypesToExcludeOutputQuantization": ["Conv"],
                    "CalibMovingAverage": True,
                    "QuantizeBias": False,
                },
            )
        finally:
            logging.disable(logging.NOTSET)
        _, after = self._score(open_export(path, score_thr=0.001))
        return (
            f"int8 changes {name} from {before:.2f} to {after:.2f} ({after - before:+.2f}), on "
            f"{len(self.scored)} validation images."
        )

    def _inputs(self, backend: Backend) -> Iterator[dict[str, np.ndarray]]:
        framing = backend.description.framing
        assert framing is not None
        for record in self.calibration:
            image = framing.prepare(read_record(record, backend.description.bands))[0]
            yield {"images": np.ascontiguousarray(image[None, :_LONGEST_SIDE, :_LONGEST_SIDE])}

    def _score(self, backend: Backend) -> tuple[str, float]:
        records = tqdm(self.scored, unit="image", disable=None, leave=False)
        found = [backend(read_record(record, backend.description.bands)) for record in records]
        scores = protocols.score(
            self.protocol, self.scored, found, backend.description.classes, False
        )
        return next(iter(summary.flatten(self.protocol, scores).items()))
