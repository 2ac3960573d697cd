"""Points a config at a dataset, and sets all that follows from its classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import Config

from ..errors import UserError
from ..formats.dataset import open_dataset
from ..formats.splits import HELD_OUT, KEPT
from .config_tree import innermost_dataset, kind, nodes

DATA_SETTINGS = ("data", "data_format", "train_split", "val_split")
# By protocol: the registered dataset and metric, and the splits that shipped configs name.
_PARTS = {
    "visdrone": ("VisDroneDataset", "VisDroneMetric", "train", "val"),
    "voc": ("VOCDevkitDataset", "VOC07Metric", "trainval", "test"),
    "coco": ("DetectionDataset", "DenseCocoMetric", "train", "val"),
}
_KEPT_OF_ANY_DATASET = {"pipeline", "test_mode", "indices", "batch_shapes_cfg"}


def is_ours(dataset: dict[str, Any]) -> bool:
    return any(kind(dataset) == parts[0] for parts in _PARTS.values())


def _datasets(cfg: Config) -> dict[str, Any]:
    loaders = {stage: cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test")}
    return {stage: innermost_dataset(loader) for stage, loader in loaders.items() if loader}


def apply_data_settings(cfg: Config) -> None:
    root, data_format, *given = settings = [cfg.pop(key, None) for key in DATA_SETTINGS]
    if all(value is None for value in settings):
        return
    if not isinstance(root, str | Path):
        raise UserError(f"`data` (--data) is the path of a dataset, but got {root!r}.")
    data = open_dataset(Path(root).expanduser().absolute(), data_format)
    name, metric, *shipped = _PARTS[data.layout.protocol]
    datasets = _datasets(cfg)
    chosen = dict(zip(("train", "val", "test"), (*given, given[1]), strict=True))
    stated = [(d.get("metainfo") or {}).get("classes") for d in datasets.values() if is_ours(d)]
    for stage, dataset in datasets.items():
        if dataset.type != name:
            if "pipeline" not in dataset:
                raise UserError(f"`data` cannot replace the {dataset.type} in {stage}_dataloader.")
            for key in dataset.keys() - _KEPT_OF_ANY_DATASET:
                del dataset[key]
            if stage != "train":
                dataset.test_mode = True
                cfg[f"{stage}_evaluator"] = {"type": metric}
        elif dataset.split != shipped[stage != "train"] and not _is_part(dataset.split):
            chosen[stage] = chosen[stage] or dataset.split  # the config's own choice
        dataset.update(type=name, data_root=str(data.root), data_format=data.format)
    chosen = {stage: None if split is None else str(split) for stage, split in chosen.items()}
    usual = dict(zip(chosen, data.usual_splits(chosen["train"], chosen["val"]), strict=True))
    usual["test"] = chosen["test"] or data.usual_splits(chosen["train"])[2]
    for stage, dataset in datasets.items():
        dataset.split = usual[stage]
    if classes := next(filter(None, stated), None):
        set_classes(cfg, [classes] if isinstance(classes, str) else classes)
    else:
        _set_class_count(cfg, len(data.layout.classes))


def _is_part(split: str) -> bool:
    return split.endswith((KEPT, HELD_OUT))


def set_classes(cfg: Config, classes: Sequence[str]) -> None:
    """Have the model and all datasets use these classes, in this order."""
    for dataset in _datasets(cfg).values():
        dataset.metainfo = {**(dataset.get("metainfo") or {}), "classes": tuple(map(str, classes))}
    _set_class_count(cfg, len(classes))


def _set_class_count(cfg: Config, count: int) -> None:
    if not count:
        raise UserError("The dataset has no classes. `smallobj inspect` shows what it holds.")
    head = cfg.model.get("bbox_head", {})
    if kind(head) == "YOLOv5Head" and "loss_cls" in head:
        head.loss_cls.loss_weight *= count / head.head_module.num_classes
    for node in nodes(cfg.model):
        if "num_classes" in node:
            node["num_classes"] = count
