"""The rule of `make bench-check`, on a simulated machine whose load varies threefold."""

import numpy as np
import pytest

from tests.benchmarks.check import slower


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("planted", [1.0, 1.3])
def test_a_slowdown_is_told_from_noise(planted, seed):
    rng, names = np.random.default_rng(seed), [str(k) for k in range(50)]
    load = iter(np.repeat(rng.uniform(1, 3, 1000), 9))

    class Simulated:
        def __init__(self, folder):
            self.bias = dict(zip(names, rng.lognormal(0, 0.03, 50), strict=True))  # as from a process's memory layout
            self.bias["7"] *= planted if folder == "new" else 1

        def answer(self):
            return names

        def seconds(self, name):
            return self.bias[name] * next(load) * rng.lognormal(0, 0.08)

        def close(self):
            pass

    assert list(slower("old", "new", 1.15, Simulated)[0]) == ["7"] * (planted > 1)
