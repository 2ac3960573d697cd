"""The settings that a new run takes from its data, and that a test or a resumed run takes back.

Every model learns its bands. A tiled one also learns its ground resolution and its point size. A
config's `fit` names the others that may follow the data.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from mmengine import Config

from ..core.bands import COLOUR, GREY, Bands
from ..core.config_tree import kind, leaves, nodes
from ..core.tiling import Tiling
from ..errors import UserError
from ..formats.layout import POINTS
from ..models.family import family_in
from . import checkpoint, fit_rules, measure
from .crop_settings import crop_step
from .data_settings import (
    apply_data_settings,
    datasets_of,
    follow_reading,
    is_ours,
    open_configured,
)
from .derived import apply_settings, resolve

# What `fit` may name, and the settings by which a config or a command states each itself.
_STATED_BY = {
    "zoom": ("zoom", "model.tiling.zoom"),
    "crop": ("input_size", "model.tiling.crop"),
    "turns": (),
    "repeats": ("train_dataloader.sampler.repeats",),
    "epochs": ("epochs", "train_cfg.max_epochs"),
    "mined": (),
}
_IN_THE_STEP = {"zoom": "zoom", "crop": "size", "turns": "turns", "mined": "mined"}
_CROPS_FOR_POINTS = {"mosaic": 0, "background": 0.5}  # a cut object has no box to tell it by
_COLOUR_STEPS = {"FastHSV", "YOLOv5HSVRandomAug", "YOLOXHSVRandomAug", "PhotoMetricDistortion"}


def leave_stated(cfg: Config, layers: Sequence[dict[str, Any]]) -> None:
    """Take out of `fit` all that is stated after it, in a child config or an option."""
    names = cfg.get("fit") or ()
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not set(names) <= _STATED_BY.keys():
        raise UserError(f"`fit` lists any of {', '.join(_STATED_BY)}, but got {names!r}.")
    if not names:
        return
    own = max(i for i, layer in enumerate(layers) if "fit" in layer)
    stated = {key for layer in layers[own + 1 :] for key in leaves(layer)}
    step = {key.split(".")[-1] for key in _without_indices(stated) if ".pipeline." in key}
    cfg.fit = tuple(
        name
        for name in names
        if not stated.intersection(_STATED_BY[name]) and _IN_THE_STEP.get(name) not in step
    )


def _without_indices(keys: set[str]) -> set[str]:
    return {key.rstrip("0123456789.") for key in keys}


def to_data(cfg: Config, time_limit: float | None = None) -> str | None:
    """Fit a new run's config, whose data is applied. Returns a sentence on what was chosen."""
    names, numbers = cfg.pop("fit", None) or (), cfg.pop("bands", None)
    dataset = datasets_of(cfg).get("train", {})
    if not is_ours(dataset):
        if numbers is not None:
            raise UserError("`bands` needs one of our datasets. Name it with --data.")
        return None
    data = open_configured(dataset)
    records = data.read(dataset.split, (dataset.get("metainfo") or {}).get("classes"))
    if records[0].image is None:
        return None  # which the dataset reports
    step, points = crop_step(cfg), data.layout.protocol == POINTS
    tiling = cfg.model.get("tiling") if step else None
    if points and tiling is None:
        raise UserError("Points need a model that trains on crops. Use aerial_n, or crops=True.")
    if numbers is not None or "bands" not in dataset:
        _set_bands(cfg, measure.bands_of(records, numbers, 3 if tiling is None else None))
    if step is None or tiling is None:
        return _sentence(cfg, ())
    if "resolution" not in tiling and (resolution := measure.resolution_of(records)):
        tiling.resolution = resolution
    sizes = measure.sizes_of(records, tiling.get("resolution"))
    if "zoom" in names:
        tiling.zoom = fit_rules.zoom_for(sizes, points)
    zoom = tiling.get("zoom", Tiling.zoom)
    if points:
        tiling.setdefault("point_size", fit_rules.point_size_for(sizes, zoom))
        _set_points(cfg)
    if "crop" in names:
        tiling.crop = step["size"] = fit_rules.crop_for(sizes, zoom, step["size"])
    if "turns" in names:
        covering = len(records) * fit_rules.repeats_for(sizes, zoom, step["size"])
        step["turns"] = "resolution" in tiling and covering < fit_rules.FEW_CROPS
    sampler = cfg.train_dataloader.sampler
    if "repeats" in names:
        sampler.repeats = fit_rules.repeats_for(sizes, zoom, step["size"])
    if "epochs" in names:
        repeats, epochs = fit_rules.length_for(
            len(records), sampler.get("repeats", 1), torch.cuda.is_available()
        )
        if "repeats" in names:
            sampler.repeats = repeats
        _set_epochs(cfg, max(round(epochs * repeats / sampler.get("repeats", 1)), 1))
    if "mined" in names and not points and not torch.cuda.is_available():
        epochs = cfg.get("epochs") or cfg.train_cfg.max_epochs
        crops = len(records) * sampler.get("repeats", 1) * epochs
        step["mined"] = fit_rules.mined_for(crops, time_limit)
    return _sentence(cfg, [name for name in names if not (time_limit and name == "epochs")])


def _set_points(cfg: Config) -> None:
    family_in(cfg).set_points(cfg.model)
    if step := crop_step(cfg):
        step.update(_CROPS_FOR_POINTS | step)


def _set_epochs(cfg: Config, epochs: int) -> None:
    loop = cfg.train_cfg
    loop.val_interval = math.ceil(loop.get("val_interval", 1) * epochs / loop.max_epochs)
    cfg.epochs = epochs


def _set_bands(cfg: Config, bands: Bands) -> None:
    if bands.channels > 3 and "tiling" not in cfg.model:
        raise UserError("More than three bands need a model that trains on crops. Set crops=True.")
    for dataset in filter(is_ours, datasets_of(cfg).values()):
        dataset.bands = checkpoint.plain(asdict(bands))
    if bands.channels > 3:
        cfg.model.channels = bands.channels
    if bands.names not in (COLOUR, GREY):
        for step in list(nodes(cfg.get("train_dataloader"))):
            if kind(step) in _COLOUR_STEPS:
                step.clear()
                step["type"] = "BandGains"
            elif kind(step) == "RareDistortions":
                step["prob"] = 0


def _sentence(cfg: Config, names: Sequence[str]) -> str | None:
    bands, tiling = checkpoint.configured_bands(cfg), cfg.model.get("tiling", {})
    now = record(cfg)
    parts = [f"the bands {', '.join(bands.names)}"] if bands.names != COLOUR else []
    if bands.scaling:
        parts.append(f"values from {min(bands.scaling.lows):g} to {max(bands.scaling.highs):g}")
    if tiling.get("resolution"):
        parts.append(f"{tiling['resolution']:g} m a pixel")
    if tiling.get("point_size"):
        parts.append(f"points, each taught as a box of {tiling['point_size']} pixels")
    wording = {
        "zoom": f"a zoom of {tiling.get('zoom')}",
        "crop": f"crops of {tiling.get('crop')} pixels",
        "turns": "turned any way" if now.get("turns") else "kept upright",
        "repeats": f"{now.get('repeats')} from each image in an epoch",
        "epochs": f"{cfg.get('epochs')} epochs",
        "mined": now.get("mined") and "learning from its own false detections",
    }
    parts += [text for name, text in wording.items() if text and name in names]
    return f"Fitted to the data: {'; '.join(parts)}." if parts else None


def record(cfg: Config) -> dict[str, Any]:
    """What a checkpoint must hold of a resolved config besides its model, for its run to resume."""
    if not (step := crop_step(cfg)):
        return {}
    return {
        "crop": step["size"],
        "turns": step.get("turns", False),
        "repeats": cfg.train_dataloader.sampler.get("repeats"),
        "epochs": cfg.train_cfg.get("max_epochs"),
        "mined": step.get("mined", 0),
    }


def _to_checkpoint(cfg: Config, loaded: dict[str, Any]) -> None:
    """Give a config, whose data is applied, what its checkpoint's run took from the data."""
    names, numbers = cfg.pop("fit", None) or (), cfg.pop("bands", None)
    description = checkpoint.stored_description(loaded)
    bands = description.bands if description else Bands()
    if numbers is not None and list(bands.numbers or ()) != numbers:
        bands = bands.at(numbers)
    _set_bands(cfg, bands)
    stored = loaded.get("inference", {}).get("model", {}).get("tiling")
    if stored is None or "tiling" not in cfg.model:
        return
    for name in ("zoom", "crop"):
        if name in names:
            cfg.model.tiling[name] = stored.get(name, getattr(Tiling, name))
    for name in stored.keys() & {"resolution", "point_size"}:
        cfg.model.tiling.setdefault(name, stored[name])
    if "point_size" in stored:
        _set_points(cfg)
    run = {k: v for k, v in loaded.get("meta", {}).get("fit", {}).items() if k in names}
    if run and (step := crop_step(cfg)):
        step.update({_IN_THE_STEP[name]: run[name] for name in run.keys() & _IN_THE_STEP})
        if "repeats" in run:
            cfg.train_dataloader.sampler.repeats = run["repeats"]
        if "epochs" in run:
            _set_epochs(cfg, run["epochs"])


def resolved_for(cfg: Config, loaded: dict[str, Any]) -> Config:
    """A resolved copy of a config that builds this checkpoint's model."""
    cfg = apply_settings(cfg)
    follow_reading(cfg, loaded.get("meta", {}).get("reading", {}))
    apply_data_settings(cfg)
    _to_checkpoint(cfg, loaded)
    return resolve(cfg)
