import math

import numpy as np
import pytest
from llvmlite import ir
from numba import njit, prange
from numba.extending import intrinsic

from instrumentation.counter import UncountableError, counted, measure


def count(function, *args):
    return tuple(measure(counted(function), *args)[1])


@njit
def affine(value):
    return 2.0 * value + 1.0


@njit(parallel=True)
def plain(x):
    for k in prange(len(x)):
        x[k] = affine(x[k])


@njit(parallel=True)
def one_more(x):
    for k in prange(len(x)):
        x[k] = affine(x[k]) * x[k]


def test_one_extra_multiplication_changes_the_count():
    x = np.ones(100)
    assert (count(plain, x), count(one_more, x)) == ((200, 0), (300, 0))
    assert (x == 21).all()  # the twins do the work too


def test_the_count_follows_the_data():
    @njit
    def branching(x):
        for k in range(len(x)):
            x[k] = math.tanh(x[k]) / 3 if x[k] > 0 else max(-x[k], abs(x[k]), float(k * k + 1))

    assert count(branching, np.array([1.0, -1, 2, -2, -3])) == (2, 2)


@intrinsic
def undeclared(_, value):
    def emit(context, builder, signature, args):
        return builder.call(builder.module.declare_intrinsic("llvm.sin", [ir.DoubleType()]), args)

    return value(value), emit


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * x + 1)[0],
        lambda x: np.dot(x, x),
        lambda x: x.sum(),
        lambda x: x[0] ** x[1],
        lambda x: x[0] % x[1],
        lambda x: undeclared(x[0]),
    ],
    ids=["array expression", "dot", "sum", "power", "remainder", "intrinsic"],
)
def test_an_unknown_operation_is_an_error(function):
    with pytest.raises(UncountableError, match="does not know"):
        count(njit(function), np.ones(3))
