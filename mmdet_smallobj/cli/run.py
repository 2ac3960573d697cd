"""Run a script of MMDetection's or MMYOLO's with our modules loaded."""

import argparse
import runpy
import sys
from pathlib import Path
from typing import Any

from ..errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="a file, or a tool that they install: browse_dataset.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)


def _find_script(name: str) -> Path:
    import mmdet
    import mmyolo

    if Path(name).is_file():
        return Path(name)
    for package in (mmyolo, mmdet):
        if found := sorted(Path(package.__path__[0], ".mim/tools").rglob(Path(name).name)):
            return found[0]
    raise UserError(f"{name} is neither a file nor one of mmyolo's or mmdet's tools.")


def run(args: argparse.Namespace) -> None:
    from mmengine import Config

    from .. import register  # noqa: F401
    from ..compat import safe_load
    from ..engine.config import has_derived_settings, resolve

    script, stock_fromfile = _find_script(args.script), Config.fromfile

    def fromfile(*paths: Any, **options: Any) -> Config:
        cfg = stock_fromfile(*paths, **options)
        return resolve(cfg) if has_derived_settings(cfg) else cfg

    Config.fromfile = staticmethod(fromfile)  # most scripts never build a runner to resolve it
    sys.argv = [str(script), *args.arguments]
    sys.path.insert(0, str(script.resolve().parent))
    with safe_load.guarded():
        runpy.run_path(str(script), run_name="__main__")
