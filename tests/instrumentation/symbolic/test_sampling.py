"""Calls stay small, and a call that cannot be made says why."""

import numpy as np
import pytest
from numba import njit

from gnn_numba import InputError
from gnn_numba.instrumentation import formula
from gnn_numba.instrumentation.symbolic import sampling
from tests.instrumentation.symbolic.support import spend


def _sizes_reached(make_arguments):
    sampler = sampling.Sampler(spend, make_arguments, "flops", largest=1000)
    return [size for (size,) in sampler.climb((4,), (1000,))]


def test_sizes_grow_to_the_goal():
    sizes = _sizes_reached(lambda n: n)
    assert sizes[:7] == [4, 5, 6, 8, 10, 13, 16]
    assert sizes[-1] == 1000


@pytest.mark.parametrize("divisor", [1, 0], ids=["runs", "raises"])
def test_sizes_stop_growing_before_the_arguments_are_large(divisor):
    kernel = njit(lambda cube, divisor: len(cube) / divisor)
    sampler = sampling.Sampler(kernel, lambda n: (np.empty((n, n, n)), divisor), "flops", largest=1000)
    *_, (last,) = sampler.climb((4,), (1000,))
    assert sampling.MOST_BYTES / 4 < 8 * last**3 <= sampling.MOST_BYTES


def test_exponential_work_is_stopped_in_time(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_OPERATIONS", 10_000)
    assert _sizes_reached(lambda n: 2**n)[-1] == 13


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        ((np.ones(3),), "must be a function from sizes .* got tuple"),
        (lambda: 3, "has no size"),
        (lambda *sizes: 3, "has no size"),
        (lambda n: None, "returned None"),
        (lambda n: n.size, "At n = 4, the call raised AttributeError: .* 'size'"),
        (lambda n: "text", "Numba cannot compile"),
    ],
)
def test_a_bad_make_arguments_is_named(make_arguments, message):
    with pytest.raises(InputError, match=message):
        formula(spend, make_arguments)
