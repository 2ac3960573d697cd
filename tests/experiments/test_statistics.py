import numpy as np
import pytest

from mmdet_smallobj.experiments.statistics import difference, spread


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
