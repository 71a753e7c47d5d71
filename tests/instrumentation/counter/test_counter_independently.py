"""The counter against two things that share no code with it: derived counts, and numbers that count themselves."""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from gnn_numba.instrumentation import count
from tests.instrumentation.polybench import KERNELS, arguments_of

pytestmark = pytest.mark.slow  # it compiles many functions


@pytest.mark.parametrize("name", KERNELS)
def test_polybench(name):
    kernel, letters, formula = KERNELS[name]
    for n in (5, 12):
        args = arguments_of(letters, n)
        expected = [np.copy(each)[()] for each in args]
        cost = count(kernel, *args)
        assert (cost.flops, cost.activations, cost.bytes_read / 8, cost.bytes_written / 8) == formula(n)
        kernel.py_func(*expected)
        for found, wanted in zip(args, expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


TALLY = Counter()


def _counting(operation, **cost):
    def method(*values):
        TALLY.update(cost)
        return Number(operation(*map(float, values)))

    return method


class Number(float):
    __add__ = __radd__ = _counting(lambda a, b: a + b, flops=1)
    __mul__ = __rmul__ = _counting(lambda a, b: a * b, flops=1)
    __sub__, __rsub__ = _counting(lambda a, b: a - b, flops=1), _counting(lambda a, b: b - a, flops=1)
    __truediv__, __rtruediv__ = _counting(lambda a, b: a / b, flops=1), _counting(lambda a, b: b / a, flops=1)
    __neg__, __abs__ = _counting(lambda a: -a), _counting(abs)


class Cells(list):
    def __getitem__(self, k):
        TALLY.update(bytes_read=8)
        return Number(super().__getitem__(k))

    def __setitem__(self, k, value):
        TALLY.update(bytes_written=8)
        super().__setitem__(k, value)


FUNCTIONS = ("tanh", "sin", "cos", "atan", "erf")
COUNTING_MATH = SimpleNamespace(**{name: _counting(getattr(math, name), activations=1) for name in FUNCTIONS})
_FORMS = ["({} + {})", "({} - {})", "({} * {})", "({} / (1.5 + abs({})))", "max({}, -{})", "(0.5 * {} - 2 * {})"]
_FORMS += ["({} if x[0] < y[i] else {})", "helper({}, {})", *(f"math.{name}({{}} + {{}})" for name in FUNCTIONS)]
expressions = st.recursive(
    st.sampled_from(["t", "x[i]", "y[i]", "x[len(x) - 1 - i]"]),
    lambda inner: st.builds(str.format, st.sampled_from(_FORMS), inner, inner),
    max_leaves=5,
)
_STATEMENTS = [
    "t = math.tanh({} * {})",
    "y[i] += math.sin({} - {})",
    "if {} > 0.1:\n            x[i] = math.cos({})",
    "for _ in range(i % 3):\n            t = math.atan({}) - math.sin({})",
    "if {} < {}:\n            continue",
]
statements = st.builds(str.format, st.sampled_from(_STATEMENTS), expressions, expressions)


@given(st.lists(statements, min_size=1, max_size=4), st.integers(1, 9), st.integers(0, 99))
def test_random_programs_match_numbers_that_count_themselves(body, n, seed):
    source = "def helper(a, b):\n    return a * a - b\ndef program(x, y):\n    t = x[0]\n    for i in range(len(x)):\n"
    source += "".join(f"        {line}\n" for line in body) + "    return t"
    x, y = np.random.default_rng(seed).normal(size=(2, n))
    plain, compiled = {"math": COUNTING_MATH}, {"math": math}
    exec(source, plain)
    exec(source, compiled)
    compiled["helper"] = njit(compiled["helper"])
    TALLY.clear()
    expected, cost = plain["program"](Cells(x), Cells(y)), count(njit(compiled["program"]), x, y)
    assert (
        Counter({name: getattr(cost, name) for name in ("flops", "activations", "bytes_read", "bytes_written")})
        == TALLY
    )
    assert cost.result == pytest.approx(float(expected))
