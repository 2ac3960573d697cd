"""`--load-from coco`: the checkpoint of MMYOLO's that fits a backbone."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from ..core.config_tree import kind
from ..errors import UserError

NAME = "coco"
SOURCE = "MMYOLO's YOLOv5 or YOLOv8 of the config's width, downloaded once. For --load-from only."
LICENCE = "GPL-3.0"
_OTHERWISE = (
    "Give --load-from a checkpoint's file or a name from `smallobj models`, or leave it out to "
    "train from scratch."
)
# By backbone: its folder of configs, and its name in the model index there.
_MODELS = {
    "YOLOv5CSPDarknet": ("yolov5", "yolov5_{}-v61_syncbn_fast_8xb16-300e_coco"),
    "YOLOv8CSPDarknet": ("yolov8", "yolov8_{}_syncbn_fast_8xb16-500e_coco"),
}
_SIZES = {0.25: "n", 0.5: "s", 0.75: "m", 1.0: "l", 1.25: "x"}


def address(backbone: dict[str, Any]) -> str:
    """From the model index that MMYOLO installs."""
    width = backbone.get("widen_factor", 1.0)
    if kind(backbone) not in _MODELS or width not in _SIZES:
        raise UserError(
            f"There are COCO weights for {' and '.join(_MODELS)} at the widths "
            f"{', '.join(map(str, _SIZES))}, but got {kind(backbone)} at {width}. {_OTHERWISE}"
        )
    folder, name = _MODELS[kind(backbone)]
    package = find_spec("mmyolo")
    assert package and package.origin
    index = Path(package.origin).parent / ".mim/configs" / folder / "metafile.yml"
    addresses = {
        model["Name"]: model["Weights"] for model in yaml.safe_load(index.read_bytes())["Models"]
    }
    return addresses[name.format(_SIZES[width])]


def download(url: str) -> Path:
    """Into torch's cache. The file's name ends in the start of its SHA-256, which is checked."""
    from torch import hub

    path = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
        except (OSError, RuntimeError) as error:
            raise UserError(f"Could not get {url}: {error}. {_OTHERWISE}") from error
    return path
