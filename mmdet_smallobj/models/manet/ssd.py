"""mmdet's SSD, with its levels, anchors and head widths derived from the input size."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import SingleStageDetector, SSDHead
from mmengine import ConfigDict
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...errors import UserError
from ..family import ClassLayers, for_heads
from ..stock.single_stage import SingleStageFamily
from .fusion import MANetNeck
from .imagenet import load_imagenet_weights


def anchor_settings(input_size: int) -> dict[str, Any]:
    """SSD300's six VOC levels or SSD512's seven, scaled to `input_size`."""
    bounds: tuple[int, ...]
    if 257 <= input_size <= 320:
        base, bounds = 300, (30, 60, 111, 162, 213, 264, 315)
        strides = [8, 16, 32, 64, round(input_size / 3), input_size]
    elif 385 <= input_size <= 512:
        base, bounds = 512, (35, 76, 153, 230, 307, 384, 460, 537)
        strides = [8, 16, 32, 64, 128, 256, input_size]
    else:
        raise UserError(
            "SSD's last map is 1×1 only for an input_size of 257 to 320 or 385 to 512, "
            f"but got {input_size}."
        )
    sizes = [bound * input_size // base for bound in bounds]
    ratios = [[2], *[[2, 3]] * (len(strides) - 3), [2], [2]]
    return {"strides": strides, "ratios": ratios, "min_sizes": sizes[:-1], "max_sizes": sizes[1:]}


def _extras_settings(neck: dict[str, Any], levels: int) -> dict[str, Any]:
    six = levels == 6
    if neck["type"] == "ResidualExtras":
        return {
            "out_channels": (*neck["in_channels"], *[1024] * (levels - 2)),
            "level_strides": (2, 2, 2, 1) if six else (2, 2, 2, 2, 2),
        }
    return {  # mmdet's SSDNeck
        "out_channels": (*neck["in_channels"], 512, *[256] * (levels - 3)),
        "level_strides": (2, 2, 1, 1) if six else (2, 2, 2, 2, 1),
        "level_paddings": (1, 1, 0, 0) if six else (1, 1, 1, 1, 1),
        "last_kernel_size": 3 if six else 4,
    }


@MODELS.register_module()
class SSD(SingleStageDetector):
    """Backbone, extra levels (`neck`), an optional `fusion` neck, and mmdet's `SSDHead`.

    A setting that the config gives wins over the derived one.

    Args:
        input_size: the side of the square input.
        pretrained: the backbone's ImageNet weights: a name on huggingface.co, or a file.
            None starts from scratch. There is no default, so that this is always a choice.
    """

    def __init__(
        self,
        *,
        input_size: int,
        pretrained: str | None,
        neck: dict[str, Any],
        bbox_head: dict[str, Any],
        fusion: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        anchors = {**anchor_settings(input_size), **bbox_head["anchor_generator"]}
        neck = {**_extras_settings(neck, len(anchors["strides"])), **neck}
        widths = neck["out_channels"]
        fuser = MODELS.build({"in_channels": widths, **fusion}) if fusion else None
        head = {"in_channels": fuser.out_channels if fuser else widths, **bbox_head}
        super().__init__(neck=neck, bbox_head=ConfigDict(head, anchor_generator=anchors), **options)
        self.fusion = fuser
        self.pretrained = pretrained

    def init_weights(self) -> None:
        super().init_weights()
        if self.pretrained is not None:
            load_imagenet_weights(self.backbone, self.pretrained, self.data_preprocessor)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        levels = super().extract_feat(batch_inputs)
        return levels if self.fusion is None else self.fusion(levels)


def widen_heads(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Adapt a plain SSD's `weights` to the head of MANet's variant (b), in place.

    While α is 0, a level of (b) is several copies of the plain one. A kernel that is shared out
    evenly among them therefore computes what it did before.
    """
    fusion = getattr(model, "fusion", None)
    if not isinstance(fusion, MANetNeck):
        return
    for level, sources in fusion.sources.items():
        for branch in ("cls_convs", "reg_convs"):
            key, copies = f"bbox_head.{branch}.{level}.0.weight", len(sources)
            if key in weights and copies * weights[key].shape[1] == fusion.out_channels[level]:
                weights[key] = weights[key].repeat(1, copies, 1, 1) / copies


@for_heads(SSDHead)
class SSDFamily(SingleStageFamily):
    threshold = 0.7
    class_layers = ClassLayers("bbox_head.cls_convs", rows_after=1)
    size_multiple = 1
    takes_any_size = False

    def set_input_size(self, model: Any, size: int, ratio: float) -> None:
        if "input_size" not in model:
            raise UserError("`input_size` cannot move this SSD's anchors. Inherit one of our SSDs.")
        model.input_size = size

    def decode(self, head: Any, outputs: Sequence[Any], images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = super().decode(head, outputs, images)
        return boxes.clamp(0, int(images.shape[2])), scores
