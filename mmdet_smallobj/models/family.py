"""What the rest of the package may ask about a detector. Its kind of head answers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..core.config_tree import nodes
from ..core.framing import STRIDE
from ..core.selection import Selection
from ..formats.layout import find_class

# A head that defines one of these anew no longer decodes as its base class does.
_DECODING = {"predict", "predict_by_feat", "_predict_by_feat_single", "_bbox_post_process"}
_FAMILIES: dict[type, type["Family"]] = {}


class ClassLayers(NamedTuple):
    """A head's layers that score classes, and how many rows of each anchor are not classes."""

    name: str
    rows_before: int = 0
    rows_after: int = 0


class Family:
    """The answers that hold for any detector. It can train on crops and be tiled, but not exported.

    Attributes:
        threshold: the score that makes an object, for weights that have no thresholds of their own.
            docs/counting.md says how each family's was measured.
        class_layers: those whose rows fine-tuning keeps for classes of the same name.
        size_multiple: the input's sides are multiples of this.
        takes_any_size: False if the network is built for one input size, and so cannot be tiled.
    """

    threshold: ClassVar[float] = 0.3
    class_layers: ClassVar[ClassLayers | None] = None
    size_multiple: ClassVar[int] = STRIDE
    takes_any_size: ClassVar[bool] = True

    def set_class_count(self, model: Any, count: int) -> None:
        """Change a model's config for this many classes."""
        for node in nodes(model):
            if "num_classes" in node:
                node["num_classes"] = count

    def set_input_size(self, model: Any, size: int, ratio: float) -> None:
        """Change a model's config for inputs of `size`, which is `ratio` times what it had."""

    def set_points(self, model: Any) -> None:
        """Change a model's config for labels that are points, each with a square around it."""

    def carried_classes(self, old: Sequence[str], new: Sequence[str]) -> list[str]:
        """The classes whose rows are kept when weights for `old` are fine-tuned on `new`."""
        return [name for name in new if find_class(name, old) >= 0]

    def selection(self, model: Any) -> Selection:
        return Selection.from_test_cfg(model.test_cfg or {})


class DenseFamily(Family):
    """A head that gives a box and scores for each of its priors, so that it can be exported."""

    def decode(self, head: Any, outputs: Sequence[Any], images: Tensor) -> tuple[Tensor, Tensor]:
        """What `head` gave for (B, 3, H, W) images, as (B, N, 4) boxes and (B, N, C) scores."""
        raise NotImplementedError

    def has_plain_nms(self, model: Any) -> bool:
        """Whether `selection` does what the model's own post-processing does."""
        nms = (model.test_cfg or {}).get("nms") or {}
        return bool(nms) and nms.get("type", "nms") == "nms" and not nms.get("class_agnostic")


def for_heads[F: type["Family"]](*heads: type) -> Callable[[F], F]:
    """Make a family answer for these heads, and for their subclasses that decode as they do."""

    def register(family: F) -> F:
        _FAMILIES.update(dict.fromkeys(heads, family))
        return family

    return register


def _family_of_head(head: type) -> Family:
    for base in head.__mro__:
        if base in _FAMILIES:
            return _FAMILIES[base]()
        if _DECODING & vars(base).keys():
            break
    return Family()


def family_of(model: nn.Module) -> Family:
    head = getattr(model, "roi_head", None) or getattr(model, "bbox_head", None)
    return _family_of_head(type(head))


def registered_class(node: Any, scope: str) -> type:
    """The class that a config's `node` builds, or `object` if it names none that is registered."""
    name = node.get("type") if isinstance(node, dict) else None
    if isinstance(name, str):
        with MODELS.switch_scope_and_registry(node.get("_scope_", scope)) as registry:
            name = registry.get(name)
    return name if isinstance(name, type) else object


def scope_of(cfg: Any) -> str:
    """The package in which a config's model looks up its parts."""
    return cfg.model.get("_scope_") or cfg.get("default_scope") or "mmdet"


def family_in(cfg: Any) -> Family:
    """The family of a config's model, which need not be built."""
    head = cfg.model.get("roi_head") or cfg.model.get("bbox_head")
    return _family_of_head(registered_class(head, scope_of(cfg)))


def flatten_levels(maps: Sequence[Tensor], width: int) -> Tensor:
    """Each level's (B, A·width, H, W) to one (B, N, width), in the order of mmdet's priors."""
    return torch.cat([x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, width) for x in maps], 1)


def priors_of(head: Any, maps: Sequence[Tensor]) -> list[Tensor]:
    """The anchors or points of each level's map."""
    return head.prior_generator.grid_priors([x.shape[2:] for x in maps], device=maps[0].device)
