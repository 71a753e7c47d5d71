"""`declare`, for each kind of function that the counter cannot see into."""

import ctypes
import ctypes.util
import sys

import numba
import numpy as np
import pytest
from numba import njit
from numba.extending import register_jitable

from gnn_numba import InputError
from gnn_numba.instrumentation import UncountableError, count, counting, declare

# A new declaration compiles everything again.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_declarations")]
X = np.linspace(0.1, 0.9, 8)


def c_function(name):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase"), name)
    function.argtypes, function.restype = [ctypes.c_double], ctypes.c_double
    return function


def test_c_functions():
    cosine, sine = c_function("cos"), c_function("sin")

    @numba.cfunc("float64(intp, CPointer(float64))")
    def last(n, x):
        return x[n - 1]

    through_ctypes = last.ctypes

    @njit
    def kernel(x, other):
        total = last(len(x), x.ctypes) + through_ctypes(len(x), x.ctypes)
        for value in x:
            total += cosine(value) * other(value)
        return total

    with counting(strict=False) as cost:
        expected = kernel(X, sine)
    assert cost.flops == 17 and cost.uncounted["calls"].tolist() == [1, 1, 8, 8]

    addresses = []
    declare(cosine, flops=3, activations=1)
    declare(last, flops=lambda n: 100 * n, bytes_read=lambda n, x: addresses.append(x) or 8)
    with pytest.raises(UncountableError, match="cost of other"):
        count(kernel, X, sine)
    cost = count(kernel, X, cosine)
    assert (cost.flops, cost.activations, cost.bytes_read) == (17 + 16 * 3 + 1600, 16, 64 + 16)
    assert cost.declared["operation"].tolist() == ["last", "through_ctypes", "cosine", "other"]
    assert set(addresses) == {X.ctypes.data}
    declare(sine)
    assert count(kernel, X, sine).result == expected == kernel(X, sine)


def spectrum(x, pad=2):
    return np.fft.rfft(x, pad * len(x))


@njit
def power(x, through_python):
    if through_python:
        with numba.objmode(y="complex128[:]"):
            y = spectrum(x)
    else:
        with numba.objmode(y="complex128[:]"):
            y = np.ones(2) + 0j
    return y[1].real ** 2


def test_python_functions_in_and_outside_objmode():
    declare(spectrum, flops=lambda x, pad: 10 * pad * len(x))
    with counting() as cost:
        assert power(X, True) == spectrum(X, pad=2)[1].real ** 2
    assert cost.by_function[["function", "flops"]].to_numpy().tolist() == [["power", 161], ["spectrum", 160]]
    assert sys.getprofile() is None
    with pytest.raises(UncountableError, match="objmode"):
        count(power, X, False)
    with counting() as cost:
        declare(np.fft.fft, flops=lambda a: 5 * a.size)
        np.fft.fft(X)
    assert cost.flops == 40


def test_functions_that_share_their_code_keep_their_own_costs():
    def logged(function):
        return lambda *args: function(*args)

    cheap, dear, undeclared = logged(min), logged(max), logged(sum)
    declare(cheap, flops=1)
    declare(dear, flops=lambda x: 10 * len(x))
    with counting() as cost:
        cheap([1, 2]), dear([1, 2]), undeclared([1, 2])
    assert cost.flops == 21


def test_a_generator_cannot_be_declared():
    with pytest.raises(InputError, match="each time that it resumes"):
        declare(lambda: (yield), flops=1)


def test_ctrl_c_as_a_block_opens_leaves_numba_as_it_was(monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    dispatcher = type(njit(lambda: None))
    before = dispatcher.__call__
    monkeypatch.setattr("gnn_numba.instrumentation.counter.side_doors.find", interrupted)
    with pytest.raises(KeyboardInterrupt), counting():
        pass
    assert dispatcher.__call__ is before


def test_another_profiler_is_left_alone_and_the_count_is_refused():
    def profiler(*event):
        pass

    declare(spectrum, flops=1)
    sys.setprofile(profiler)
    try:
        with pytest.raises(UncountableError, match="a running profiler hides"):
            count(njit(lambda x: x + 1), 1.0)
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)


@register_jitable
def halved(x):
    return x / 2


@njit
def smooth(x, passes=1):
    for _ in range(passes):
        x = halved(x + x[::-1])
    with numba.objmode():
        np.sort(x)
    return x


def test_a_declared_compiled_function_is_not_counted_within():
    outer = njit(lambda x: smooth(x, passes=3)[0] + smooth(x)[0] + halved(x)[0] + np.linalg.inv(np.diag(x))[0, 0])
    declare(smooth, flops=lambda x, passes: 1000 * passes)
    declare(np.linalg.inv, flops=lambda a: 2 * len(a) ** 3)
    cost = count(outer, X)
    assert cost.flops == 4000 + 8 + 1024 + 3 and cost.result == outer(X)
    assert cost.by_function["flops"].item() == cost.flops
    assert count(smooth, X, passes=2).flops == 2000

    declare(smooth, flops=lambda x: x.missing)
    with pytest.raises(InputError, match="declared flops of smooth raised AttributeError"):
        count(outer, X)
    declare(smooth, flops=lambda x: float("nan"))
    with pytest.raises(InputError, match="at least 0; got nan"):
        count(outer, X)


@pytest.mark.parametrize(
    ("function", "flops", "message"),
    [
        (3, 1, "takes a function"),
        (spectrum, -1, "at least 0"),
        (spectrum, "many", "at least 0"),
        (np.einsum.__doc__.upper, 1, "neither Python nor known to Numba"),
        (njit(inline="always")(lambda x: x), 1, "inlines"),
    ],
)
def test_bad_declarations(function, flops, message):
    with pytest.raises(InputError, match=message):
        declare(function, flops=flops)
