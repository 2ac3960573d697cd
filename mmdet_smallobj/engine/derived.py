"""The top-level settings of a config that others follow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mmengine import Config

from ..core.config_tree import kind, leaves, nodes
from ..errors import UserError
from ..models.backbones import follow_backbone, preprocessing_of
from ..models.family import family_in
from ..models.rfpn_csma.windows import scale_windows
from ..weights import coco
from .crop_settings import follow_crops, set_crops, set_zoom
from .data_settings import DATA_SETTINGS, apply_data_settings

# Each pipeline step that holds the input's size, and its setting for that.
_SIZED_STEPS = {
    **dict.fromkeys(("Resize", "YOLOv5KeepRatioResize", "LetterResize"), "scale"),
    **dict.fromkeys(("FastMosaic", "ObjectCrops"), "size"),
    **dict.fromkeys(("Mosaic", "YOLOv5MixUp"), "img_scale"),
    "BatchShapePolicy": "img_size",
}
_EPOCH_KEYS = ("begin", "end", "T_max", "step_size", "switch_epoch", "num_last_epochs")


def resolve(cfg: Config) -> Config:
    """A copy in which the `SETTINGS` are applied and removed, and all that follows is filled in.

    mmengine runs a base before it merges the child, so a base cannot derive these itself.
    """
    cfg = with_data(cfg)
    if cfg.get("bands") is not None:
        raise UserError("`bands` is learnt from the data by `smallobj train` and tools/train.py.")
    follow_crops(cfg)
    follow_backbone(cfg)
    if cfg.get("load_from") == coco.NAME:
        cfg.load_from = str(coco.download(coco.address(cfg.model.get("backbone", {}))))
    for node in nodes([cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test")]):
        # mmengine stamps a base's package on it, and then passes that to the function.
        node.get("collate_fn", {}).pop("_scope_", None)
    return cfg


def with_data(cfg: Config) -> Config:
    """A copy with its settings applied, from which nothing follows yet."""
    cfg = apply_settings(cfg)
    apply_data_settings(cfg)
    return cfg


def apply_settings(cfg: Config, layers: Sequence[dict[str, Any]] = ()) -> Config:
    """A copy with all but the data's settings applied. One that is None changes nothing.

    Args:
        layers: what each file of the inheritance states itself, then the options, the latest last.
            A setting replaces what earlier layers state, but not its own layer or a later one.
    """
    cfg = Config(cfg.to_dict(), filename=cfg.filename)  # also parts that one variable had shared
    for name, apply in _APPLY.items():
        if (value := cfg.pop(name, None)) is None:
            continue
        own = max((i for i, layer in enumerate(layers) if name in layer), default=len(layers))
        before = leaves(cfg.to_dict())
        stated = {key for layer in layers[own:] for key in leaves(layer)} & before.keys()
        apply(cfg, value)
        after = leaves(cfg.to_dict())
        for key in sorted(key for key in stated if after.get(key) != before[key]):
            if key.startswith(("param_scheduler.", "custom_hooks.")) and key in after:
                cfg.merge_from_dict({key: before[key]})  # it was written for this many epochs
            elif not key.endswith(".loss_weight"):  # which is relative to the base's size
                raise UserError(
                    f"`{name}` is {value!r}, which contradicts `{key}` = {before[key]!r}. Leave "
                    f"one out, or set `{name}` later: in a child config, or in --cfg-options."
                )
    return cfg


def check_preprocessing(cfg: Config, layers: Sequence[dict[str, Any]]) -> None:
    """Refuse a pixel scaling that is stated for a backbone whose weights need another."""
    keys = [leaves(layer).keys() for layer in layers]
    swapped = max((i for i, own in enumerate(keys) if "model.backbone.type" in own), default=0)
    for name, needed in preprocessing_of(cfg).items():
        key = f"model.data_preprocessor.{name}"
        stated = cfg.model.data_preprocessor.get(name)
        if any(key in own for own in keys[swapped:]) and not np.allclose(stated, needed, atol=0.5):
            raise UserError(
                f"The backbone's weights need `{key}` = {needed}, but got {stated}. Leave it out."
            )


def _whole(name: str, value: Any) -> int:
    if type(value) is not int or value < 1:
        raise UserError(f"`{name}` is a whole number above 0, but got {value!r}.")
    return value


def _set_input_size(cfg: Config, size: Any) -> None:
    size, family = _whole("input_size", size), family_in(cfg)
    loaders = [cfg.get(f"{stage}_dataloader") for stage in ("test", "val", "train")]
    steps = [(node, _SIZED_STEPS.get(kind(node), "")) for node in nodes(loaders)]
    steps = [(node, key) for node, key in steps if key in node]
    sides = [max(node[key]) for node, key in steps if key == "scale"]
    sides += [node[key] for node, key in steps if key == "size"]
    if not sides:
        raise UserError("`input_size` found no resizing step to set in this config's pipelines.")
    if set(sides) == {size}:
        return
    ratio, multiple = size / sides[0], family.size_multiple
    if size % multiple:
        raise UserError(f"`input_size` is a multiple of {multiple} for this model, but got {size}.")
    for node, key in steps:
        node[key] = (size, size) if key.endswith("scale") else size
    for node in nodes(loaders):
        if kind(node) == "YOLOv5RandomAffine" and any(node.get("border", ())):
            node["border"] = (-size // 2, -size // 2)
    for node in nodes(cfg.get("tta_pipeline")):
        if _SIZED_STEPS.get(kind(node)) == "scale" and "scale" in node:
            node["scale"] = tuple(round(v * ratio / multiple) * multiple for v in node["scale"])
    if "crop" in cfg.model.get("tiling", ()):
        cfg.model.tiling.crop = size
    scale_windows(cfg.model, ratio)
    family.set_input_size(cfg.model, size, ratio)


def _set_width(cfg: Config, width: Any) -> None:
    parts = [node for node in nodes(cfg.model) if "widen_factor" in node]
    if not parts:
        raise UserError("`width` sets a YOLO model's widen_factor, and this model has none.")
    if not isinstance(width, int | float) or width <= 0 or width * 16 % 1:
        raise UserError(f"`width` is a multiple of 0.0625, such as 0.25, but got {width!r}.")
    for node in parts:
        node["widen_factor"] = width


def _set_epochs(cfg: Config, epochs: Any) -> None:
    if not (old := (cfg.get("train_cfg") or {}).get("max_epochs")):
        raise UserError("`epochs` needs a loop that counts epochs. Set train_cfg.max_iters.")
    ratio = _whole("epochs", epochs) / old
    for node in nodes([cfg.train_cfg, cfg.get("default_hooks")]):
        for key in node.keys() & {"max_epochs", "total_epochs"}:
            node[key] = epochs
    if intervals := cfg.train_cfg.get("dynamic_intervals"):
        cfg.train_cfg.dynamic_intervals = [(round(at * ratio), step) for at, step in intervals]
    for node in nodes([cfg.get("param_scheduler"), cfg.get("custom_hooks")]):
        if node.get("by_epoch", True):
            _stretch(node, ratio)


def _stretch(node: dict[str, Any], ratio: float) -> None:
    """Move a scheduler's or a hook's epochs to the same shares of a run of another length."""
    for key in node.keys() & _EPOCH_KEYS:
        least = 1 if key in ("T_max", "step_size") else 0
        node[key] = max(round(node[key] * ratio), least)
    if "milestones" in node:
        node["milestones"] = [max(round(epoch * ratio), 1) for epoch in node["milestones"]]
    if "end" in node:
        node["end"] = max(node["end"], node.get("begin", 0) + 1)


_APPLY: dict[str, Callable[[Config, Any], None]] = {
    "crops": set_crops,
    "input_size": _set_input_size,
    "zoom": set_zoom,
    "width": _set_width,
    "epochs": _set_epochs,
}
SETTINGS = (*DATA_SETTINGS, *_APPLY, "bands")
