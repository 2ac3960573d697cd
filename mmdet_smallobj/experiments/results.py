"""The stored results of a run and of a table. docs/ablation.md describes the format."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from ..files import replacing
from ..formats.coco import load_json

if TYPE_CHECKING:
    from .plan import Run

FORMAT_VERSION = 1
_FUSION = re.compile(r"neck(?:\.1)?\.(top_down4|out\d)\.0\.weight")
_ALPHA = re.compile(r".*\blevels\.(\d+)\.heads\.(\d+)\.weight")


def write(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}) + "\n")


def read(path: Path) -> dict[str, Any]:
    content = load_json(path)
    if not isinstance(content, dict) or "format_version" not in content:
        raise UserError(f"{path} is not a result of `smallobj ablate`.")
    if content["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this release reads "
            f"version {FORMAT_VERSION}. Upgrade mmdet_smallobj."
        )
    return content


def learned_weights(weights: dict[str, Any]) -> dict[str, float]:
    """The share of each input of R-FPN's nodes, and the α of each of MANet's heads."""
    found: dict[str, float] = {}
    for key, value in weights.items():
        if node := _FUSION.fullmatch(key):
            shares = (value.relu() / (value.relu().sum() + 1e-4)).tolist()
            found |= {f"{node[1]}, input {i}": share for i, share in enumerate(shares, start=1)}
        elif head := _ALPHA.fullmatch(key):
            found[f"α of level {head[1]}, head {head[2]}"] = value.item()
    return found


def record_run(run: "Run", weights: Path, resampled: dict[str, Any] | None) -> None:
    from ..engine import checkpoint  # reading results needs no torch

    files = {name: load_json(run.folder / f"{name}.json") for name in ("metrics", "curves")}
    learned = learned_weights(checkpoint.load(weights)["state_dict"])
    own = {"seed": run.seed, "run": run.folder.name}
    write(run.result, {**own, **files, "learned": learned, "resampled": resampled})
