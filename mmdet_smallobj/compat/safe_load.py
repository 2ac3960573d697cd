"""Opens mmengine's checkpoints without running code from them.

torch's `weights_only` guard refuses them, because their log history names `HistoryBuffer` and
`getattr`. Allowing `getattr`, or dropping the guard, would let a file run anything. So those names
unpickle as placeholders, and the history is discarded.
"""

import hashlib
import pickle
import re
from pathlib import Path
from typing import Any

import mmengine.runner.checkpoint
import numpy as np
import safetensors.torch
import torch
from mmengine.runner import CheckpointLoader

from ..errors import UserError


class _Placeholder:
    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _allowed_names() -> list[Any]:
    history = "mmengine.logging.history_buffer.HistoryBuffer"
    inert = ["builtins.getattr", history]
    inert += [f"{history}.{statistic}" for statistic in ("min", "max", "mean", "current")]
    builders = [np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]]
    return [
        *((_Placeholder, name) for name in inert),
        *(
            (builder, f"numpy.{core}.multiarray.{builder.__name__}")  # type: ignore[union-attr]
            for builder in builders
            for core in ("core", "_core")
        ),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
    ]


def load(filename: str | Path, map_location: Any = "cpu") -> dict[str, Any]:
    """Read a `.pth` or `.safetensors` file as tensors and plain data."""
    path = Path(filename).expanduser()
    if not path.is_file():
        raise UserError(f"{path}: no such checkpoint file.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_allowed_names()):
            checkpoint = torch.load(path, map_location, weights_only=True)
    except Exception as error:  # a damaged file fails in many ways
        name = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and name:
            raise UserError(
                f"{path} holds a Python object ({name[1]}), and loading that could run code. "
                "Use a checkpoint of tensors and plain data, such as a saved `state_dict()`."
            ) from error
        raise UserError(f"{path} is damaged, or is not a checkpoint. Copy it again.") from error
    if not isinstance(checkpoint, dict):
        raise UserError(f"{path} holds a {type(checkpoint).__name__}, not a checkpoint.")
    checkpoint.get("meta", {}).pop("config", None)  # text that `Runner.resume` would execute
    if hub := checkpoint.get("message_hub"):
        hub.update(log_scalars={}, resumed_keys=dict.fromkeys(hub.get("runtime_info", ()), True))
    return checkpoint


def _load_url(url: str, map_location: Any = None, **unused: Any) -> dict[str, Any]:
    """torch.hub's own loader turns the guard off."""
    name = hashlib.sha256(url.encode()).hexdigest()[:16] + Path(url).suffix[:12]
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return load(path, map_location)


def install() -> None:
    CheckpointLoader.register_scheme(prefixes="", loader=load, force=True)
    mmengine.runner.checkpoint.load_url = _load_url
