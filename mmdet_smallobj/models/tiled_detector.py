"""Tiling inside a model, so that validation and tests see what `Detector` does."""

from functools import cache
from typing import Any

import numpy as np
import torch
from mmdet.models.utils import samplelist_boxtype2tensor
from mmengine import DefaultScope
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from mmyolo.models import YOLODetector
from torch import nn

from ..core.framing import Network
from ..core.images import ground_xy
from ..core.tiling import Tiling
from ..errors import UserError
from .family import family_of, registered_class
from .networks import network_of
from .stem import take_more_bands


@MODELS.register_module()
class TiledDetector(nn.Module):
    """Any detector, with the same weights under the same names, tested through `Tiling(**tiling)`.

    Args:
        detector: its class, as in `dict(type="mmdet.FCOS")`. By default it is MMYOLO's. All
            other arguments are that class's own.
        channels: of its input, where it takes more than three bands.

    Attributes:
        stand_in: a faster network with the same outputs, which tests use while it is set.
    """

    stand_in: Network | None = None

    def __new__(cls, *, detector: dict[str, Any] | None = None, **options: Any) -> "TiledDetector":
        if cls is not TiledDetector:  # it is being copied
            return super().__new__(cls)
        base: type = YOLODetector
        if detector is not None:
            scope = getattr(DefaultScope.get_current_instance(), "scope_name", "mmdet")
            if (base := registered_class(detector, scope)) is object:
                raise UserError(f"This detector's type is not registered: {detector.get('type')}.")
        return super().__new__(_tiled(base))

    def __init__(
        self, *, tiling: dict[str, Any], detector: Any = None, channels: int = 3, **options: Any
    ) -> None:
        super().__init__(**options)
        self.tiling = Tiling(**tiling)
        if channels != 3:
            take_more_bands(self, channels)

    def test_step(self, data: dict[str, Any]) -> list[Any]:
        """The images stay bytes on the host, and only a tile at a time becomes floats."""
        select = family_of(self).selection(self)
        network = self.stand_in or network_of(self, select.score_thr)
        for pixels, sample in zip(data["inputs"], data["data_samples"], strict=True):
            image = np.ascontiguousarray(pixels.permute(1, 2, 0).cpu().numpy())
            is_resampled = self.tiling.resolution is not None and "record" in sample
            ground = ground_xy(sample.record.image) if is_resampled else None
            found = self.tiling.detect(image, network, select, ground)
            top, _, left, _ = sample.get("pad_param", [0] * 4)
            boxes = (found.boxes - [left, top] * 2) / np.tile(sample.get("scale_factor", (1, 1)), 2)
            sample.pred_instances = InstanceData(
                bboxes=torch.from_numpy(boxes).float(),
                scores=torch.from_numpy(found.scores),
                labels=torch.from_numpy(found.labels),
            )
        samplelist_boxtype2tensor(data["data_samples"])  # as the preprocessor would, for drawing
        return data["data_samples"]

    val_step = test_step


@cache
def _tiled(base: type) -> type[TiledDetector]:
    return type(f"Tiled{base.__name__}", (TiledDetector, base), {})
