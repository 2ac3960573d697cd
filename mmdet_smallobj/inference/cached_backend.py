"""A checkpoint on the CPU, run from its export in the cache as soon as there is one.

An export is faster and needs no torch, but takes a quarter of a minute to make. So no run waits for
it: torch does the work, while a process of low priority fills the cache.
"""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Self

import numpy as np

from ..weights.shipped import shipped_model
from . import model_cache, runtimes
from .backend import Backend
from .onnx_backend import NotAnExport, open_export

_WORTH_EXPORTING = 24_000_000  # pixels through the network: about ten frames of 1080p


@dataclass(frozen=True)
class Entry:
    """A checkpoint's files in the cache."""

    checkpoint: Path
    export: Path

    @classmethod
    def of(cls, weights: str | Path) -> Self | None:
        shipped = shipped_model(weights)
        checkpoint = shipped.path if shipped else Path(weights).absolute()
        with suppress(OSError):  # torch's loader says what is wrong with the file
            if checkpoint.is_file() and (folder := model_cache.folder()):
                return cls(checkpoint, folder / f"{model_cache.key_of(checkpoint)}.onnx")
        return None

    @property
    def failure(self) -> Path:
        """Says why the model could not be exported, which is then not tried again."""
        return self.export.with_suffix(".failed")

    def open(self, score_thr: float | None) -> Backend | None:
        """None until the export is there. One that is damaged is deleted."""
        if not self.export.exists():
            return None
        try:
            backend = open_export(self.export, score_thr, "cpu")
        except (OSError, NotAnExport):
            with suppress(OSError):
                self.export.unlink()
            return None
        with suppress(OSError):
            os.utime(self.export)
        return backend

    def note_use(self) -> bool:
        """Whether it has been used before, which also shows that this cache outlasts a run."""
        try:
            self.export.with_suffix(".used").touch(exist_ok=False)
        except OSError as error:
            return isinstance(error, FileExistsError)
        model_cache.prune(self.export.parent)
        return False

    def start_filling(self) -> None:
        """The process may outlast this one, or short runs would never fill the cache."""
        # In a frozen or embedding application, the executable is that application.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        if not is_python or self.failure.exists() or not os.access(self.export.parent, os.W_OK):
            return
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        with suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.cache_filler", self.checkpoint, self.export],
                cwd=self.export.parent,
                env=os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),  # on Windows
            )
            Thread(target=process.wait, daemon=True).start()


class WarmingNetwork:
    """Runs in torch until the cache has the export, which it asks for once that seems worth it."""

    def __init__(self, network: Any, entry: Entry, score_thr: float | None) -> None:
        self.current, self._entry, self._score_thr = network, entry, score_thr
        self._turn, self._warm, self._asked = Lock(), False, False
        self._pixels_to_go = 0 if entry.note_use() else _WORTH_EXPORTING

    @property
    def batch(self) -> int:
        return self.current.batch

    def __call__(self, images: np.ndarray) -> tuple[Any, Any]:
        with self._turn:
            if not self._warm:
                self._warm_up(images[..., 0].size)
        return self.current(images)

    def _warm_up(self, pixels: int) -> None:
        if exported := self._entry.open(self._score_thr):
            self.current, self._warm = exported.network, True
        elif self._pixels_to_go <= 0 and not self._asked:
            self._entry.start_filling()
            self._asked = True
        self._pixels_to_go -= pixels


def open_through_cache(weights: str | Path, score_thr: float | None, device: str | None) -> Backend:
    entry = Entry.of(weights) if device in (None, "cpu") else None
    surely_on_cpu = device == "cpu" or not runtimes.may_have_gpu()
    if entry and surely_on_cpu and (exported := entry.open(score_thr)):
        return exported
    from .torch_backend import can_export, open_checkpoint

    backend = open_checkpoint(weights, None, score_thr, device)
    network: Any = backend.network
    if entry is None or not can_export(backend) or network.device.type != "cpu":
        return backend
    if entry != Entry.of(weights):  # training has replaced the file meanwhile
        return backend
    return replace(backend, network=WarmingNetwork(network, entry, score_thr))
