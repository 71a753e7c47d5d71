"""The exponents that are fitted to a sweep."""

import numpy as np
import pytest

from gnn_numba.instrumentation.fits import exponent


def test_exponents_ignore_the_small_sizes():
    sizes = 2.0 ** np.arange(1, 12)
    assert exponent(sizes, sizes**2 + 10 * sizes).value == pytest.approx(2, abs=0.03)
    noisy = exponent(sizes, sizes * np.exp(np.random.default_rng(0).normal(0, 0.1, 11)))
    assert 0 < abs(noisy.value - 1) < noisy.margin
