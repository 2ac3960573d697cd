"""Weights that have a name: the models in this package, and MMYOLO's from COCO."""
