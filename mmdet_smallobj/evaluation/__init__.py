"""Scoring protocols: records and detections in, percentages out. Only `metrics` imports torch."""
