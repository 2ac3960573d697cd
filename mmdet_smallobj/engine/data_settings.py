"""Points a config at a dataset, and sets all that follows from its classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from ..core.config_tree import innermost_dataset, kind, nodes
from ..errors import UserError
from ..formats.dataset import Dataset, open_dataset
from ..formats.layout import POINTS
from ..formats.splits import is_part
from ..models.family import family_in

DATA_SETTINGS = (
    *("data", "data_format", "ignore_classes", "class_column", "aoi"),
    *("train_split", "val_split", "match_distance"),
)


class _Parts(NamedTuple):
    """The registered dataset and metric for a protocol, and the splits that our configs name."""

    dataset: str
    metric: str
    shipped_splits: dict[str, str]


_USUAL = {"train": "train", "val": "val", "test": "val"}
_PASCAL = {"train": "trainval:kept-by-name", "val": "trainval:held-out-by-name", "test": "test"}
_PARTS = {
    "visdrone": _Parts("VisDroneDataset", "VisDroneMetric", _USUAL),
    "voc": _Parts("VOCDevkitDataset", "VOC07Metric", _PASCAL),
    "coco": _Parts("DetectionDataset", "DenseCocoMetric", _USUAL),
    POINTS: _Parts("DetectionDataset", "PointMetric", _USUAL),
}
_KEPT_OF_ANY_DATASET = {"pipeline", "test_mode", "indices", "batch_shapes_cfg"}


def is_ours(dataset: dict[str, Any]) -> bool:
    return any(kind(dataset) == parts.dataset for parts in _PARTS.values())


def datasets_of(cfg: Config) -> dict[str, Any]:
    loaders = {stage: cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test")}
    return {stage: innermost_dataset(loader) for stage, loader in loaders.items() if loader}


def apply_data_settings(cfg: Config) -> None:
    settings = {key: cfg.pop(key, None) for key in DATA_SETTINGS}
    if all(value is None for value in settings.values()):
        return
    if not isinstance(root := settings["data"], str | Path):
        raise UserError(f"`data` (--data) is the path of a dataset, but got {root!r}.")
    ignored = _names(settings["ignore_classes"])
    options = _layer_options(settings)
    root = Path(root).expanduser().absolute()
    data = open_dataset(root, settings["data_format"], ignore_classes=ignored, **options)
    parts, datasets = _PARTS[data.layout.protocol], datasets_of(cfg)
    chosen = {"train": settings["train_split"], "val": settings["val_split"]}
    chosen["test"] = chosen["val"]
    stated = [(d.get("metainfo") or {}).get("classes") for d in datasets.values() if is_ours(d)]
    for stage, dataset in datasets.items():
        if dataset.type != parts.dataset:
            _replace_dataset(cfg, stage, dataset, parts)
        elif dataset.split != parts.shipped_splits[stage] and not is_part(dataset.split):
            chosen[stage] = chosen[stage] or dataset.split  # the config's own choice
        dataset.update(data_root=str(data.root), data_format=data.format, **options)
        if ignored:
            dataset.ignore_classes = ignored
        if stage != "train":
            _set_metric(cfg, stage, parts.metric, settings["match_distance"])
    train, val, test = (None if split is None else str(split) for split in chosen.values())
    splits = dict(zip(chosen, data.usual_splits(train, val), strict=True))
    splits["test"] = test or data.usual_splits(train)[2]
    for stage, dataset in datasets.items():
        dataset.split = splits[stage]
    if classes := next(filter(None, stated), None):
        set_classes(cfg, _names(classes))
    else:
        _set_class_count(cfg, len(data.layout.classes))


def reading_of(cfg: Config) -> dict[str, Any]:
    """The options with which a resolved config reads and scores its dataset, if it has any."""
    dataset = datasets_of(cfg).get("train", {})
    options = _layer_options(dataset)
    for metric in nodes(cfg.get("val_evaluator")):
        if kind(metric) == _PARTS[POINTS].metric and metric.get("distance") is not None:
            options["match_distance"] = metric["distance"]
    return options and {"data": dataset.get("data_root"), **options}


def follow_reading(cfg: Config, reading: dict[str, Any]) -> None:
    """Before `data` is applied. Other options could change what the same dataset holds out."""
    root = cfg.get("data")
    if reading and root and Path(root).expanduser().resolve() == Path(reading["data"]).resolve():
        for name in reading.keys() & {"class_column", "aoi", "match_distance"}:
            if cfg.get(name) is None:
                cfg[name] = reading[name]


def _layer_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that are set. A file's path is made absolute, as the dataset's is."""
    names = ("class_column", "aoi")
    options = {name: str(settings[name]) for name in names if settings.get(name) is not None}
    if "aoi" in options and (file := Path(options["aoi"]).expanduser()).is_file():
        options["aoi"] = str(file.absolute())
    return options


def _names(value: Any) -> tuple[str, ...]:
    """--cfg-options gives a lone name as it is, and a name such as 7 as a number."""
    if value is None:
        return ()
    return tuple(map(str, value if isinstance(value, list | tuple) else [value]))


def _replace_dataset(cfg: Config, stage: str, dataset: Any, parts: _Parts) -> None:
    if "pipeline" not in dataset:
        raise UserError(f"`data` cannot replace the {dataset.type} in {stage}_dataloader.")
    for key in dataset.keys() - _KEPT_OF_ANY_DATASET:
        del dataset[key]
    dataset.type = parts.dataset
    if stage != "train":
        dataset.test_mode = True
        cfg[f"{stage}_evaluator"] = {"type": parts.metric}


def _set_metric(cfg: Config, stage: str, metric: str, distance: Any) -> None:
    """Points and boxes share a dataset class, but neither can be scored as the other."""
    key, points = f"{stage}_evaluator", _PARTS[POINTS].metric
    if (metric == points) != any(kind(node) == points for node in nodes(cfg.get(key))):
        cfg[key] = {"type": metric}
    if distance is None:
        return
    if metric != points:
        raise UserError("`match_distance` is for points, and this dataset has boxes.")
    for node in nodes(cfg[key]):
        if kind(node) == points:
            node["distance"] = distance


def open_configured(dataset: dict[str, Any]) -> Dataset:
    """The files behind one of our datasets in a resolved config."""
    options = _layer_options(dataset) | {"ignore_classes": dataset.get("ignore_classes", ())}
    return open_dataset(dataset["data_root"], dataset.get("data_format"), **options)


def set_classes(cfg: Config, classes: Sequence[str]) -> None:
    """Have the model and all datasets use these classes, in this order."""
    for dataset in datasets_of(cfg).values():
        dataset.metainfo = {**(dataset.get("metainfo") or {}), "classes": tuple(map(str, classes))}
    _set_class_count(cfg, len(classes))


def _set_class_count(cfg: Config, count: int) -> None:
    if not count:
        raise UserError("The dataset has no classes. `smallobj inspect` shows what it holds.")
    family_in(cfg).set_class_count(cfg.model, count)
