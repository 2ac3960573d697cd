"""Finds and reads configs, and works out what follows from their top-level settings."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine import Config

from ..datasets.formats import detect_format
from ..errors import UserError
from ..files import CONFIG_DIR, shipped_configs

_UNREGISTERED = "Check its spelling, and that `custom_imports` lists its module."
_CURES = {
    r"([\w.]+) is not in the \S+ registry": rf"This type is not registered: \1. {_UNREGISTERED}",
    r"Cannot find \S+ in registry": f"A plugin's type is not registered. {_UNREGISTERED}",
    r"\S+__init__\(\) (got an unexpected|missing).*": r"Check the config's settings: \g<0>.",
    r"albumentations is not installed": (
        "The config's `mmdet.Albu` step needs an albumentations older than 1.4.7. In MMYOLO's "
        'YOLOv5 pipelines, dict(type="RareDistortions") does the same without it.'
    ),
}


def find_config(name: str | Path) -> Path:
    """A path, or a shipped config's name with or without its folder and `.py`."""
    if Path(name).is_file():
        return Path(name)
    shipped = {}
    for path in shipped_configs():
        shipped[path.stem] = shipped[path.relative_to(CONFIG_DIR).with_suffix("").as_posix()] = path
    key = str(name).removeprefix("mmdet_smallobj::").removesuffix(".py")
    if key not in shipped:
        hint = "".join(f" Did you mean {n}?" for n in get_close_matches(key, shipped, n=1))
        raise UserError(f"{name} is neither a file nor listed by `smallobj configs`.{hint}")
    return shipped[key]


def has_derived_settings(cfg: Config) -> bool:
    """In a stock config file, a name such as `input_size` is only a variable of its own."""
    return cfg.get("runner_type") == "SmallObjRunner"


def read_config(name: str | Path, overrides: dict[str, Any] | None = None) -> Config:
    """Read a config, unresolved. Its `custom_imports` may lie beside it or in this folder."""
    path = find_config(name)
    folders = (str(path.resolve().parent), str(Path.cwd()))
    sys.path.extend(folder for folder in folders if folder not in sys.path)
    try:
        cfg = Config.fromfile(path)
        for key in () if has_derived_settings(cfg) else _SETTINGS:
            cfg.pop(key, None)
        known = [*cfg, *_SETTINGS]
        cfg.merge_from_dict(overrides or {})
    except Exception as error:  # a config is the user's program, and may fail in any way
        raise UserError(f"{path}: {type(error).__name__}: {error}") from error
    for key in cfg.keys() - known:  # mmengine would add it, and nothing would read it
        if close := get_close_matches(key, known, n=1, cutoff=0.8):
            raise UserError(f"The config has no setting `{key}`. Did you mean `{close[0]}`?")
        if key in cfg.get("train_dataloader", ()):
            raise UserError(f"The config has no setting `{key}`. Set `train_dataloader.{key}`.")
    return cfg


@contextmanager
def config_mistakes() -> Iterator[None]:
    """Report the errors that building a faulty config raises as the user's mistakes."""
    try:
        yield
    except (KeyError, TypeError, RuntimeError) as error:
        for pattern, cure in _CURES.items():
            if found := re.search(pattern, str(error)):
                raise UserError(found.expand(cure)) from error
        raise


def resolve(cfg: Config) -> Config:
    """A copy in which `data`, `input_size`, `width` and `epochs` are applied and removed.

    mmengine runs a base before it merges the child, so a base cannot derive these itself. Each wins
    over the nested settings that it controls, and None leaves them as they are.
    """
    cfg = Config(cfg.to_dict(), filename=cfg.filename)  # also parts that one variable had shared
    for key, apply in _SETTINGS.items():
        value = cfg.pop(key, None)
        if value is not None:
            apply(cfg, value)
    return cfg


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a nest of dicts, lists and tuples."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        for child in tree:
            yield from nodes(child)


def innermost_dataset(loader: dict[str, Any]) -> Any:
    """The dataset that a loader's wrappers, such as `RepeatDataset`, lead to."""
    while "dataset" in loader:
        loader = loader["dataset"]
    return loader


def _kind(node: dict[str, Any]) -> str:
    return str(node.get("type")).rpartition(".")[2]


def _whole(name: str, value: Any) -> int:
    if type(value) is not int or value < 1:
        raise UserError(f"`{name}` is a whole number above 0, but got {value!r}.")
    return value


def _set_data(cfg: Config, root: Any) -> None:
    if not isinstance(root, str | Path):
        raise UserError(f"`data` is the path of a dataset, but got {root!r}.")
    root = Path(root).expanduser().absolute()
    layout = detect_format(root)
    for stage in ("train", "val", "test"):
        if not cfg.get(f"{stage}_dataloader"):
            continue
        dataset = innermost_dataset(cfg[f"{stage}_dataloader"])
        if dataset.type != layout.dataset:
            if "pipeline" not in dataset:
                raise UserError(f"`data` cannot replace the {dataset.type} in {stage}_dataloader.")
            for key in dataset.keys() - {"pipeline", "test_mode", "indices", "batch_shapes_cfg"}:
                del dataset[key]
            split = layout.train_split if stage == "train" else layout.test_split
            dataset.update(type=layout.dataset, split=split)
            if stage != "train":
                dataset.test_mode = True
                cfg[f"{stage}_evaluator"] = {"type": layout.metric}
        dataset.data_root = str(root)
    classes = len(layout.reader.CLASSES)
    head = cfg.model.get("bbox_head", {})
    if _kind(head) == "YOLOv5Head" and "loss_cls" in head:
        head.loss_cls.loss_weight *= classes / head.head_module.num_classes
    for node in nodes(cfg.model):
        if "num_classes" in node:
            node["num_classes"] = classes


def _set_input_size(cfg: Config, size: Any) -> None:
    size = _whole("input_size", size)
    resizes = ("Resize", "YOLOv5KeepRatioResize", "LetterResize")
    loaders = [cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test")]
    steps = [node for node in nodes(loaders[::-1]) if _kind(node) in resizes]
    if not steps:
        raise UserError("`input_size` found no resizing step to set in this config's pipelines.")
    ratio = size / max(steps[0]["scale"])
    if "input_size" in cfg.model:
        cfg.model.input_size = size
        multiple = 1
    elif _kind(cfg.model) != "YOLODetector":
        raise UserError(f"`input_size` is for SSD and YOLODetector, not {cfg.model.type}.")
    elif size % (multiple := 32):
        raise UserError(f"`input_size` is a multiple of 32 for YOLO models, but got {size}.")
    for node in nodes(loaders):
        if _kind(node) in resizes:
            node["scale"] = (size, size)
        elif _kind(node) in ("Mosaic", "YOLOv5MixUp") and "img_scale" in node:
            node["img_scale"] = (size, size)
        elif _kind(node) == "YOLOv5RandomAffine" and any(node.get("border", ())):
            node["border"] = (-size // 2, -size // 2)
        elif _kind(node) == "BatchShapePolicy":
            node["img_size"] = size
    for node in nodes(cfg.get("tta_pipeline")):
        if _kind(node) in resizes:
            node["scale"] = tuple(round(v * ratio / multiple) * multiple for v in node["scale"])
    head = cfg.model.get("bbox_head", {})
    if _kind(head) == "YOLOv5Head" and "loss_obj" in head:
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


_SETTINGS = {
    "data": _set_data,
    "input_size": _set_input_size,
    "width": _set_width,
    "epochs": _set_epochs,
}
