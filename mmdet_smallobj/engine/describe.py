"""Writes a model's description, by asking its family and by trying its test pipeline."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from mmcv.transforms import LoadAnnotations, LoadImageFromFile
from mmengine.dataset import Compose

from ..core.bands import Bands
from ..core.description import Description, Framing
from ..core.framing import Letterbox, Stretch
from ..core.images import ORDINARY
from ..core.thresholds import Thresholds
from ..models.family import DenseFamily, family_of

_PROBES_WH = np.array([(1500, 750), (150, 200)])  # one to shrink and one to enlarge
_PROBE_BGR = (30, 90, 210)


class ArrayPipeline:
    """A test pipeline for an image that is in memory already. Build it in the config's scope."""

    def __init__(self, steps: Sequence[dict[str, Any]]) -> None:
        self._steps = Compose(steps)
        loading = LoadImageFromFile | LoadAnnotations
        self._steps.transforms = [s for s in self._steps.transforms if not isinstance(s, loading)]

    def __call__(self, image: np.ndarray) -> dict[str, Any]:
        shape = image.shape[:2]
        return self._steps({"img": image, "img_shape": shape, "ori_shape": shape})


def describe(
    model: Any,
    steps: Sequence[dict[str, Any]] | None,
    classes: tuple[str, ...],
    thresholds: Thresholds | None = None,
    bands: Bands = ORDINARY,
) -> Description:
    """`steps` are its test pipeline's. Call this in the config's scope."""
    family = family_of(model)
    framing: Framing | None = None
    if hasattr(model, "tiling"):
        framing = model.tiling if _scales(steps) == [(1, 1)] * len(_PROBES_WH) else None
    elif isinstance(family, DenseFamily) and family.has_plain_nms(model):
        framing = _resizing(_scales(steps))
    thresholds = thresholds or Thresholds((family.threshold,) * len(classes), "default")
    return Description(classes, framing, family.selection(model), thresholds, bands)


def _scales(steps: Sequence[dict[str, Any]] | None) -> list[tuple[float, ...]] | None:
    """How the pipeline magnifies each probe along x and y. None if it does more than that."""
    with suppress(Exception):  # it needs what a lone image lacks, which is more than resizing
        pipeline, scales = ArrayPipeline(steps or ()), []
        for width, height in _PROBES_WH:
            sample = pipeline(np.full((height, width, 3), _PROBE_BGR, np.uint8))
            pixels = sample["inputs"]
            if tuple(pixels[:, pixels.shape[1] // 3, pixels.shape[2] // 3].tolist()) != _PROBE_BGR:
                return None
            scales.append(tuple(sample["data_samples"].get("scale_factor", (1, 1))))
        return scales
    return None


def _resizing(scales: list[tuple[float, ...]] | None) -> Letterbox | None:
    """The framing of ours that gives the probes these scales, if there is one."""
    if scales is None:
        return None
    sizes_wh = _PROBES_WH * scales
    side = round(sizes_wh.max())
    if np.allclose(sizes_wh, side, atol=1):
        return Stretch(side)
    fitted_wh = side * _PROBES_WH / _PROBES_WH.max(1, keepdims=True)
    return Letterbox(side) if np.allclose(sizes_wh, fitted_wh, atol=1) else None
