"""Brings what earlier releases stored up to today's formats, which docs/checkpoints.md gives."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import UserError
from .bands import Bands

CHECKPOINT_VERSION = EXPORT_VERSION = 3
# A version 1 export does not name its head. These are YOLOv5's, SSD's and the aerial head's.
_THRESHOLDS_BY_FRAMING = {"Letterbox": 0.25, "Stretch": 0.7, "Tiling": 0.4}


def _check_version(version: Any, newest: int, source: str | Path) -> None:
    if version not in range(1, newest + 1):
        raise UserError(
            f"{source} has format version {version}, and this release reads up to version "
            f"{newest}. Upgrade mmdet_smallobj."
        )


def migrate_checkpoint(content: dict[str, Any], source: str | Path) -> None:
    """In place. Version 1 has no description, so it gets one when its model is built."""
    version = content.get("format_version", CHECKPOINT_VERSION)
    _check_version(version, CHECKPOINT_VERSION, source)
    meta = content.get("meta", {})
    if version == 1 and str(meta.get("split")).endswith(":kept"):
        meta["split"] += "-by-name"  # the rule that held images out then
    if version == 2 and "description" in content:
        content["description"]["bands"] = asdict(Bands())


def migrate_export(content: dict[str, Any], source: str | Path) -> None:
    """An export's metadata, in place."""
    _check_version(content["format_version"], EXPORT_VERSION, source)
    if content["format_version"] == 1:
        values = [_THRESHOLDS_BY_FRAMING[content["framing"]["kind"]]] * len(content["classes"])
        content["thresholds"] = {"values": values, "source": "default"}
    if content["format_version"] <= 2:
        content["bands"] = asdict(Bands())
