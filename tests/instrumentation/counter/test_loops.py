"""The counts of iterations and allocations."""

import numpy as np
import pytest
from numba import njit, prange

from gnn_numba.instrumentation import count, formula
from tests.support import line_of, require_extra


def nested(n, passes):
    for i in range(n):
        passes[0] += 1
        for j in range(i):
            passes[0] += 1
            if j == 5:
                break


def while_with_continue(n, passes):
    while n > 0 and passes[0] >= 0:
        passes[0] += 1
        n -= 1
        if n % 3:
            continue
        n -= 1


def while_true(n, passes):
    while True:
        if n < 0:
            passes[0] += 1
            break
        passes[0] += 1
        n -= 2


def while_within_while(n, passes):
    k = 0
    while n > 0 or k > 0:
        while k > 0:
            passes[0] += 1
            k -= 1
        passes[0] += 1
        n -= 1
        k = max(n, 0) % 4


def returns_early(n, passes):
    for i in prange(n):
        passes[0] += 1
        if i == 7:
            return


def while_either(n, passes):
    while passes[0] < n or passes[0] < n - 5:
        passes[0] += 1


def while_on_several_lines(n, passes):
    while (
        n > 0  # and a test that is wrapped
        and passes[0] >= 0
    ):
        passes[0] += 1
        n -= 1


def while_on_several_lines_with_continue(n, passes):
    while (
        n > 0  # and a test that is wrapped
        and passes[0] >= 0
    ):
        passes[0] += 1
        n -= 1
        if n % 2:
            continue
        n -= 1


WHILES = [while_with_continue, while_true, while_within_while, while_either, while_on_several_lines]


@pytest.mark.parametrize("function", [nested, returns_early, *WHILES, while_on_several_lines_with_continue])
def test_iterations_are_the_passes_that_the_loops_count_themselves(function):
    compiled = njit(function)
    for n in (0, 1, 20):
        passes = np.zeros(1, int)
        assert count(compiled, n, passes).iterations == passes[0]


@njit
def temporaries(x):
    total = 0.0
    for _ in range(3):
        total += (x + 1).sum()
    return total


def test_array_expressions_loop_and_allocate_on_their_own_line():
    cost = count(temporaries, np.ones(10))
    assert (cost.iterations, cost.allocations, cost.bytes_allocated) == (3 + 60, 3, 240)
    lines = cost.by_line.set_index("line")
    assert lines.loc[line_of(temporaries, "for _"), "iterations"] == 3
    assert lines.loc[line_of(temporaries, "total +="), ["iterations", "allocations"]].tolist() == [60, 3]
    assert cost.by_function["bytes_allocated"].tolist() == [240]


def test_a_view_allocates_nothing_and_a_list_does():
    assert count(njit(lambda x: x[1:].T[0]), np.ones(4)).allocations == 0
    assert count(njit(lambda n: list(range(n))), 1000).bytes_allocated >= 8000


def test_they_are_measures_of_a_formula():
    require_extra("sympy", "sympy")
    assert str(formula(temporaries, lambda n: np.ones(n), "iterations")) == "6*n + 3"
    assert str(formula(temporaries, lambda n: np.ones(n), "bytes_allocated")) == "24*n"
