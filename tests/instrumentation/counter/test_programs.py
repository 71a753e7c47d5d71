"""`counting` on whole programs: each way into compiled code, nesting, threads, and what is left behind."""

import math
import multiprocessing
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
from numba import float32, float64, guvectorize, njit, stencil, vectorize
from numba.experimental import jitclass

from gnn_numba import GNN, InputError
from gnn_numba.instrumentation import Cost, UncountableError, count, counting, profile
from tests.support import awkward_graph, line_of

slow = pytest.mark.slow
X = np.linspace(0.1, 0.9, 12)
RELEASED_FIELDS = ("result", "flops", "activations", "bytes_read", "bytes_written", "by_line", "declared")


def figures(cost):
    return cost.flops, cost.activations, cost.bytes_read // 8, cost.bytes_written // 8


def by_function(cost):
    return {row.function: (row.calls, row.flops) for row in cost.by_function.itertuples()}


def flops_by_line(cost):
    return {row.line: row.flops for row in cost.by_line.itertuples() if row.flops}


@njit(nogil=True)
def total(x):
    result = 0.0
    for value in x:
        result += value
    return result


@njit
def mean(x, scale=1.0):
    return scale * total(x) / len(x)


def test_a_program_is_counted_by_function_and_by_line():
    with counting() as cost:
        results = [total(X), mean(X), mean(X * X, scale=2.0)]
    assert results == [total(X), mean(X), mean(X * X, scale=2.0)]
    assert figures(cost) == (40, 0, 36, 0)
    assert by_function(cost) == {"mean": (2, 28), "total": (1, 12)}
    assert list(cost.by_function)[:6] == ["function", "calls", "flops", "activations", "bytes_read", "bytes_written"]
    assert flops_by_line(cost) == {line_of(total, "+="): 36, line_of(mean, "return"): 4}
    assert cost.misses == () and cost.uncounted.empty and cost.result is None


def test_count_takes_any_callable():
    cost = count(lambda x, times: [total(x) for _ in range(times)], X, times=3)
    assert cost.flops == 36 and cost.result == [total(X)] * 3
    assert pickle.loads(pickle.dumps(cost)).by_function.equals(cost.by_function)


def test_the_time_outside_compiled_code_is_stated():
    with counting() as cost:
        njit(lambda x: x + 1)(1.0)  # whose compilation is neither inside nor outside
        time.sleep(0.05)
    assert 0.5 < cost.share_outside <= 1 and "NumPy and Python outside compiled code" in repr(cost)


def test_no_compiled_code_is_an_error():
    with pytest.raises(UncountableError, match="no compiled code ran"), counting(strict=False):
        X @ X
    with pytest.raises(UncountableError, match="sum ran no compiled code"):
        count(np.sum, X)
    with pytest.raises(InputError, match="takes a function"):
        count(total(X))
    with pytest.raises(UncountableError, match="no compiled code ran"), counting():
        numba.typed.List([1.0]).append(2.0)  # which is Numba's own bookkeeping
        with pytest.raises(numba.TypingError, match="Unknown attribute 'upper'"):
            njit(lambda x: x.upper())(1.0)


def test_an_exception_passes_through_and_the_cost_is_kept():
    with pytest.raises(ZeroDivisionError), counting() as cost:
        total(X)
        mean(X[:0])
    assert by_function(cost) == {"total": (1, 12), "mean": (1, 1)}


def test_afterwards_nothing_has_changed():
    classes = (type(total), type(hypotenuse), type(running_sum), type(laplacian), type(Spring(1.0)))
    before = [dict(vars(each)) for each in classes]
    identity = njit(lambda function: function)
    with pytest.raises(KeyError), counting():
        assert identity(total) is total
        raise KeyError
    assert [dict(vars(each)) for each in classes] == before
    total(X)
    assert count(total, X).flops == 12


def test_blocks_nest_and_can_be_read_while_open():
    with counting() as outer:
        total(X)
        with counting() as inner:
            mean(X)
        assert outer.flops == 26
        assert count(total, X[:5]).flops == 5
    assert by_function(inner) == {"mean": (1, 14)}
    assert by_function(outer) == {"total": (2, 17), "mean": (1, 14)} and outer.flops == 31


def test_threads_without_a_block_count_in_the_open_ones():
    with counting() as cost, ThreadPoolExecutor(4) as pool:
        list(pool.map(total, [np.ones(1000)] * 200))
    assert by_function(cost) == {"total": (200, 200_000)} and cost.flops == 200_000


def test_threads_with_blocks_of_their_own_do_not_mix():
    all_open = threading.Barrier(3)

    def work(size):
        with counting() as cost:
            for _ in range(50):
                all_open.wait(60)
                total(np.ones(size))
        return cost.flops, by_function(cost)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 10, 100])) == [(50 * n, {"total": (50, 50 * n)}) for n in (1, 10, 100)]


def _is_hooked():
    return "__call__" in vars(type(total))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_runs_as_usual():
    with counting(strict=False), multiprocessing.get_context("fork").Pool(1) as pool:
        total(X)
        assert _is_hooked() and not pool.apply(_is_hooked)


@vectorize
def hypotenuse(a, b):
    return math.sqrt(a * a + b * b)


@vectorize([float32(float32, float32), float64(float64, float64)], identity=0)
def plus(a, b):
    if b < 0:
        raise ValueError("negative")
    return a + b


@slow
def test_vectorize():
    with counting() as cost:
        found = hypotenuse(X[:, None], X[:3])
    np.testing.assert_array_equal(found, hypotenuse(X[:, None], X[:3]))
    assert figures(cost) == (108, 36, 72, 36) and by_function(cost) == {"hypotenuse": (1, 108)}
    assert flops_by_line(cost) == {line_of(hypotenuse, "return"): 108}

    out = np.zeros(12)
    assert count(plus, X, 1, out=out).flops == 12 and out == pytest.approx(X + 1)
    assert count(plus, *np.ones((2, 3), np.int8)).result.dtype == np.float32
    assert count(lambda: plus.reduce(X.reshape(3, 4), axis=None)).result == pytest.approx(X.sum())
    assert count(plus.accumulate, X).flops == 11
    assert count(plus.at, X.copy(), [0, 0, 1], 1.0).flops == 3
    assert count(lambda: plus.outer(X, X)).flops == 144
    cost = count(plus, pd.Series(X, name="x"), 1.0)
    assert cost.flops == 12 and cost.result.name == "x" and by_function(cost) == {"plus": (1, 12)}
    with pytest.raises(TypeError, match="not supported for the input types"):
        count(plus, 1j, 1j)
    with counting() as cost, pytest.raises(ValueError, match="negative"):
        plus(X, 0.5 - X)
    assert cost.flops == 6


@guvectorize([(float64[:], float64, float64[:])], "(n),()->(n)")
def running_sum(x, start, out):
    for k in range(len(x)):
        start += x[k]
        out[k] = start


@slow
def test_guvectorize():
    rows = X.reshape(3, 4)
    cost = count(running_sum, rows, 1.0)
    np.testing.assert_allclose(cost.result, 1 + rows.cumsum(1))
    assert figures(cost) == (12, 0, 12 + 3, 12) and flops_by_line(cost) == {line_of(running_sum, "+="): 12}
    assert count(running_sum, rows, 1.0, axis=0).result == pytest.approx(1 + rows.cumsum(0))
    assert count(njit(lambda rows, out: running_sum(rows, 1.0, out)), rows, np.empty((3, 4))).flops == 12

    @guvectorize("(n)->()")
    def squares(x, out):
        out[0] = (x * x).sum()

    out = np.empty(3)
    assert count(squares, rows, out).flops == 24 and out == pytest.approx((rows**2).sum(1))


@stencil
def laplacian(a):
    return a[-1, 0] + a[1, 0] + a[0, -1] + a[0, 1] - 4 * a[0, 0]


@slow
def test_stencils():
    grid = np.arange(30.0).reshape(5, 6) ** 2
    line = laplacian.kernel_ir.func_id.func.__code__.co_firstlineno + 2
    for function in (laplacian, njit(parallel=True)(lambda a: laplacian(a))):
        cost = count(function, grid)
        np.testing.assert_array_equal(cost.result, laplacian(grid))
        assert flops_by_line(cost) == {line: 5 * 12} and cost.bytes_read == 8 * 5 * 12
        assert set(cost.by_line["file"]) == {__file__}
    assert count(njit(lambda x: numba.stencil(lambda a: a[-1] * a[1])(x)), X).flops == 10


@jitclass([("stiffness", float64)])
class Spring:
    def __init__(self, mass):
        self.stiffness = 4.0 * mass

    def energy(self, x):
        return 0.5 * self.stiffness * (x * x).sum()

    @property
    def period(self):
        return 1 / math.sqrt(self.stiffness)

    @period.setter
    def period(self, value):
        self.stiffness = 1 / (value * value)

    @staticmethod
    def twice(value):
        return value + value


@slow
def test_jitclasses():
    @jitclass([("side", float64)])
    class Square:
        def __init__(self, side):
            self.side = side

        @property
        def area(self):
            return self.side * self.side

    with counting() as cost:
        spring = Spring(1.0)
        spring.period = spring.period / 2
        spring.stiffness += 1
        found = spring.energy(X), spring.twice(1.0), Square(3.0).area
    assert found == (spring.energy(X), 2, 9) and spring.stiffness == 17 and Square(2.0).area == 4
    assert by_function(cost) == {
        "Spring.__init__": (1, 1),
        "Spring.period": (1, 1),
        "Spring.period.setter": (1, 2),
        "Spring.energy": (1, 26),
        "Spring.twice": (1, 1),
        "Square.__init__": (1, 0),
        "Square.area": (1, 1),
    }
    assert count(spring.energy, X).flops == 26


@njit
def squares(values):
    for value in values:
        yield value * value


def test_a_generator_is_charged_as_it_is_consumed():
    with counting() as first:
        generator = squares(X)
        assert next(generator) == X[0] ** 2
    next(generator)
    with counting() as rest:
        assert list(generator) == list(X[2:] ** 2)
    assert by_function(first) == {"squares": (1, 1)} and by_function(rest) == {"squares": (0, 10)}
    assert rest.flops == 10


@slow
def test_object_mode_is_a_gap_and_what_it_calls_is_counted():
    @numba.jit(forceobj=True)
    def in_python(x):
        return total(x) + 1

    @njit
    def partly(x):
        with numba.objmode(y="float64"):
            y = total(x)
        return y + x[0]

    with counting(strict=False) as cost:
        assert (in_python(X), partly(X)) == (total.py_func(X) + 1, total.py_func(X) + X[0])
    assert by_function(cost) == {"total": (2, 24), "partly": (1, 1), "in_python": (1, 0)} and cost.flops == 25
    assert cost.uncounted[["operation", "calls"]].to_numpy().tolist() == [["in_python", 1], ["an objmode block", 1]]
    assert "of unknown cost" in repr(cost)
    with pytest.raises(UncountableError, match="cost of in_python"):
        count(in_python, X)


@slow
@pytest.mark.filterwarnings("ignore::numba.NumbaExperimentalFeatureWarning")
def test_functions_that_are_chosen_as_the_code_runs():
    powers = njit("float64(float64)")(lambda v: v * v), njit("float64(float64)")(lambda v: v * v * v)
    apply = njit(lambda functions, k, value: functions[k](value))
    assert [count(apply, powers, k, 2.0).flops for k in (0, 1)] == [1, 2]


def test_a_cost_that_release_2_pickled():
    state = {name: value for name, value in vars(count(total, X)).items() if name in RELEASED_FIELDS}
    cost = Cost.__new__(Cost)
    cost.__setstate__(state)
    assert (cost.flops, cost.misses, len(cost.by_function)) == (12, (), 0) and "flops" in repr(cost)


@slow
def test_calls_that_do_no_arithmetic_are_free():
    @njit(parallel=True)
    def bookkeeping(rng):
        numba.set_num_threads(numba.get_num_threads())
        with numba.parallel_chunksize(4):
            thread = numba.get_thread_id() + numba.get_parallel_chunksize()
        return thread, rng.random(), np.random.randint(5)

    assert figures(count(bookkeeping, np.random.default_rng(0)))[:2] == (0, 0)


@slow
def test_a_seed_makes_a_random_count_repeat():
    draw = njit(lambda n: np.random.randn(n))
    seed = njit(lambda value: np.random.seed(value))

    def seeded(value):
        seed(value)
        return draw(1000)

    costs = [count(seeded, value) for value in (0, 0, 1)]
    assert costs[0].flops == costs[1].flops != costs[2].flops
    np.testing.assert_array_equal(costs[0].result, seeded(0))


@slow
def test_the_model_itself_is_a_program():
    graph = awkward_graph(40, 90)
    model = GNN(tol=0, max_iter=4)
    model.fit(graph, np.ones(40), epochs=1)
    with counting() as around_profile:
        table = profile(model, graph, inference=True)
    cost = count(model.predict, graph)
    np.testing.assert_array_equal(cost.result, model.predict(graph))
    assert cost.flops == pytest.approx(table["flops"].sum(), rel=0.05)
    assert around_profile.flops >= 4 * table["flops"].sum()  # three timed runs, and the counted one
