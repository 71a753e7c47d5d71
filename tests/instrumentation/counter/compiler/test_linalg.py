"""LAPACK's declared costs, against the totals of Working Note 41 and against the algorithms written as loops."""

import numpy as np
import pytest
from numba import njit

from gnn_numba.instrumentation import count, counting

pytestmark = pytest.mark.slow  # Numba's linear algebra is slow to compile
M, N = 90, 60
RNG = np.random.default_rng(0)
TALL = RNG.normal(size=(M, N))
SQUARE = TALL.T @ TALL
LU = (4 * N**3 - 3 * N**2 + 5 * N) / 6


def declared(function, *args):
    """The flops that LAPACK is charged, without those of Numba's own code around it."""
    cost = count(function, *args)
    assert len(cost.declared) == 1
    return cost.flops


@njit
def cholesky_by_loops(a):
    for j in range(len(a)):
        for i in range(j, len(a)):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] = np.sqrt(a[j, j]) if i == j else a[i, j] / a[j, j]


def test_cholesky_is_what_its_loops_execute():
    by_loops = count(cholesky_by_loops, SQUARE.copy())
    cholesky = njit(lambda a: np.linalg.cholesky(a))
    assert declared(cholesky, SQUARE) == by_loops.flops + by_loops.activations == N * (N + 1) * (2 * N + 1) // 6
    assert declared(cholesky, SQUARE + 0j) == N * (4 * N**2 + 9 * N + 5) // 3


def test_lu():
    assert declared(njit(lambda a: np.linalg.inv(a)), SQUARE) == LU + (4 * N**3 - 3 * N**2 + 5 * N) / 3
    assert declared(njit(lambda a, b: np.linalg.solve(a, b)), SQUARE, SQUARE[:, :7]) == LU + 7 * (2 * N**2 - N)


def test_qr():
    qr = njit(lambda a: np.linalg.qr(a))
    factor = 2 * M * N**2 - 2 * N**3 / 3 + M * N + N**2 + 14 * N / 3
    form_q = 2 * M * N**2 - 2 * N**3 / 3 + 2 * N**2 - M * N - 4 * N / 3
    assert declared(qr, TALL) == factor + form_q
    assert declared(qr, TALL.T.copy()) == pytest.approx(2 * M * N**2 + 2 * N**3 / 3, rel=0.05)


@pytest.mark.parametrize(
    ("expression", "leading"),
    [
        ("np.linalg.eigvalsh(a)", 4 / 3 * N**3),
        ("np.linalg.eigh(a)", (4 / 3 + 2) * N**3),
        ("np.linalg.eigvals(a)", 10 * N**3),
        ("np.linalg.eig(a)", 26 * N**3),
        ("np.linalg.svd(a)", 20 / 3 * N**3),
        ("np.linalg.cond(a)", 8 / 3 * N**3),
        ("np.linalg.lstsq(a, a[0])", 8 / 3 * N**3),
    ],
)
def test_eigenvalues_and_singular_values(expression, leading):
    function = njit(eval(f"lambda a: {expression}"))
    with counting() as cost:
        function(SQUARE)
    assert cost.declared["flops"].sum() == pytest.approx(leading, rel=0.06) and cost.bytes_read >= 8 * N * N


@pytest.mark.parametrize("transposed", [False, True])
def test_a_long_matrix_is_first_factorised(transposed):
    """The counts of Golub and Van Loan's R-SVD."""
    m, n = 4000, 20
    a = RNG.normal(size=(n, m) if transposed else (m, n))
    qr = 2 * m * n**2
    with counting() as solving:
        njit(lambda a, b: np.linalg.lstsq(a, b))(a, np.ones(len(a)))
    assert solving.declared["flops"].sum() == pytest.approx(qr + 4 * m * n, rel=0.06)
    assert declared(njit(lambda a: np.linalg.cond(a)), a) == pytest.approx(qr, rel=0.06)
    assert declared(njit(lambda a: np.linalg.svd(a, False)), a) == pytest.approx(3 * qr, rel=0.06)


def test_the_smallest_eigenproblems_are_not_free():
    values = njit(lambda a: np.linalg.eigvalsh(a))
    assert [count(values, SQUARE[:n, :n].copy()).flops for n in (1, 2, 3)] == [0, 14, 40]
