"""What the rest of the package may ask about the aerial head."""

from typing import Any

from ...core.config_tree import kind
from ..family import ClassLayers, for_heads
from ..stock.yolo import YOLOFamily
from .head import AerialHead
from .point_head import AerialPointHead


@for_heads(AerialHead)
class AerialFamily(YOLOFamily):
    threshold = 0.4
    class_layers = ClassLayers("bbox_head.head_module.classes")

    def set_points(self, model: Any) -> None:
        if kind(model.bbox_head) == AerialHead.__name__:
            model.bbox_head.type = AerialPointHead.__name__
