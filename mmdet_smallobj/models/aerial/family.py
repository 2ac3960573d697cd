"""What the rest of the package may ask about the aerial head."""

from ..family import ClassLayers, for_heads
from ..stock.yolo import YOLOFamily
from .head import AerialHead


@for_heads(AerialHead)
class AerialFamily(YOLOFamily):
    threshold = 0.4
    class_layers = ClassLayers("bbox_head.head_module.classes")
