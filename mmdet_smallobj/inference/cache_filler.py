"""Exports a checkpoint into the cache, as a process of its own: `python -m ... CHECKPOINT EXPORT`.

Tracing patches torch for the whole process, and a model that cannot be traced must stop no run.
"""

import os
import sys
import traceback
from pathlib import Path

from filelock import FileLock, Timeout

from . import model_cache
from .cached_backend import Entry

_NICENESS = 10


def fill(entry: Entry) -> None:
    """Does nothing while another process is filling the cache, so that a pool starts only one."""
    cache = entry.export.parent
    try:
        lock = FileLock(cache / "filling.lock").acquire(blocking=False)
    except Timeout:
        return
    with lock:
        if not entry.export.exists() and not entry.failure.exists():
            _export(entry)
            model_cache.prune(cache)


def _export(entry: Entry) -> None:
    from .export import export

    draft = entry.export.with_suffix(".draft.onnx")
    try:
        draft.unlink(missing_ok=True)
        export(entry.checkpoint, draft)
    except Exception:
        draft.write_text(traceback.format_exc(), "utf-8")
        result = entry.failure
    else:
        result = entry.export
    try:
        # Training may have replaced the checkpoint, or pip the code, since the entry was named.
        if model_cache.key_of(entry.checkpoint) == entry.export.stem:
            draft.replace(result)
    finally:
        draft.unlink(missing_ok=True)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    fill(Entry(*map(Path, sys.argv[1:])))
