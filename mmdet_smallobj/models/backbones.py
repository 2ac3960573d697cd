"""timm's backbones, and what it takes to put any backbone under a config's neck."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from mmengine import DefaultScope
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..errors import UserError
from .family import registered_class, scope_of
from .layers import yolo_conv, yolo_widths

_WIDTHS: dict[str, list[int]] = {}  # of the backbones that have been measured, by their config


@contextmanager
def downloading(name: str, cure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        problem = f"Could not get {name} from huggingface.co ({type(error).__name__})."
        raise UserError(f"{problem} {cure}") from error


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """One of timm's networks, as a feature map for each of `strides`.

    Args:
        name: as `timm.list_models()` or `timm.list_pretrained()` has it.
        pretrained: whether training starts from its ImageNet weights. Building downloads nothing.
    """

    def __init__(
        self, name: str, pretrained: bool = True, strides: Sequence[int] = (4, 8, 16, 32)
    ) -> None:
        import timm

        super().__init__()
        # With a prefix such as `hf-hub:`, a stored config could name a file to download.
        if ":" in name or not timm.is_model(name):
            raise UserError(f"timm has no model called {name!r}. See `timm.list_models()`.")
        self.name, self.pretrained = name, pretrained
        network: Any = timm.create_model(name, features_only=True)
        self.network, own = network, network.feature_info.reduction()
        if not set(strides) <= set(own):
            raise UserError(f"{name} has maps at the strides {own}, but got strides={strides}.")
        self.levels = [own.index(stride) for stride in strides]
        if self.levels[-1] < len(own) - 1:
            raise UserError(f"`strides` ends with {name}'s last, {own[-1]}, but got {strides}.")

    @staticmethod
    def preprocessing(backbone: dict[str, Any]) -> dict[str, Any]:
        """The data preprocessor's settings that the weights in this config were trained with."""
        import timm

        stated = timm.get_pretrained_cfg(backbone["name"])
        if not backbone.get("pretrained", True) or stated is None:
            return {}
        mean, std = ([255 * value for value in values] for values in (stated.mean, stated.std))
        return {"mean": mean, "std": std, "bgr_to_rgb": True}

    def init_weights(self) -> None:
        import timm

        if self.pretrained:
            with downloading(self.name, "Set model.backbone.pretrained=False to do without."):
                trained = timm.create_model(self.name, pretrained=True, features_only=True)
            self.network.load_state_dict(trained.state_dict())

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = self.network(x)
        return tuple(maps[level] for level in self.levels)


@MODELS.register_module()
class WidthAdapter(BaseModule):
    """Brings a backbone's last maps to `out_channels`, with a 1×1 convolution where they differ."""

    def __init__(self, in_channels: Sequence[int], out_channels: Sequence[int]) -> None:
        super().__init__()
        pairs = zip(in_channels[-len(out_channels) :], out_channels, strict=True)
        self.convs = nn.ModuleList(yolo_conv(a, b) if a != b else nn.Identity() for a, b in pairs)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = inputs[-len(self.convs) :]
        return tuple(conv(x) for conv, x in zip(self.convs, maps, strict=True))


def preprocessing_of(cfg: Any) -> dict[str, Any]:
    """The data preprocessor's settings that a config's backbone asks for, if it asks for any."""
    backbone = cfg.get("model", {}).get("backbone")
    ask = backbone and getattr(registered_class(backbone, scope_of(cfg)), "preprocessing", None)
    return ask(backbone) if ask else {}


def follow_backbone(cfg: Any) -> None:
    """Fit a config's neck to its backbone's widths, and its pixel scaling to its weights.

    Most necks only need new `in_channels`. A YOLO's inner widths are tied to those, so it gets a
    `WidthAdapter` in front.
    """
    model, scope = cfg.model, scope_of(cfg)
    model.get("data_preprocessor", {}).update(preprocessing_of(cfg))
    neck = model.get("neck")
    if isinstance(neck, list) and registered_class(neck[0], scope) is WidthAdapter:
        neck = neck[1]
    if not isinstance(neck, dict) or not (given := _backbone_widths(model.get("backbone"), scope)):
        return
    tied = _tied_widths(neck, registered_class(neck, scope))
    wanted = tied or neck.get("in_channels")
    if not isinstance(wanted, list | tuple):
        return
    if len(given) < len(wanted) or (not tied and len(given) > len(wanted)):
        raise UserError(
            f"The neck takes {len(wanted)} maps, but the backbone gives {len(given)}, of widths "
            f"{given}. Set the backbone's `out_indices` or `strides`."
        )
    if list(wanted) == given:
        model.neck = neck
    elif tied:
        model.neck = [{"type": "WidthAdapter", "in_channels": given, "out_channels": tied}, neck]
    else:
        neck["in_channels"] = given


def _tied_widths(neck: dict[str, Any], kind: type) -> list[int] | None:
    if hasattr(kind, "input_widths"):
        return kind.input_widths(neck)
    if "widen_factor" in inspect.signature(kind).parameters or "widen_factor" in neck:
        return yolo_widths(neck.get("in_channels", ()), neck)
    return None


def _backbone_widths(backbone: Any, scope: str) -> list[int] | None:
    """None if it fails to build or run, which building the whole model then reports."""
    key = f"{scope} {backbone}"
    if key not in _WIDTHS:
        with (
            suppress(Exception),
            DefaultScope.overwrite_default_scope(scope),
            torch.random.fork_rng([]),
            torch.no_grad(),
        ):
            module = MODELS.build(backbone)
            module.eval()
            _WIDTHS[key] = [x.shape[1] for x in module(torch.zeros(1, 3, 64, 64))]
    return _WIDTHS.get(key)
