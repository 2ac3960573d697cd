"""The spread over seeds, and whether a difference is larger than it."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """`interval` is None where either side has a single seed."""

    mean: float
    interval: tuple[float, float] | None

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "needs more seeds"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "within noise"


def spread(scores: Sequence[float]) -> float | None:
    """The sample standard deviation."""
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else None


def difference(scores: Sequence[float], baseline: Sequence[float]) -> Difference:
    """With Welch's t interval, which lets the two rows differ in their spread."""
    mean = float(np.mean(scores) - np.mean(baseline))
    if min(len(scores), len(baseline)) < 2:
        return Difference(mean, None)
    with warnings.catch_warnings(action="ignore"):  # about rows whose seeds all score alike
        low, high = stats.ttest_ind(scores, baseline, equal_var=False).confidence_interval(
            CONFIDENCE
        )
    return Difference(mean, (float(low), float(high)) if np.isfinite(low) else (mean, mean))
