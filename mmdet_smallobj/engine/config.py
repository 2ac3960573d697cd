"""Finds and reads configs."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

from mmengine import Config

from ..core.config_tree import nodes
from ..errors import UserError
from ..files import CONFIG_DIR, shipped_configs
from .derived import SETTINGS, apply_settings, check_preprocessing
from .derived import resolve as resolve
from .fit import leave_stated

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
    """A path, `mmdet::` or `mmyolo::` and a path, or a shipped config's name."""
    if Path(name).is_file():
        return Path(name)
    package, _, inner = str(name).partition("::")
    if package in ("mmdet", "mmyolo"):
        folder = Path(import_module(package).__path__[0], ".mim/configs")
        if not (folder / inner).is_file():
            raise UserError(f"{package} has no config {inner}. Its configs are in {folder}.")
        return folder / inner
    shipped = {}
    for path in shipped_configs():
        shipped[path.stem] = shipped[path.relative_to(CONFIG_DIR).with_suffix("").as_posix()] = path
    key = str(name).removeprefix("mmdet_smallobj::").removesuffix(".py")
    if key not in shipped:
        hint = "".join(f" Did you mean {n}?" for n in get_close_matches(key, shipped, n=1))
        raise UserError(f"{name} is neither a file nor listed by `smallobj configs`.{hint}")
    return shipped[key]


def has_derived_settings(cfg: Config) -> bool:
    settings = {*SETTINGS} - _variables_in(cfg)
    return cfg.get("runner_type") == "SmallObjRunner" or any(key in cfg for key in settings)


def _variables_in(cfg: Config) -> set[str]:
    """Some stock configs have a variable with a setting's name, which their own model uses."""
    if cfg.get("runner_type") == "SmallObjRunner":
        return set()
    variables = {key for key in ("data", "input_size") if isinstance(cfg.get(key), dict | tuple)}
    stated = [node["input_size"] for node in nodes(cfg.get("model")) if "input_size" in node]
    if cfg.get("input_size") in stated:  # as in MMDetection's SSDs
        variables.add("input_size")
    return variables


def read_config(name: str | Path, overrides: dict[str, Any] | None = None) -> Config:
    """Read a config, and apply all its settings but the data's, which `resolve` does.

    Its `custom_imports` may lie beside it or in this folder.
    """
    path, overrides = find_config(name), overrides or {}
    with _blamed_on(path), _importing_from(path.resolve().parent, Path.cwd()):
        cfg, layers = _read_layers(path)
        for key in _variables_in(cfg):
            cfg.pop(key)
        known = [*cfg, *SETTINGS]
        cfg.merge_from_dict(deepcopy(overrides))
    for key in cfg.keys() - known:  # mmengine would add it, and nothing would read it
        if close := get_close_matches(key, known, n=1, cutoff=0.8):
            raise UserError(f"The config has no setting `{key}`. Did you mean `{close[0]}`?")
        if key in cfg.get("train_dataloader", ()):
            raise UserError(f"The config has no setting `{key}`. Set `train_dataloader.{key}`.")
    layers.append(overrides)
    check_preprocessing(cfg, layers)
    leave_stated(cfg, layers)
    return apply_settings(cfg, layers)


def _read_layers(path: Path) -> tuple[Config, list[dict[str, Any]]]:
    """The config, and what each of its files states itself, bases first."""
    layers, merge = [], Config._merge_a_into_b

    def record(own: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
        layers.append(deepcopy(own))
        with mock.patch.object(Config, "_merge_a_into_b", merge):  # it calls itself
            return merge(own, inherited)

    with mock.patch.object(Config, "_merge_a_into_b", record):
        return Config.fromfile(path), layers


@contextmanager
def _importing_from(*folders: Path) -> Iterator[None]:
    added = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    sys.path.extend(added)
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def read_overlay(path: str) -> dict[str, Any]:
    """A config of a few settings, to lay over others."""
    with _blamed_on(path):
        return Config.fromfile(path).to_dict()


@contextmanager
def _blamed_on(path: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a config is the user's program, and may fail in any way
        raise UserError(f"{path}: {type(error).__name__}: {error}") from error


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
