"""A count is whole, or it is refused."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numba
import numpy as np
import pytest
import scipy
from numba import njit

from gnn_numba.instrumentation import UncountableError, count, counting, declare

pytestmark = pytest.mark.slow
X = np.linspace(0, 1, 100)
add_one = njit(lambda x: x + 1.0)


def gaps_in(call):
    """The result of a call beside one that is counted, and the operations that the count then lacks."""
    with counting(strict=False) as cost:
        add_one(1.0)
        result = call()
    with pytest.raises(UncountableError, match="does not know the cost"):
        count(lambda: (add_one(1.0), call()))
    return result, " ".join(cost.uncounted["operation"])


def parallel_square():
    return numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x * x)


def parallel_sum():
    @numba.guvectorize(["f8[:], f8[:]"], "(n)->()", target="parallel")
    def total(x, out):
        out[0] = x.sum()

    return total


@pytest.mark.parametrize(("make", "expected"), [(parallel_square, X * X), (parallel_sum, 50)])
@pytest.mark.parametrize("made_within", [False, True])
def test_a_parallel_ufunc(make, expected, made_within):
    ufunc = None if made_within else make()
    result, gaps = gaps_in(lambda: (ufunc or make())(X))
    assert np.allclose(result, expected) and 'target="parallel"' in gaps
    assert count(add_one, 1.0).flops == 1


def test_a_method_that_was_bound_before_the_block():
    plus = numba.vectorize(["f8(f8, f8)"])(lambda a, b: a + b)
    reduce = plus.reduce
    result, gaps = gaps_in(lambda: reduce(X))
    assert result == pytest.approx(50) and "bound method" in gaps
    assert count(lambda: plus.reduce(X)).flops == count(reduce, X).flops == 99


def square():
    return numba.cfunc("f8(f8)")(lambda x: x * x)


def test_a_cfunc_that_c_calls():
    function = square()
    pointer = ctypes.cast(function.address, type(function.ctypes))
    wrapped = scipy.LowLevelCallable(function.ctypes)
    for integrand in (lambda: function.ctypes, lambda: pointer, lambda: wrapped, lambda: square().ctypes):
        (area, _), gaps = gaps_in(lambda integrand=integrand: scipy.integrate.quad(integrand(), 0, 3))
        assert area == pytest.approx(9) and "cfunc" in gaps
    assert {ctypes.cast(each, ctypes.c_void_p).value for each in (pointer, function.ctypes)} == {function.address}


@pytest.mark.usefixtures("without_declarations")
def test_a_declaration_closes_such_a_gap():
    function = square()

    def area():
        return scipy.integrate.quad(function.ctypes, 0, 3)

    declare(area, flops=21)
    declare(function, flops=1)
    assert count(area).flops == 21
    assert count(njit(lambda f: f(2.0) + 1.0), function.ctypes).flops == 2


@pytest.mark.parametrize("started_within", [False, True])
@pytest.mark.parametrize("kind", ["pool", "executor"])
def test_a_pool_of_processes(kind, started_within):
    context = multiprocessing.get_context("spawn")

    def start():
        return context.Pool(1) if kind == "pool" else ProcessPoolExecutor(1, context)

    def in_a_new_pool():
        with start() as pool:
            return list(pool.map(abs, [-1]))

    with start() as running:
        list(running.map(abs, [0]))
        result, gaps = gaps_in(in_a_new_pool if started_within else lambda: list(running.map(abs, [-1])))
    assert result == [1] and "another process" in gaps


def test_a_printed_cost_says_what_it_leaves_out():
    source = "def long(x):\n" + "    x = x * 1.5\n" * 13 + "    return x"
    exec(source, scope := {})
    assert "3 more line(s) with 3 flops" in repr(count(njit(scope["long"]), 1.0))
