"""The polynomial of a kernel, or the reason why it has none."""

import math
import random

import numpy as np
import pytest
import sympy
from numba import njit

from gnn_numba import DataWarning
from gnn_numba.instrumentation import NoPolynomialError, formula
from gnn_numba.instrumentation.symbolic import sampling
from tests.instrumentation.polybench import KERNELS, arguments_of
from tests.instrumentation.symbolic.support import spend

pytestmark = pytest.mark.filterwarnings("error::gnn_numba.DataWarning")
k, m, n = sympy.symbols("k m n")


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS)
def test_polybench(name):
    kernel, letters, derived = KERNELS[name]
    flops = formula(kernel, lambda n: arguments_of(letters, n), largest=40)
    assert flops.is_polynomial(n)
    for size in (7, 1001, 10**6):
        assert flops.subs(n, size) == derived(size)[0]


@pytest.mark.slow
def test_the_other_measures():
    kernel, letters, derived = KERNELS["cholesky"]
    _, activations, read, written = derived(1001)
    for measure, expected in {"activations": activations, "bytes_read": 8 * read, "bytes_written": 8 * written}.items():
        assert formula(kernel, lambda n: arguments_of(letters, n), measure, largest=20).subs(n, 1001) == expected


def test_degree_six_with_rational_coefficients():
    expected = sympy.expand_func(sympy.binomial(n, 6)).expand()
    assert formula(spend, lambda n: math.comb(n, 6), largest=30) == expected


def test_four_sizes_name_their_symbols():
    found = formula(spend, lambda n, m, k, batch, scale=2: scale * batch * (n * m + k), largest=14)
    assert found == (2 * sympy.Symbol("batch") * (n * m + k)).expand()


def test_a_kernel_that_counts_nothing_has_the_formula_zero():
    assert formula(spend, lambda n: n, "activations", largest=100) == 0


def test_a_stencil_is_fitted_where_its_grid_has_an_interior():
    with pytest.warns(DataWarning, match="holds from n = 25 on.* the count is 0"):
        assert formula(spend, lambda n: max(n - 20, 0) ** 2, largest=100) == n**2 - 40 * n + 400


@pytest.mark.slow
def test_a_filter_is_fitted_where_it_is_shorter_than_its_signal():
    @njit
    def convolve(x, weights):
        out = np.empty(len(x) - len(weights) + 1)  # which raises for a long filter
        for i in range(len(out)):
            out[i] = (x[i : i + len(weights)] * weights).sum()

    found = formula(convolve, lambda n, k: (np.ones(n), np.ones(k)), largest=60)
    assert found == (2 * k * (n - k + 1)).expand()


def test_small_sizes_that_are_exceptions_are_reported():
    with pytest.warns(DataWarning, match="holds from n = 8 on.* At n = 6 it gives 12, but the count is 36"):
        assert formula(spend, lambda n: n**2 if n < 7 else 2 * n, largest=50) == 2 * n


def _with_a_threshold(n):
    return n if n < 5000 else 2 * n


NO_POLYNOMIALS = {
    "parity": (lambda n: n // 2, 1),
    "blocks": (lambda n: n + n // 1024, 1),
    "one remainder": (lambda n: n + (n % 23 == 0), 1),
    "n log n": (lambda n: n * n.bit_length(), 1.1),
    "a root": (lambda n: math.isqrt(n**3), 1.5),
}


@pytest.mark.parametrize("name", NO_POLYNOMIALS)
def test_no_polynomial_gives_the_exponent(name):
    flops, exponent = NO_POLYNOMIALS[name]
    with pytest.raises(NoPolynomialError, match=r"no polynomial in n .* fitted exponent is 1\.\d\d for n") as raised:
        formula(spend, flops)
    assert raised.value.exponents == {"n": pytest.approx(exponent, abs=0.04)}


def test_a_far_threshold_is_found_and_either_side_can_be_asked_for():
    with pytest.raises(NoPolynomialError, match="gives 5161 at n = 5161, where the count is 10322"):
        formula(spend, _with_a_threshold)
    assert formula(spend, _with_a_threshold, largest=4999) == n
    assert formula(spend, _with_a_threshold, smallest=5000) == 2 * n


@pytest.mark.parametrize(
    "flops",
    [lambda n, m: min(n, m), lambda n, m: n * m + (m > 50 > n), lambda n, m: n * m if n < 50 else 0],
    ids=["the smaller size", "one size alone", "work that stops"],
)
def test_a_count_with_cases_in_two_sizes_is_refused(flops):
    with pytest.raises(NoPolynomialError, match="where the count is"):
        formula(spend, flops, largest=100)


def test_each_size_has_its_exponent():
    with pytest.raises(NoPolynomialError) as raised:
        formula(spend, lambda n, m: n**2 * (m // 2), largest=200)
    assert raised.value.exponents == pytest.approx({"n": 2, "m": 1}, abs=0.02)


def test_a_count_that_varies_from_call_to_call_is_named_as_such():
    rng = random.Random(0)
    with pytest.raises(NoPolynomialError, match="depends on the data or on chance"):
        formula(spend, lambda n: n + rng.randrange(100), largest=100)


def test_a_fit_that_cannot_be_confirmed_is_not_returned():
    with pytest.raises(NoPolynomialError, match="Too few calls with n above 7"):
        formula(spend, lambda n: [size**2 for size in range(9)][n], largest=100)


def test_a_program_has_the_formula_of_all_its_calls():
    total = njit(lambda x: x.sum())
    found = formula(
        lambda rows: [total(row * row) + total(row) for row in rows], lambda n, m: np.ones((n, m)), largest=40
    )
    assert str(found) == "2*m*n"


@pytest.mark.slow
def test_a_pause_in_the_call_after_the_compilation_is_not_taken_for_work(monkeypatch):
    calls = []

    def kernel(n):
        calls.append(n)
        return spend(n)

    monkeypatch.setattr(sampling.time, "thread_time", lambda: 100.0 * min(len(calls), 2))
    assert formula(kernel, lambda n: n, largest=40) == n
