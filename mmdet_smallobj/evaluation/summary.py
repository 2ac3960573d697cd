"""Scores as text, and as the flat keys that mmengine logs."""

from typing import Any

TITLES = {
    "visdrone": "VisDrone protocol",
    "voc": "VOC07 protocol, 11 points",
    "points": "Points, matched one to one",
    "class_F": "F by class",
    "thresholds": "Score thresholds",
    "classes": "AP by class",
    "small_subset": "Images that hold an object under 32×32 pixels",
    "coco": "COCO protocol",
}


def sections(protocol: str, scores: dict[str, Any]) -> dict[str, dict[str, float]]:
    nested = {key: value for key, value in scores.items() if isinstance(value, dict)}
    return {protocol: {k: v for k, v in scores.items() if k not in nested}, **nested}


def flatten(protocol: str, scores: dict[str, Any]) -> dict[str, float]:
    """Keys such as `visdrone/AP`, `classes/car` and `coco/AP_small`, the headline first."""
    rows = sections(protocol, scores).items()
    return {f"{title}/{key}": value for title, row in rows for key, value in row.items()}


def as_text(protocol: str, scores: dict[str, Any]) -> str:
    lines = []
    for title, row in sections(protocol, scores).items():
        lines.append(TITLES[title])
        for key, value in row.items():
            lines.append(f"  {key:<15} {value:7{'d' if isinstance(value, int) else '.2f'}}")
    return "\n".join(lines)
