"""A digest of all that decides a run's result, and of nothing that doesn't, such as paths."""

import hashlib
import json
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from .. import __version__
from ..core.config_tree import nodes
from ..core.records import Record
from ..engine.checkpoint import plain
from ..engine.data_settings import is_ours, open_configured
from ..formats.reading import until_edited
from ..outputs import digest

_WHAT_IS_READ = ("data_root", "data_format", "ignore_classes", "class_column", "aoi", "split")
_file_digest = until_edited(digest)


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(plain(content), sort_keys=True).encode()).hexdigest()


def _sources(cfg: Config) -> list[Path]:
    """The files of the user's own modules."""
    names = (cfg.get("custom_imports") or {}).get("imports") or []
    files = []
    for name in [names] if isinstance(names, str) else names:
        if (top := name.partition(".")[0]) != "mmdet_smallobj":
            module = import_module(top)
            for folder in getattr(module, "__path__", ()):
                files += sorted(Path(folder).rglob("*.py"))
            files += [Path(module.__file__)] if module.__file__ else []
    return files


@dataclass
class Fingerprinter:
    """Reads each split once, however many runs use it."""

    _splits: dict[str, tuple[list[Record], str]] = field(default_factory=dict)

    def split(self, dataset: dict[str, Any]) -> tuple[list[Record], str]:
        """A dataset's records, and a digest of their labels and pixels."""
        key = str([*map(dataset.get, _WHAT_IS_READ)])
        if key not in self._splits:
            data = open_configured(dataset)
            records = data.read(dataset["split"])
            content = [
                _digest([r.name, r.image and _file_digest(r.image), *map(np.ravel, _labels(r))])
                for r in records
            ]
            self._splits[key] = records, _digest([data.layout.classes, content])
        return self._splits[key]

    def __call__(self, cfg: Config, launch: dict[str, Any]) -> str:
        settings = cfg.to_dict()
        settings.pop("work_dir", None)
        for node in list(nodes(settings)):
            if is_ours(node):
                node["data_root"] = self.split(node)[1]
            for key in ("load_from", "pretrained", "checkpoint"):
                if isinstance(node.get(key), str) and Path(node[key]).expanduser().is_file():
                    node[key] = _file_digest(Path(node[key]).expanduser())
        return _digest([__version__, settings, launch, [*map(_file_digest, _sources(cfg))]])[:12]


def _labels(record: Record) -> tuple[np.ndarray, ...]:
    return record.boxes, record.labels, record.ignored, record.regions
