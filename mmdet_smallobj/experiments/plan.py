"""Turns a table into runs, each with its resolved config and a folder named after its content."""

import math
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from ..core.config_tree import innermost_dataset, nodes
from ..core.records import Record
from ..engine import fit
from ..engine.config import find_config, read_config, resolve
from ..engine.data_settings import is_ours
from ..engine.derived import with_data
from ..errors import UserError
from .definition import Definition, Row
from .fingerprint import Fingerprinter


@dataclass(frozen=True)
class Launch:
    """`parallel` runs at once, each in `processes` processes with a device of their own."""

    parallel: int = 1
    processes: int = 1
    amp: bool = False


@dataclass(frozen=True, eq=False)
class Run:
    row: Row
    seed: int
    cfg: Config
    folder: Path
    samples: int

    @property
    def name(self) -> str:
        return f"{self.row.name}, seed {self.seed}"

    @property
    def config(self) -> Path:
        return self.folder / "config.py"

    @property
    def result(self) -> Path:
        """It exists once the run has been trained and tested."""
        return self.folder / "result.json"


def plan(
    table: Definition, settings: dict[str, Any], seeds: int, launch: Launch, work_dir: Path
) -> tuple[list[Run], dict[str, str]]:
    """The runs, with every row's first seed before any second, and each unusable row's error."""
    runs, errors, fingerprint = [], {}, Fingerprinter()
    for row in table.rows:
        try:
            beside = table.path.parent / row.config
            path = beside if beside.is_file() else find_config(row.config)
            unseeded = with_data(read_config(path, deepcopy(settings)))
            fit.to_data(unseeded)  # now, so that the count is of the samples that it will see
            unseeded = resolve(unseeded)
            samples = _samples(unseeded, fingerprint)
            for seed in range(seeds):
                cfg = Config(unseeded.to_dict(), filename=unseeded.filename)
                cfg.merge_from_dict({"randomness.seed": seed})
                digest = fingerprint(cfg, {"processes": launch.processes, "amp": launch.amp})
                folder = work_dir.absolute() / "runs" / f"{path.stem}-seed{seed}-{digest}"
                runs.append(Run(row, seed, cfg, folder, samples))
        except UserError as error:
            errors[row.name] = str(error)
    if not runs:
        raise UserError(next(iter(errors.values())))
    if len({run.samples for run in runs}) > 1:
        counts = "; ".join(dict.fromkeys(f"{run.row.name} {run.samples:,}" for run in runs))
        raise UserError(
            f"The rows would see different numbers of samples ({counts}). Give them the same "
            "training, as with `--cfg-options epochs=50`."
        )
    return sorted(runs, key=lambda run: run.seed), errors


def images_used(dataset: dict[str, Any], records: list[Record]) -> list[Record]:
    """Those of a split that the dataset's `indices` choose, by mmengine's rule."""
    indices = dataset.get("indices")
    if indices is None:
        return records
    if isinstance(indices, int):
        indices = range(indices) if indices >= 0 else range(indices, 0)
    if not all(-len(records) <= index < len(records) for index in indices):
        raise UserError(
            f"The dataset's `indices` reach past the {len(records)} images of the "
            f"{dataset['split']} split. Lower them with --cfg-options."
        )
    return [records[index] for index in indices]


def _samples(cfg: Config, fingerprint: Fingerprinter) -> int:
    loader, dataset = cfg.train_dataloader, innermost_dataset(cfg.train_dataloader)
    if not is_ours(dataset) or not is_ours(innermost_dataset(cfg.test_dataloader)):
        raise UserError("A table needs --data, so that it can tell when the data has changed.")
    if cfg.train_cfg.get("time_limit") or "max_epochs" not in cfg.train_cfg:
        raise UserError("Rows are trained for equal samples, never for a time. Set `epochs`.")
    images = len(images_used(dataset, fingerprint.split(dataset)[0]))
    factors = [node.get("times", 1) * node.get("repeats", 1) for node in nodes(loader)]
    return images * math.prod(factors) * cfg.train_cfg.max_epochs
