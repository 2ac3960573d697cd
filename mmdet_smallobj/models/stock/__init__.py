"""The families of MMYOLO's and MMDetection's own heads."""

from . import single_stage, two_stage, yolo

__all__ = ["single_stage", "two_stage", "yolo"]
