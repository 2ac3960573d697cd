"""Runs an ablation table, and says which of its differences are real."""
