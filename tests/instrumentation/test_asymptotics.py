"""`complexity` on textbook algorithms, on known curves, and on bad input."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from numba import float64, njit, vectorize
from numba.experimental import jitclass

from gnn_numba import GNN, Graph, InputError
from gnn_numba.instrumentation import complexity, count, declare, profile, sweep
from gnn_numba.instrumentation.asymptotics.expressions import Bound
from gnn_numba.instrumentation.asymptotics.verdicts import judge, stays_bounded
from gnn_numba.instrumentation.formulas.bounds import far_above_their_bounds
from tests.support import ROOT


@njit
def insertion_sort(x):
    for i in range(1, len(x)):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j - 1], x[j] = x[j], x[j - 1]
            j -= 1


@njit
def merge_sort(x):
    if len(x) > 1:
        left, right = x[: len(x) // 2].copy(), x[len(x) // 2 :].copy()
        merge_sort(left)
        merge_sort(right)
        i = 0
        for k in range(len(x)):
            takes_left = k - i == len(right) or (i < len(left) and left[i] <= right[k - i])
            x[k] = left[i] if takes_left else right[k - i]
            i += takes_left


@njit
def quicksort(x):
    return np.sort(x)


@njit
def binary_search(x):
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] < -9 else (low, middle)
    return low


@njit
def fft(x):
    if len(x) == 1:
        return x
    even = fft(x[::2].copy())
    odd = fft(x[1::2].copy()) * np.exp(-2j * np.pi * np.arange(len(x) // 2) / len(x))
    return np.concatenate((even + odd, even - odd))


@njit
def sparse_product(indptr, indices):
    y = np.zeros(len(indptr) - 1)
    for row in range(len(y)):
        for k in range(indptr[row], indptr[row + 1]):
            y[row] += 0.5 * indices[k]
        y[row] = 2 * y[row] + 1
    return y


@njit
def breadth_first(indptr, indices):
    seen = np.zeros(len(indptr) - 1, np.bool_)
    for start in range(len(seen)):
        queue = [start] if not seen[start] else [start][:0]
        seen[start] = True
        for u in queue:
            for v in indices[indptr[u] : indptr[u + 1]]:
                if not seen[v]:
                    seen[v] = True
                    queue.append(v)


@njit
def floyd_warshall(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])


@njit
def edit_distance(a, b):
    row = np.arange(len(b) + 1)
    for i in range(1, len(a)):
        corner, row[0] = row[0], i
        for j in range(1, len(b)):
            corner, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, corner + (a[i] != b[j]))


@njit
def elimination(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k + 1 :] -= a[i, k] / a[k, k] * a[k, k + 1 :]


@njit
def harmonic_sieve(n):
    divisors = np.zeros(n + 1, np.int64)
    for d in range(1, n + 1):
        for multiple in range(d, n + 1, d):
            divisors[multiple] += 1


@njit
def trial_division(n):
    d = 1
    while d * d <= n:
        d += 1
    return d


def numbers(n):
    return np.random.default_rng(n).normal(size=n)


def square(n):
    return np.ones((n, n)) + n * np.eye(n)


def random_graph(n, m):
    sources, targets = np.random.default_rng(0).integers(n, size=(2, m))
    return np.searchsorted(np.sort(sources), np.arange(n + 1)), targets


SMALL, LARGE = [16, 32, 64, 128], [2**k for k in range(8, 14)]
GRAPHS = {"n": [128, 256, 512, 1024], "m": [512, 1024, 2048, 4096]}
TEXTBOOK = [
    (insertion_sort, numbers, {"n": LARGE[:4]}, "iterations", "n**2", "n * log(n)"),
    (merge_sort, numbers, {"n": LARGE}, "iterations", "n * log(n)", "n"),
    (quicksort, numbers, {"n": LARGE}, "iterations", "n * log(n)", "n"),
    (binary_search, numbers, {"n": LARGE}, "iterations", "log(n)", "1"),
    (fft, lambda n: numbers(n) + 0j, {"n": SMALL}, "flops", "n * log2(n)", "n"),
    (sparse_product, random_graph, GRAPHS, "flops", "n + m", "n"),
    (breadth_first, random_graph, GRAPHS, "iterations", "max(n, m)", "m"),
    (floyd_warshall, square, {"n": SMALL}, "flops", "n^3", "n**2.8"),
    (edit_distance, lambda n, m: (numbers(n), numbers(m)), {"n": SMALL, "m": SMALL}, "iterations", "n * m", "n + m"),
    (elimination, square, {"n": SMALL}, "flops", "n**3", "n**3 / log(n)"),
    (harmonic_sieve, lambda n: n, {"n": LARGE}, "iterations", "n * log(n)", "n"),
    (trial_division, lambda n: n, {"n": [10**3, 10**4, 10**5, 10**6]}, "iterations", "sqrt(n)", "log(n)**2"),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", TEXTBOOK, ids=lambda case: case[0].__name__)
def test_a_textbook_algorithm_against_a_true_and_a_too_small_bound(case):
    function, make_arguments, sizes, measure, true, too_small = case
    result = complexity(function, make_arguments, sizes, {"total": true, function.__name__: too_small}, measure)
    assert result.verdicts["verdict"].tolist() == ["holds", "fails"], result
    whole, own = (rows[measure].tolist() for _, rows in result.table.groupby("function"))
    assert whole == own  # in a recursion too
    with pytest.raises(AssertionError, match=function.__name__):
        result.check()


@pytest.mark.parametrize("sizes", [[32, 64, 128, 256], [1000, 2000, 3000, 5000, 10_000], [100, 1000, 10_000]], ids=str)
@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        ("3 + 0 * n", "holds"),
        ("1 + 50 / n", "holds"),
        ("1 - 3 / n", "holds"),
        ("1 - 2 / sqrt(n)", "holds"),
        ("1 - 1 / log(n)", "holds"),
        ("log(n)", "fails"),
        ("log(n) + 5", "fails"),
        ("n ** 0.1", "fails"),
        ("n + 1000", "fails"),
        ("0 * n", "inconclusive"),
    ],
)
def test_known_curves(sizes, ratio, verdict):
    n = pd.Series(sizes, sizes, float)
    assert stays_bounded(pd.Series(pd.eval(ratio, local_dict={"n": n}, engine="python"), sizes)) == verdict


def test_sizes_that_cannot_tell():
    assert stays_bounded(pd.Series(1.0, [1000, 1100, 1200, 1300])) == "inconclusive"
    n = np.array([32, 64, 128, 256])
    assert stays_bounded(pd.Series(n + 20_000.0, n)) == "inconclusive"
    assert stays_bounded(pd.Series(np.log(n) + 60 / n, n)) == "inconclusive"


def test_a_nearby_size_hides_no_trend():
    n = np.array([100, 200, 400, 800, 801])
    assert stays_bounded(pd.Series(np.floor(n * np.log2(n) + 30 * n) / n, n)) == "fails"


@pytest.mark.parametrize(
    ("counted", "bound", "verdict"),
    [
        ("n * log(n) + m * log(m)", "n + m", "fails"),
        ("n**2 + m**2", "n + m", "fails"),
        ("n**2 + 20 * m**2", "(n + m)**2", "holds"),
        ("n**2", "(n + m)**2", "holds"),
        ("10 * n + m", "n + m - 1", "holds"),
        ("(n - 1) * (m - 1)", "n * m", "holds"),
    ],
)
def test_known_curves_in_two_sizes(counted, bound, verdict):
    points = pd.DataFrame([(n, m) for n in SMALL for m in SMALL], columns=["n", "m"])
    claim, counts = Bound("f", bound, points), pd.Series(Bound("f", counted, points).values)
    assert judge(points, "nm", counts, claim.values, claim.terms).verdict == verdict


@njit
def fibonacci(n):
    return 1 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_recursive_call_is_an_iteration_and_a_result_says_why_it_cannot_tell():
    result = complexity(fibonacci, lambda n: n, {"n": [2.0, 5.0, 20.0]}, {"total": "n"}, "iterations")
    assert result.table["iterations"].tolist() == [2 * fibonacci(n) - 2 for n in (2, 5, 20)]
    with pytest.raises(AssertionError, match=r"(?s)span a factor of 4.*measure='iterations'"):
        complexity(fibonacci, lambda n: n, {"n": [4, 5, 6]}, {"total": "n"}).check()


@njit
def add_up(x):
    return x.sum()


@njit
def pairs(x):
    return sum([add_up(x) for _ in x])


@njit
def both(x):
    return add_up(x) + pairs(x)


@vectorize(["float64(float64)"])
def halve(x):
    return x / 2


SIZES = {"n": [8, 16, 32, 64]}


def test_a_function_counts_with_its_callees_whoever_calls_it(tmp_path):
    bounds = {"total": "n**2", "pairs": "n**2", "add_up": "n", "halve": "n"}
    result = complexity(lambda x: both(halve(x)) + add_up(x), numbers, SIZES, bounds, out=tmp_path)
    at_8 = result.table[result.table["n"] == 8].set_index("function")["flops"].to_dict()
    assert at_8 == {"total": 8 + 8 + 72 + 1 + 8, "pairs": 72, "add_up": 80, "halve": 8}
    assert result.verdicts["verdict"].tolist() == ["holds", "holds", "fails", "holds"]
    row = result.verdicts.iloc[2]
    assert (row["lowest"], row["highest"], row["variable"]) == (10, 66, "n") and 0.85 < row["exponent"] < 1
    assert pd.read_csv(tmp_path / "verdicts.csv")["verdict"].tolist() == result.verdicts["verdict"].tolist()
    assert (
        "fails" in (tmp_path / "report.html").read_text() and "fails" in (tmp_path / "tables/verdicts.tex").read_text()
    )
    assert (count(both, np.ones(4)).by_line.drop(columns=["file", "line"]).sum(axis=1) > 0).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": {"total": "n *"}}, "no expression"),
        ({"bounds": {"total": "n * k"}}, "has k. A bound can have"),
        ({"bounds": {"total": "__import__('os').getpid()"}}, "A bound can have"),
        ({"bounds": {"total": "n - 8"}}, "is 0 at n = 8"),
        ({"bounds": {"total": "9 ** 9 ** 9"}}, "is inf"),
        ({"bounds": {"total": 3}}, "must be a text"),
        ({"bounds": {}}, "at least one bound"),
        ({"bounds": {"add_upp": "n"}}, "Did you mean 'add_up'"),
        ({"sizes": {"n": [8, 16, 16]}}, "n has 2 different size"),
        ({"sizes": {"n": [0, 8, 16]}}, "each size of n"),
        ({"sizes": {"m": [4, 8, 16]}}, "must take just the sizes m"),
        ({"measure": "seconds"}, "measure"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(changes, message):
    with pytest.raises(InputError, match=message):
        complexity(both, lambda n: pytest.fail("it ran"), **{"sizes": SIZES, "bounds": {"total": "n"}} | changes)


def test_a_method_counts_whoever_calls_it():
    @jitclass([("total", float64)])
    class Adder:
        def __init__(self):
            self.total = 0.0

        def add(self, value):
            self.total += value

    @njit
    def add_all(adder, x):
        for value in x:
            adder.add(value)

    for function, more in ((lambda x: add_all(Adder(), x), 0), (lambda x: (Adder().add(1.0), add_all(Adder(), x)), 1)):
        result = complexity(function, numbers, SIZES, {"Adder.add": "1", "add": "n"})
        assert result.table["flops"].tolist() == [n + more for n in SIZES["n"]] * 2


def test_a_declared_function_counts_whoever_calls_it():
    @njit
    def inner(x):
        return x[0]

    outer = njit(lambda x: inner(x))
    declare(inner, flops=lambda x: len(x) ** 2)
    result = complexity(lambda x: outer(x) + inner(x[:2]), numbers, SIZES, {"inner": "n"})
    assert result.table["flops"].tolist() == [n**2 + 4 for n in SIZES["n"]]


def test_a_part_of_the_call_that_is_named_total():
    @njit
    def total(x):
        return x.sum()

    with pytest.raises(InputError, match="rename that"):
        complexity(lambda x: total(x) + pairs(x), numbers, SIZES, {"total": "n"})


def test_a_function_that_never_ran():
    with pytest.raises(InputError, match="pairs has a bound, but never ran. These did: add_up"):
        complexity(add_up, numbers, SIZES, {"pairs": "n"})


@pytest.mark.slow
def test_the_example_finds_its_wrong_bound(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example"])
    runpy.run_path(str(ROOT / "examples" / "gated_graph_network.py"), run_name="__main__")
    verdicts = {line.split()[0]: line.split()[-1] for line in capsys.readouterr().out.splitlines()[3:]}
    assert verdicts == {"messages": "fails", "gated_update": "holds", "readout": "holds", "total": "holds"}


def test_a_sweep_judges_table_5_2(tmp_path):
    result = sweep({"degree": [4, 16, 64]}, nodes=64, family="regular", offending=0.2, out=tmp_path)
    verdicts = pd.read_csv(tmp_path / "verdicts.csv").set_index("function")["verdict"]
    assert verdicts.pop("penalty_gradient") == "fails" and set(verdicts) == {"holds"} and len(verdicts) == 8
    assert "64 a node" in str(result) and "64 a node" in (tmp_path / "report.html").read_text()


def test_no_cell_fails_for_being_swept_from_the_smallest_state():
    verdicts = sweep({"state_dim": [1, 2, 4, 8]}, nodes=64).verdicts.set_index("function")["verdict"]
    assert "fails" not in set(verdicts) and verdicts["transition"] == verdicts["output"] == "holds"


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        (lambda n: n + 1, "holds"),
        (lambda n: (n + 1) * (n + 9), "fails"),
        (lambda n: (n + 9) * np.log2(4 * n), "fails"),
    ],
)
def test_exact_counts_tell_a_ratio_that_levels_off_later_from_a_logarithm(counts, verdict):
    points = pd.DataFrame({"n": [1, 2, 4, 8]})
    assert stays_bounded((counts(points["n"]) / (points["n"] + 9)).set_axis(points["n"])) == "fails"
    assert judge(points, "n", counts(points["n"]), points["n"] + 9).verdict == verdict


def test_a_hub_is_pointed_out():
    leaves = np.arange(1, 200)
    star, chain = (Graph([sources, leaves], np.ones(200)) for sources in (0 * leaves, leaves - 1))
    model = GNN(schedule="table")
    model.gradient(chain, np.ones(200))
    model = model.with_options(mu=1e-4)
    found = [far_above_their_bounds(profile(model, graph, np.ones(200), 1)) for graph in (star, chain)]
    assert len(found[0]) == 1 and found[0][0].startswith("penalty_gradient") and "199 a node" in found[0][0]
    assert found[1] == []
