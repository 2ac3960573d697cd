"""mmengine and mmcv look for `mmcv._ext` with `pkgutil.find_loader`, which Python 3.14 dropped."""

from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace


def install() -> None:
    for name in ("mmengine.utils.dl_utils.misc", "mmcv.utils.ext_loader"):
        # They use nothing else of it, and ask only whether the result is None.
        vars(import_module(name))["pkgutil"] = SimpleNamespace(find_loader=find_spec)
