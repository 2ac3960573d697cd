"""Makes `_base_ = "package::path.py"` work.

mmengine finds packages with `pkg_resources`, which setuptools 82 dropped. It knows only
OpenMMLab's packages, and stamps their scope on the model, where ours must keep its own.
"""

from importlib.util import find_spec
from pathlib import Path

import mmengine.config.config
import mmengine.utils
from mmengine import Config

from ..files import CONFIG_DIR

_PREFIX = "mmdet_smallobj::"
_stock_cfg_path = Config._get_cfg_path


def _is_installed(package: str) -> bool:
    return find_spec(package) is not None


def _installed_path(package: str) -> str:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed")
    return str(Path(spec.origin).parent)


def _cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
    if cfg_path.startswith(_PREFIX):
        return str(CONFIG_DIR / cfg_path.removeprefix(_PREFIX)), None
    return _stock_cfg_path(cfg_path, filename)


def install() -> None:
    for module in (mmengine.utils, mmengine.config.config):
        vars(module).update(is_installed=_is_installed, get_installed_path=_installed_path)
    Config._get_cfg_path = staticmethod(_cfg_path)
