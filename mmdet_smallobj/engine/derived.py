"""The top-level settings of a config that others follow."""

from typing import Any

from mmengine import Config

from ..errors import UserError
from ..files import CONFIG_DIR
from .config_tree import innermost_dataset, kind, nodes
from .data_settings import DATA_SETTINGS, apply_data_settings

_COLLAGES = ("FastMosaic", "ObjectCrops")


def resolve(cfg: Config) -> Config:
    """A copy in which the `SETTINGS` are applied and removed.

    mmengine runs a base before it merges the child, so a base cannot derive these itself. Each wins
    over the nested settings that it controls, and None leaves them as they are.
    """
    cfg = Config(cfg.to_dict(), filename=cfg.filename)  # also parts that one variable had shared
    apply_data_settings(cfg)
    for key, apply in _APPLY.items():
        value = cfg.pop(key, None)
        if value is not None:
            apply(cfg, value)
    _match_crops(cfg)
    return cfg


def _whole(name: str, value: Any) -> int:
    if type(value) is not int or value < 1:
        raise UserError(f"`{name}` is a whole number above 0, but got {value!r}.")
    return value


def _set_crops(cfg: Config, wanted: Any) -> None:
    if type(wanted) is not bool:
        raise UserError(
            f"`crops` is True or False, but got {wanted!r}. `input_size` is their side."
        )
    if not wanted or _crop_step(cfg):
        return
    if kind(cfg.model) != "YOLODetector":
        raise UserError(f"`crops` is for a YOLODetector, not {cfg.model.type}.")
    base = Config.fromfile(CONFIG_DIR / "_base_/datasets/visdrone_crops.py").to_dict()
    cfg.model.update(type="TiledDetector", tiling={})
    cfg.tta_pipeline = base["tta_pipeline"]
    cfg.train_dataloader.sampler = (
        base["train_dataloader"]["sampler"] | cfg.train_dataloader.sampler
    )
    for name in filter(cfg.get, ("train_dataloader", "val_dataloader", "test_dataloader")):
        innermost_dataset(cfg[name]).pipeline = base[name]["dataset"]["pipeline"]


def _crop_step(cfg: Config) -> dict[str, Any] | None:
    return next((n for n in nodes(cfg.get("train_dataloader")) if kind(n) == "ObjectCrops"), None)


def _match_crops(cfg: Config) -> None:
    """Tell the parts that behave otherwise on a whole frame what size they are trained at."""
    if not (step := _crop_step(cfg)):
        return
    if "tiling" in cfg.model:
        cfg.model.tiling["crop"] = step["size"]
    for node in nodes(cfg.model):
        if kind(node) == "CEM":
            node.setdefault("window", step["size"] // 32)
    plugins = []
    for plugin in cfg.model.get("backbone", {}).get("plugins") or ():
        if kind(plugin.cfg) != "CSMA" or "window" in plugin.cfg:
            plugins.append(plugin)
            continue
        stages = plugin.get("stages") or (True,) * 4
        for stage in (i for i, used in enumerate(stages) if used):  # each has its own stride
            only = tuple(i == stage for i in range(len(stages)))
            plugins.append(
                {"cfg": plugin.cfg | {"window": step["size"] >> stage + 2}, "stages": only}
            )
    if plugins:
        cfg.model.backbone.plugins = plugins


def _set_input_size(cfg: Config, size: Any) -> None:
    size = _whole("input_size", size)
    resizes = ("Resize", "YOLOv5KeepRatioResize", "LetterResize")
    loaders = [cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test")]
    sides = [max(node["scale"]) for node in nodes(loaders[::-1]) if kind(node) in resizes]
    sides += [node["size"] for node in nodes(loaders) if kind(node) in _COLLAGES]
    if not sides:
        raise UserError("`input_size` found no resizing step to set in this config's pipelines.")
    ratio = size / sides[0]
    if "input_size" in cfg.model:
        cfg.model.input_size = size
        multiple = 1
    elif kind(cfg.model) not in ("YOLODetector", "TiledDetector"):
        raise UserError(f"`input_size` is for SSD and YOLODetector, not {cfg.model.type}.")
    elif size % (multiple := 32):
        raise UserError(f"`input_size` is a multiple of 32 for YOLO models, but got {size}.")
    for node in nodes(loaders):
        if kind(node) in resizes:
            node["scale"] = (size, size)
        elif kind(node) in _COLLAGES:
            node["size"] = size
        elif kind(node) in ("Mosaic", "YOLOv5MixUp") and "img_scale" in node:
            node["img_scale"] = (size, size)
        elif kind(node) == "YOLOv5RandomAffine" and any(node.get("border", ())):
            node["border"] = (-size // 2, -size // 2)
        elif kind(node) == "BatchShapePolicy":
            node["img_size"] = size
    for node in nodes(cfg.get("tta_pipeline")):
        if kind(node) in resizes and "scale" in node:
            node["scale"] = tuple(round(v * ratio / multiple) * multiple for v in node["scale"])
    for node in nodes(cfg.model):
        if kind(node) in ("CEM", "CSMA") and node.get("window"):
            node["window"] = max(round(node["window"] * ratio), 1)
    head = cfg.model.get("bbox_head", {})
    if kind(head) == "YOLOv5Head" and "loss_obj" in head:
        head.loss_obj.loss_weight *= ratio**2  # YOLOv5 averages it over all cells


def _set_width(cfg: Config, width: Any) -> None:
    parts = [node for node in nodes(cfg.model) if "widen_factor" in node]
    if not parts:
        raise UserError("`width` sets a YOLO model's widen_factor, and this model has none.")
    if not isinstance(width, int | float) or width <= 0 or width * 16 % 1:
        raise UserError(f"`width` is a multiple of 0.0625, such as 0.25, but got {width!r}.")
    for node in parts:
        node["widen_factor"] = width


def _set_epochs(cfg: Config, epochs: Any) -> None:
    for node in nodes([cfg.train_cfg, cfg.get("default_hooks")]):
        if "max_epochs" in node:
            node["max_epochs"] = _whole("epochs", epochs)


_APPLY = {
    "crops": _set_crops,
    "input_size": _set_input_size,
    "width": _set_width,
    "epochs": _set_epochs,
}
SETTINGS = (*DATA_SETTINGS, *_APPLY)
