"""What the counter sees, refuses and leaves alone. Every expected figure follows from the source."""

import cmath
import ctypes
import ctypes.util
import math

import numba
import numpy as np
import pytest
from numba import njit, prange
from numba.experimental import jitclass
from numba.extending import overload, register_jitable

from gnn_numba import InputError
from gnn_numba.instrumentation import UncountableError, count
from tests.support import line_of

pytestmark = pytest.mark.slow  # it compiles many functions
N = 12
X = np.linspace(0.1, 0.9, N)


def figures(cost):
    return cost.flops, cost.activations, cost.bytes_read, cost.bytes_written


@njit
def affine(value):
    return 2.0 * value + 1.0


@register_jitable
def square(value):
    return value * value


def halve(value):
    return value / 2


@overload(halve)
def _halve(value):
    return lambda value: value / 2


@numba.vectorize
def hypotenuse(a, b):
    return math.sqrt(a * a + b * b)


@jitclass([("total", numba.float64)])
class Accumulator:
    def __init__(self):
        self.total = 0.0

    def add(self, value):
        self.total += value


@njit
def by_method(x):
    accumulator = Accumulator()
    for value in x:
        accumulator.add(value)
    return accumulator.total


@njit
def doubled(x):
    for value in x:
        yield value + value


@njit("float64(int64)")
def harmonic(n):
    return 1.0 / n + (harmonic(n - 1) if n > 1 else 0.0)


# An expression of the array x; then its flops, activations, and the doubles that it reads and writes.
CASES = [
    ("x[0] ** 2", 1, 0, 1, 0),
    ("x[0] ** 5", 3, 0, 1, 0),
    ("x[0] ** -2", 2, 0, 1, 0),
    ("x[0] ** (len(x) - 5)", 4, 0, 1, 0),
    ("x[0] ** x[1] + x[2] ** 0.5", 1, 2, 3, 0),
    ("x[0] % x[1] + x[0] // x[1]", 3, 0, 4, 0),
    ("math.sin(x[0]) + math.erf(x[0]) + math.atan2(x[0], 2.0) + math.lgamma(x[0]) + math.log1p(x[0])", 4, 5, 5, 0),
    ("max(-x[0], abs(x[1]), float(math.floor(x[2])), float(round(x[3])))", 0, 0, 4, 0),
    ("math.isfinite(x[0]) and not math.isnan(x[1])", 0, 0, 2, 0),
    ("int(len(x) / 5 * 2.5)", 2, 0, 0, 0),
    ("affine(x[0]) + square(x[1]) + halve(x[2])", 6, 0, 3, 0),
    ("harmonic(4)", 8, 0, 0, 0),
    ("by_method(x)", N, 0, N, 0),
    ("max(doubled(x))", N, 0, N, 0),
    ("np.empty(5).size", 0, 0, 0, 0),
    ("np.zeros(5)", 0, 0, 0, 5),
    ("np.full((2, 3), 1.5)", 0, 0, 0, 6),
    ("x.copy()", 0, 0, N, N),
    ("x[::2].copy()", 0, 0, N // 2, N // 2),
    ("x * x + 1", 2 * N, 0, N, N),
    ("x**2", N, 0, N, N),
    ("-x", 0, 0, N, N),
    ("np.exp(x) / 3", N, N, N, N),
    ("np.add(x, x, np.empty_like(x))", N, 0, 2 * N, N),
    ("x.reshape(3, 4) - x[:4]", N, 0, 2 * N, N),
    ("hypotenuse(x, x[::-1])", 3 * N, N, 2 * N, N),
    ("x.sum()", N, 0, N, 0),
    ("x[::3].prod()", N // 3, 0, N // 3, 0),
    ("np.mean(x)", N + 1, 0, N, 0),
    ("np.sum(x * x)", 2 * N, 0, 2 * N, N),
    ("complex(x[0], x[1]) * complex(x[2], x[3]) + 1j", 8, 0, 4, 0),
    ("abs(complex(x[0], x[1]).conjugate())", 0, 1, 2, 0),
    ("sum([value for value in x[::2].flat])", N // 2, 0, N // 2, 0),
    ("x[x > 2].size", 0, 0, N + 2 * N / 8, N / 8),
    ("x @ x", 2 * N, 0, 2 * N, 0),
    ("np.dot(x.reshape(3, 4), x[:4])", 24, 0, 16, 3),
    ("x[:3] @ x.reshape(3, 4)", 24, 0, 15, 4),
    ("x.reshape(3, 4) @ x[:8].reshape(4, 2)", 48, 0, 20, 6),
]


@pytest.mark.parametrize(("expression", "flops", "activations", "read", "written"), CASES, ids=[c[0] for c in CASES])
def test_expressions(expression, flops, activations, read, written):
    function = eval(f"lambda x: {expression}")
    cost = count(njit(function), X)
    assert figures(cost) == (flops, activations, 8 * read, 8 * written)
    np.testing.assert_allclose(cost.result, function(X), rtol=1e-12)
    assert len(cost.declared) == ("@" in expression or "dot" in expression)


def test_element_sizes_and_complex_arrays():
    product = njit(lambda a: a * a[::-1])
    assert figures(count(product, np.ones(N, np.float32))) == (N, 0, 8 * N, 4 * N)
    assert figures(count(product, np.ones(N, np.int16))) == (0, 0, 4 * N, 2 * N)
    assert figures(count(product, np.ones(N, complex))) == (6 * N, 0, 32 * N, 16 * N)
    assert count(njit(lambda a: a @ a), np.ones((3, 3), complex)).flops == 8 * 27
    assert count(njit(lambda a: np.linalg.norm(a)), X).declared["flops"].item() == pytest.approx(2 * N, abs=1)
    assert count(njit(lambda z: cmath.exp(z)), 1j).activations == 3  # exp, cos and sin


@njit(parallel=True, fastmath=True)
def relax(x, passes=1):
    total = 0.0
    for _ in range(passes):
        for k in prange(len(x)):
            if x[k] > 0.5:
                x[k] = affine(math.tanh(x[k]))
            total += x[k]
    return total + np.sqrt(x).sum()


def test_lines_branches_and_side_effects():
    x, plain = X.copy(), X.copy()
    cost = count(relax, x, passes=1)
    assert cost.result == pytest.approx(relax(plain)) and x == pytest.approx(plain)
    assert set(cost.by_line["file"]) == {__file__}
    assert cost.by_line[["line", "flops", "activations", "bytes_read", "bytes_written"]].to_numpy().tolist() == [
        [line_of(affine, "return"), N, 0, 0, 0],
        [line_of(relax, "for _"), 0, 0, 0, 0],
        [line_of(relax, "for k"), 0, 0, 0, 0],
        [line_of(relax, "if x[k]"), 0, 0, 8 * N, 0],
        [line_of(relax, "tanh"), 0, N // 2, 4 * N, 4 * N],
        [line_of(relax, "total +="), N, 0, 8 * N, 0],
        [line_of(relax, "return"), N + 1, N, 16 * N, 8 * N],
    ]
    assert count(relax, X.copy()).by_line.equals(cost.by_line) and "test_counter.py" in repr(cost)


def test_a_function_from_integers_to_integers_that_computes_in_floats():
    root = njit(lambda n: int(math.sqrt(n * 0.5)))
    assert figures(count(njit(lambda n: root(n) + root(n + 1)), 50)) == (2, 2, 0, 0)


def test_a_jitted_argument_and_a_ufunc_itself():
    assert count(njit(lambda f, x: f(f(x))), affine, 1.0).flops == 4
    assert count(hypotenuse, X, X).flops == 3 * N


def test_exceptions_pass_through():
    @njit
    def checked(value):
        if value < 0:
            raise ValueError("negative", value)
        return 1 / value

    outer = njit(lambda value: checked(value) + 1)
    with pytest.raises(ValueError, match="negative"):
        count(outer, -1.0)
    with pytest.raises(ZeroDivisionError):
        count(outer, 0.0)
    assert count(outer, 2.0).flops == 2


_cosine = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase").cos
_cosine.argtypes, _cosine.restype = [ctypes.c_double], ctypes.c_double


@njit
def calls_c(x, really):
    value = x[0, 0] + 1
    if really:
        value = _cosine(value)
    return value


@njit
def calls_python(x, really):
    value = x[0, 0] + 1
    if really:
        with numba.objmode(value="float64"):
            value = float(np.trace(x))
    return value


@pytest.mark.parametrize(("opaque", "text"), [(calls_c, "_cosine"), (calls_python, "objmode")])
def test_what_cannot_be_counted_is_named_with_its_line(opaque, text):
    with pytest.raises(UncountableError, match=rf"test_counter.py, line {line_of(opaque, text)}: .*cost of .*{text}"):
        count(njit(lambda x: opaque(x, True)), np.eye(2))
    assert count(opaque, np.eye(2), False).flops == 1


def test_a_plain_function_is_refused():
    with pytest.raises(InputError, match=r"count\(njit\(halve\)"):
        count(halve, 1.0)


def test_ordinary_kernels_do_not_count():
    total = njit(lambda x: x.sum())
    count(total, X)
    total(X)
    assert "gnn.tally" not in total.inspect_llvm(total.signatures[0])
