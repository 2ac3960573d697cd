import numpy as np
import pytest
from scipy import stats

from mmdet_smallobj.experiments.statistics import Bootstrap, difference, spread


def test_equal_spreads_give_students_interval():
    """Variances of 1 over three seeds: 4 degrees of freedom, for which tables give t = 2.7764."""
    found, half = difference([4, 5, 6], [1, 2, 3]), 2.7764 * (2 / 3) ** 0.5
    assert spread([4, 5, 6]) == 1
    assert found.interval == pytest.approx((3 - half, 3 + half), abs=1e-4)
    assert (found.verdict, difference([1, 2, 3], [4, 5, 6]).verdict) == ("better", "worse")


def test_a_constant_baseline_leaves_two_degrees_of_freedom():
    found, half = difference([1, 2, 3], [0, 0, 0]), 4.3027 / 3**0.5
    assert found.interval == pytest.approx((2 - half, 2 + half), abs=1e-4)
    assert found.verdict == "within noise"


def test_one_seed_and_no_spread():
    assert difference([2], [1, 1.5]).interval is None and spread([2]) is None
    assert difference([0, 0], [0, 0]).verdict == "within noise"


def test_the_interval_covers_the_truth_nineteen_times_in_twenty():
    rng = np.random.default_rng(0)
    bounds = [difference(rng.normal(1, 0.6, 3), rng.normal(0, 0.3, 3)).interval for _ in range(800)]
    assert np.mean([low < 1 < high for low, high in bounds]) == pytest.approx(0.955, abs=0.025)


def test_images_alone_give_the_paired_t_interval():
    """Where a score is a mean over images and seeds agree, the textbook has the answer."""
    rng = np.random.default_rng(0)
    shared = 10 * rng.normal(size=12)
    own, base = shared + rng.normal(1, 1, 12), shared
    draws = rng.integers(12, size=(20_000, 12))
    resampled = [np.tile(x[draws].mean(1), (3, 1)) for x in (own, base)]
    found = difference([own.mean()] * 3, [base.mean()] * 3, Bootstrap(*resampled, 12))
    expected = stats.ttest_rel(own, base).confidence_interval()
    assert found.interval == pytest.approx(tuple(expected), abs=0.01)


@pytest.mark.parametrize(
    "seeds, images, luck",
    [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (1, 0.3, 0.3), (0.3, 1, 0.3)],
)
def test_seeds_and_images_together_are_covered_nineteen_times_in_twenty(seeds, images, luck):
    """Two equal rows of three seeds, on 90 images in sequences of uneven length.

    The arguments are the deviations of a score due to a seed, to a row's liking for these
    sequences, and to each seed's own liking for them.
    """
    rng = np.random.default_rng(0)
    sizes = np.repeat([1, 2, 3, 4, 5, 7, 10], [12, 7, 2, 6, 2, 2, 1])
    groups = sizes.sum() ** 2 / (sizes**2).sum()
    drawn = sizes * rng.multinomial(32, [1 / 32] * 32, size=200)
    covered = []
    for _ in range(1000):
        likings = images * rng.normal(size=(2, 1, 32)) + luck * rng.normal(size=(2, 3, 32))
        by_sequence = seeds * rng.normal(size=(2, 3, 1)) + groups**0.5 * likings
        bootstrap = Bootstrap(*(by_sequence @ drawn.T / drawn.sum(1)), groups)
        low, high = difference(*(by_sequence @ sizes / sizes.sum()), bootstrap).interval
        covered.append(low < 0 < high)
    print(np.mean(covered))
    assert np.mean(covered) == pytest.approx(0.955, abs=0.025)
