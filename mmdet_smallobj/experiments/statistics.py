"""Whether a difference is larger than the choice of seeds and of test images would make it."""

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


class Bootstrap(NamedTuple):
    """Two rows' scores on the same resampled test sets, each as (seeds, resamples).

    `groups` is how many independent groups of equal size the test set is worth.
    """

    scores: np.ndarray
    baseline: np.ndarray
    groups: float


def spread(scores: Sequence[float]) -> float | None:
    """The sample standard deviation."""
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else None


def difference(
    scores: Sequence[float], baseline: Sequence[float], bootstrap: Bootstrap | None = None
) -> Difference:
    """Of two rows' means over seeds, with a t interval. Without `bootstrap` that is Welch's.

    The seeds are not resampled: the percentiles of three values would be far too narrow.
    """
    mean = float(np.mean(scores) - np.mean(baseline))
    seeds = np.array([len(scores), len(baseline)])
    if seeds.min() < 2:
        return Difference(mean, None)
    of_seeds = np.array([np.var(scores, ddof=1), np.var(baseline, ddof=1)])
    if bootstrap is None:
        return Difference(mean, _interval(mean, of_seeds / seeds, seeds - 1))

    own, base, groups = bootstrap
    unbiased = groups / (groups - 1)
    of_images = unbiased * np.var(own.mean(0) - base.mean(0), ddof=1)
    # Seeds also differ by their luck with these images, which `of_images` has counted already.
    counted = unbiased * np.array([_luck_with_images(own), _luck_with_images(base)])
    variances = np.append((of_seeds - counted).clip(0) / seeds, of_images)
    return Difference(mean, _interval(mean, variances, np.append(seeds - 1, groups - 1)))


def _luck_with_images(resampled: np.ndarray) -> float:
    """The variance between seeds in how their scores move from one resample to the next."""
    moves = resampled - resampled.mean(1, keepdims=True)
    return moves.var(0, ddof=1).mean()


def _interval(mean: float, variances: np.ndarray, freedoms: np.ndarray) -> tuple[float, float]:
    """For a sum of independent variances, with Satterthwaite's degrees of freedom."""
    total = variances.sum()
    if not total:
        return mean, mean
    freedom = total**2 / (variances**2 / freedoms).sum()
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * total**0.5)
    return mean - half, mean + half
