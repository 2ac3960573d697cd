"""Finds and reads configs."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine import Config

from ..errors import UserError
from ..files import CONFIG_DIR, shipped_configs
from .derived import SETTINGS
from .derived import resolve as resolve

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
    with _blamed_on(path):
        cfg = Config.fromfile(path)
        for key in () if has_derived_settings(cfg) else SETTINGS:
            cfg.pop(key, None)
        known = [*cfg, *SETTINGS]
        cfg.merge_from_dict(overrides or {})
    for key in cfg.keys() - known:  # mmengine would add it, and nothing would read it
        if close := get_close_matches(key, known, n=1, cutoff=0.8):
            raise UserError(f"The config has no setting `{key}`. Did you mean `{close[0]}`?")
        if key in cfg.get("train_dataloader", ()):
            raise UserError(f"The config has no setting `{key}`. Set `train_dataloader.{key}`.")
    return cfg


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
