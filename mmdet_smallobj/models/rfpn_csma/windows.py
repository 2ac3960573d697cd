"""Tells CEM and CSMA, in a model's config, the size of the crops that they are trained on."""

from typing import Any

from ...core.config_tree import kind, nodes

_STAGE_STRIDES = (4, 8, 16, 32)


def follow_crops(model: Any, size: int) -> None:
    """Give a `window` of one crop to each that does not state its own."""
    for node in nodes(model):
        if kind(node) == "CEM":
            node.setdefault("window", size // _STAGE_STRIDES[-1])
    plugins = []
    for plugin in model.get("backbone", {}).get("plugins") or ():
        if kind(plugin.cfg) != "CSMA" or "window" in plugin.cfg:
            plugins.append(plugin)
            continue
        stages = plugin.get("stages") or (True,) * len(_STAGE_STRIDES)
        for stage in (i for i, used in enumerate(stages) if used):
            only = tuple(i == stage for i in range(len(stages)))
            window = size // (_STAGE_STRIDES[0] << stage)
            plugins.append({"cfg": plugin.cfg | {"window": window}, "stages": only})
    if plugins:
        model.backbone.plugins = plugins


def scale_windows(model: Any, ratio: float) -> None:
    for node in nodes(model):
        if kind(node) in ("CEM", "CSMA") and node.get("window"):
            node["window"] = max(round(node["window"] * ratio), 1)
