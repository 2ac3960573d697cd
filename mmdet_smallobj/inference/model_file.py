"""Which model a detector runs, in a form that another process can open again."""

import os
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from ..errors import UserError
from ..outputs import digest
from .backend import Backend
from .cached_backend import open_through_cache
from .onnx_backend import open_export

_IMPORTING_PROCESS = os.getpid()


@dataclass(frozen=True)
class ModelFile:
    """The arguments of `open_backend`, and the digests of those that are files."""

    weights: str | Path
    config: str | Path | None
    score_thr: float | None
    device: str | None
    digests: tuple[str | None, ...]

    @classmethod
    def find(
        cls,
        weights: str | Path,
        config: str | Path | None,
        score_thr: float | None,
        device: str | None,
    ) -> Self:
        weights, config = _pinned(weights), config and _pinned(config)
        return cls(weights, config, score_thr, device, (_identity(weights), _identity(config)))

    def open_again(self) -> Any:
        """Once in each process, however many copies of a detector a pool sends to it."""
        return _open_once(self, os.getpid())


def open_backend(
    weights: str | Path, config: str | Path | None, score_thr: float | None, device: str | None
) -> Backend:
    """Open a checkpoint or an export, in the fastest runtime that this machine has for it."""
    if Path(weights).suffix.lower() == ".onnx":
        if config is not None:
            raise UserError(f"{weights} is an export, which takes no config.")
        return open_export(Path(weights), score_thr, device)
    if config is None:
        return open_through_cache(weights, score_thr, device)
    from .torch_backend import open_checkpoint  # a config can run any code, so it is never cached

    return open_checkpoint(weights, config, score_thr, device)


def open_in_this_process(
    weights: str | Path, config: str | Path | None, score_thr: float | None, device: str | None
) -> Any:
    if os.getpid() != _IMPORTING_PROCESS and "torch" in sys.modules:
        # OpenMP would wait for ever for its threads, which a fork leaves behind.
        sys.modules["torch"].set_num_threads(1)
    return open_backend(weights, config, score_thr, device)


@lru_cache(4)
def _open_once(model: ModelFile, process: int) -> Any:
    if (_identity(model.weights), _identity(model.config)) != model.digests:
        raise UserError(
            f"{model.weights} or its config has changed since the Detector was made, so another "
            "process cannot open the same model. Make the Detector again."
        )
    return open_in_this_process(model.weights, model.config, model.score_thr, model.device)


def _pinned(file_or_name: str | Path) -> str | Path:
    """A file stays the same one when the working directory changes."""
    return Path(file_or_name).absolute() if Path(file_or_name).is_file() else file_or_name


def _identity(file_or_name: str | Path | None) -> str | None:
    if file_or_name is None:
        return None
    return digest(Path(file_or_name)) if Path(file_or_name).is_file() else str(file_or_name)
