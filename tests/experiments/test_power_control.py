"""The power-control task, and its example."""

import numpy as np
import pytest

from gnn_numba.experiments.power_control import graph_of, local_wmmse, networks, sum_rate, wmmse
from tests.support import ROOT, assert_close, python


def test_the_sum_rate_and_wmmse():
    gains, powers = networks(2, 7, 0), np.random.default_rng(0).random(14)
    slope = [(sum_rate(gains, powers + h)[0] - sum_rate(gains, powers - h)[0]) / 2e-7 for h in 1e-7 * np.eye(14)]
    assert_close(sum_rate(gains, powers)[1], slope, 1e-5)
    rates = [sum_rate(gains[:1], wmmse(gains[0], steps))[0] for steps in range(20)]
    assert (np.diff(rates) > -1e-9).all() and rates[-1] > rates[0] and (graph_of(gains).in_degree == 6).all()
    others = np.array([np.delete(np.arange(7), k) for k in range(7)])
    assert_close(
        local_wmmse(gains[0].diagonal().copy(), others, np.take_along_axis(gains[0], others, 1), 9),
        wmmse(gains[0], 9),
        1e-6,
    )


@pytest.mark.slow
def test_the_example_carries_over_to_larger_networks():
    assert float(python(ROOT / "examples" / "power_control.py", PYTHONPATH=str(ROOT)).split()[0]) >= 0.95
