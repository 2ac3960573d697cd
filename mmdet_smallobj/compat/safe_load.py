"""Opens mmengine's checkpoints without running code from them.

torch's `weights_only` guard refuses them, because their log history names `HistoryBuffer` and
`getattr`. Allowing `getattr`, or dropping the guard, would let a file run anything. So those names
unpickle as placeholders, and the history is discarded.
"""

import hashlib
import pickle
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlparse

import mmengine.runner.checkpoint
import numpy as np
import safetensors.torch
import torch
from mmengine.runner import CheckpointLoader

from ..errors import UserError
from ..files import replacing

_guard, _guard_lock, _guard_users = ExitStack(), threading.Lock(), 0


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


def load(source: str | Path, map_location: Any = "cpu") -> dict[str, Any]:
    """Read a file, a URL or a name such as `torchvision://resnet50` as tensors and plain data."""
    with guarded():
        return CheckpointLoader.load_checkpoint(str(source), map_location, logger="silent")


@contextmanager
def guarded() -> Iterator[None]:
    """Until the last such block in any thread ends, mmengine reads checkpoints as `load` does."""
    global _guard_users
    with _guard_lock:
        if not _guard_users:
            _guard.enter_context(mock.patch.dict(CheckpointLoader._schemes, {"": load_from_file}))
            _guard.enter_context(
                mock.patch.object(mmengine.runner.checkpoint, "load_url", _load_url)
            )
        _guard_users += 1
    try:
        yield
    finally:
        with _guard_lock:
            _guard_users -= 1
            if not _guard_users:
                _guard.close()


def load_from_file(filename: str, map_location: Any) -> dict[str, Any]:
    """A `.pth` or `.safetensors` file. mmengine's log takes the loader's name from this one."""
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
    """torch.hub's own loader turns the guard off, so only its cache is used."""
    path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(url).path).name or "index")
    # That cache goes by the file's name alone, which two addresses may share, as in best.pth.
    origin, digest = path.with_name(f".{path.name}.url"), hashlib.sha256(url.encode()).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(origin) as partial:
            partial.write_text(digest)
    elif origin.exists() and origin.read_text() != digest:
        path = path.with_name(f"{digest[:16]}-{path.name}")
    if not path.exists():
        torch.hub.download_url_to_file(url, str(path))
    return load_from_file(str(path), map_location)
