"""Vets the config inside a checkpoint, which is a stranger's data.

A registry imports any dotted name that it is given as `type` or `_scope_`, mmcv's NMS passes its
`type` to `eval`, and some of mmdet's classes evaluate an argument or run the file that it names.
"""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from mmengine.registry import MODELS, TASK_UTILS, TRANSFORMS, Registry

from ..core.config_tree import nodes
from ..errors import UserError

_SCOPES = ("mmengine", "mmdet", "mmyolo")
# Of the OpenMMLab packages, the modules that hold nothing but networks, losses and priors.
_HARMLESS_MODULES = (
    *("mmcv.cnn.bricks.", "mmcv.ops.", "mmyolo.models."),
    *(f"mmdet.models.{part}." for part in ("backbones", "necks", "layers", "losses")),
    *(f"mmdet.models.{part}." for part in ("detectors", "dense_heads", "roi_heads")),
    "mmdet.models.data_preprocessors.",
    *(
        f"mmdet.models.task_modules.{part}."
        for part in ("assigners", "coders", "prior_generators", "samplers")
    ),
)
# Those among them that read a config, a teacher, a vocabulary or a language model when built.
_LOADING_MODULES = re.compile(r"\.(lad\.|kd_|d2_|glip|grounding|detic|atss_vlfusion)")
_HARMLESS_STEPS = (
    *("LoadImageFromFile", "LoadAnnotations", "PackDetInputs"),
    *("Resize", "Pad", "YOLOv5KeepRatioResize", "LetterResize"),
)


def _entries(registry: Registry) -> Iterator[tuple[str, Any]]:
    for name, entry in registry.module_dict.items():
        yield from ((name, entry), (f"{registry.scope}.{name}", entry))
    for child in registry.children.values():
        yield from _entries(child)


def _buildable_names() -> set[str]:
    for package in ("mmdet.models", "mmdet.datasets", "mmyolo.models", "mmyolo.datasets"):
        import_module(package)
    names = {"nms", "soft_nms", "RoIAlign"}
    refused: set[str] = set()
    for registry in (MODELS, TASK_UTILS, TRANSFORMS):
        for name, entry in _entries(registry):
            module = f"{entry.__module__}."
            harmless = (
                module.partition(".")[0] not in (*_SCOPES, "mmcv")
                or (module.startswith(_HARMLESS_MODULES) and not _LOADING_MODULES.search(module))
                or name.rpartition(".")[2] in _HARMLESS_STEPS
            )
            (names if harmless else refused).add(name)
    return names - refused


def vet(config: dict[str, Any], source: str | Path) -> None:
    """Allow only network parts and transforms that are already registered."""
    names = _buildable_names()
    for node in nodes(config):
        node.pop("init_cfg", None)  # it names weights that the checkpoint's replace
        for key, allowed in (("type", names), ("_scope_", _SCOPES), ("default_scope", _SCOPES)):
            if key in node and not (isinstance(node[key], str) and node[key] in allowed):
                raise UserError(
                    f"{source} asks for {node[key]!r}, which a checkpoint may not build by "
                    "itself. If you trust it, name its config with --config."
                )
