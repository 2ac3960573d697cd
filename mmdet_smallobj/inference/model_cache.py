"""The user's cache of traced and compiled models. Any of its files may be deleted at any time."""

import hashlib
import os
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from ..outputs import digest

_MOST_BYTES = 2 * 2**30
_LEAST_BYTES = 2**20  # what a file counts as at least, so that their number is bounded too
_OWN_FILE = re.compile(r"\.?[0-9a-f]{64}[._]")
# Whose code decides what a checkpoint computes.
_PACKAGES = ("mmdet_smallobj", "mmengine", "mmcv", "mmdet", "mmyolo", "timm")


def location() -> Path | None:
    """None if the user has turned the cache off."""
    chosen = os.environ.get("SMALLOBJ_CACHE")
    if chosen == "off":
        return None
    return Path(chosen or platformdirs.user_cache_dir("mmdet_smallobj")).expanduser().absolute()


def folder() -> Path | None:
    """Made if need be, for this user alone since it holds weights. None if there can be none."""
    with suppress(OSError):
        if (base := location()) is not None:
            (base / "models").mkdir(mode=0o700, parents=True, exist_ok=True)
            return base / "models"
    return None


def key_of(checkpoint: Path) -> str:
    """Changes with the checkpoint's content, and with any edit or upgrade of the model's code."""
    stamps = [digest(checkpoint)]
    for package in _PACKAGES:
        spec = find_spec(package)
        for root in (spec and spec.submodule_search_locations) or ():
            stamps += _stamps_under(root)
    return hashlib.sha256("\n".join(stamps).encode(errors="surrogateescape")).hexdigest()


def _stamps_under(root: str) -> list[str]:
    stamps = []
    for entry in sorted(os.scandir(root), key=lambda entry: entry.name):
        if entry.name.endswith(".py") and entry.is_file():
            stamps.append(f"{entry.name} {entry.stat().st_size} {entry.stat().st_mtime_ns}")
        elif entry.is_dir(follow_symlinks=False) and entry.name not in ("__pycache__", ".mim"):
            stamps += _stamps_under(entry.path)
    return stamps


def prune(cache: Path) -> None:
    """Delete the files that were used longest ago, until the rest are within the limit."""
    files = []
    for path in cache.iterdir():
        with suppress(OSError):  # another process may be pruning too
            if _OWN_FILE.match(path.name):
                files.append((path.stat().st_mtime, path.stat().st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += max(size, _LEAST_BYTES)
        if total > _MOST_BYTES:
            with suppress(OSError):
                path.unlink()
