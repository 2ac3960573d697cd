"""MMDetection's two-stage detectors, such as Faster R-CNN."""

from typing import Any

from mmdet.models import BaseRoIHead

from ...core.selection import Selection
from ..family import Family, for_heads


@for_heads(BaseRoIHead)
class TwoStageFamily(Family):
    threshold = 0.75

    def selection(self, model: Any) -> Selection:
        return Selection.from_test_cfg(model.test_cfg.get("rcnn") or {})
