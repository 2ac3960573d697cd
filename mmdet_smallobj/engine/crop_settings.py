"""The `crops` setting, which has any detector train on crops and test on whole frames."""

from collections.abc import Sequence
from typing import Any

from mmengine import Config

from ..core.config_tree import innermost_dataset, kind, nodes
from ..core.tiling import Tiling
from ..data.crops import ZOOM_RANGE
from ..errors import UserError
from ..files import CONFIG_DIR
from ..models.family import family_in, scope_of
from ..models.rfpn_csma import windows

_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_PIPELINE_HOOKS = ("PipelineSwitchHook", "YOLOXModeSwitchHook")  # they would end the crops early


def set_crops(cfg: Config, wanted: Any) -> None:
    if type(wanted) is not bool:
        raise UserError(
            f"`crops` is True or False, but got {wanted!r}. `input_size` is their side."
        )
    if wanted and not family_in(cfg).takes_any_size:
        raise UserError("`crops` needs a network that takes any size, and an SSD takes only one.")
    if wanted:
        _use_crops(cfg)
    elif crop_step(cfg) or "tiling" in cfg.model:
        _use_resized_images(cfg)


def set_zoom(cfg: Config, zoom: Any) -> None:
    if "tiling" not in cfg.model:
        raise UserError(
            "`zoom` is for a model that trains on crops. Set `input_size` for this one."
        )
    if type(zoom) not in (int, float):
        raise UserError(f"`zoom` is a number, such as 1.4, but got {zoom!r}.")
    cfg.model.tiling.zoom = zoom


def crop_step(cfg: Config) -> dict[str, Any] | None:
    steps = nodes(cfg.get("train_dataloader"))
    return next((step for step in steps if kind(step) == "ObjectCrops"), None)


def _use_crops(cfg: Config) -> None:
    base = _dataset_base("visdrone_crops")
    if not crop_step(cfg):
        _take_pipelines(cfg, base, ["train_dataloader"])
    if kind(cfg.model) == "TiledDetector":
        return
    _take_pipelines(cfg, base, ["val_dataloader", "test_dataloader"])
    if kind(cfg.model) != "YOLODetector":
        cfg.model.detector = {"type": cfg.model.type}
    cfg.model.update(type="TiledDetector", tiling=cfg.model.get("tiling", {}))
    loader = cfg.train_dataloader
    loader.sampler = base["train_dataloader"]["sampler"] | loader.sampler
    loader.sampler.type = "SeededSampler"
    loader.pop("batch_sampler", None)  # it groups images by shape, and all crops are square
    cfg.model.get("data_preprocessor", {}).pop("batch_augments", None)  # they resize the batch
    if hooks := cfg.get("custom_hooks"):
        cfg.custom_hooks = [hook for hook in hooks if kind(hook) not in _PIPELINE_HOOKS]


def _use_resized_images(cfg: Config) -> None:
    if "detector" in cfg.model or scope_of(cfg) != "mmyolo":
        raise UserError("`crops` cannot be False here. Inherit a config that does not use crops.")
    _take_pipelines(cfg, _dataset_base("visdrone_640"), _LOADERS)
    cfg.train_dataloader.sampler.pop("repeats", None)
    if cfg.model.pop("tiling", None) is not None:
        cfg.model.type = "YOLODetector"


def _dataset_base(name: str) -> dict[str, Any]:
    return Config.fromfile(CONFIG_DIR / f"_base_/datasets/{name}.py").to_dict()


def _take_pipelines(cfg: Config, base: dict[str, Any], loaders: Sequence[str]) -> None:
    for name in filter(cfg.get, loaders):
        dataset = innermost_dataset(cfg[name])
        dataset.pipeline = base[name]["dataset"]["pipeline"]
        dataset.pop("batch_shapes_cfg", None)
        if "pipeline" in cfg[name].dataset:  # a wrapper such as mmdet's mosaic has steps of its own
            cfg[name].dataset = dataset
        if name == "test_dataloader":
            cfg.tta_pipeline = base["tta_pipeline"]


def follow_crops(cfg: Config) -> None:
    """Have the crops follow the model's scale, and the model's parts follow the crops' size."""
    if not (step := crop_step(cfg)):
        return
    tiling = cfg.model.get("tiling", {})
    if (zoom := tiling.get("zoom", 1)) != 1:
        step.setdefault("zoom", tuple(round(zoom * end, 4) for end in ZOOM_RANGE))
    step.update({key: tiling[key] for key in ("resolution", "point_size") if key in tiling})
    if "tiling" in cfg.model and step["size"] != Tiling.crop:
        cfg.model.tiling.setdefault("crop", step["size"])
    windows.follow_crops(cfg.model, step["size"])
