"""The 95% intervals of scores, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from gnn_numba.training import intervals


@pytest.mark.parametrize(("right", "rows"), [(0, 5), (31, 37), (37, 37), (800, 1000)])
def test_a_share(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert intervals.of_share(right / rows, rows) == pytest.approx(expected, abs=1e-4)


def test_a_mean():
    samples = np.random.default_rng(0).normal(size=10)
    assert intervals.of_mean(samples) == pytest.approx(stats.ttest_1samp(samples, 0).confidence_interval())
    assert intervals.of_mean([3.0]) == (-np.inf, np.inf)


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_an_rmse_in_any_unit(unit):
    errors = np.abs(np.random.default_rng(0).normal(size=50))
    expected = np.sqrt(stats.ttest_1samp(errors**2, 0).confidence_interval())
    assert np.divide(intervals.of_root_mean_square(errors * unit), unit) == pytest.approx(expected)
