"""The simulated caches, against a plain LRU and against results that are known."""

from collections import OrderedDict

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from gnn_numba import GNN, InputError
from gnn_numba.instrumentation import Cache, counting, profile
from gnn_numba.instrumentation.counter import cache as cache_module
from tests.support import awkward_graph, line_of

pytestmark = pytest.mark.slow  # a traced target compiles everything again
SMALL = Cache(sizes=(2**12, 2**16), line=64, ways=8)


def misses(function, *args, cache=SMALL):
    with counting(cache=cache) as cost:
        function(*args)
    assert tuple(cost.by_line.filter(like="misses").sum()) == cost.misses
    return cost.misses


def plain_lru(addresses, cache):
    shapes = [(size // (ways * cache.line), ways) for size, ways in zip(cache.sizes, cache.ways, strict=True)]
    levels = [[OrderedDict() for _ in range(sets)] for sets, _ in shapes]
    fetched = [0] * len(levels)
    for address in addresses:
        line = address // cache.line
        for k, (sets, ways) in enumerate(shapes):
            held = levels[k][line % sets]
            if line in held:
                held.move_to_end(line)
                break
            fetched[k] += 1
            held[line] = True
            if len(held) > ways:
                held.popitem(last=False)
    return tuple(fetched)


@njit
def wander(x, steps, state, spread):
    """Loads and stores at places from a linear congruential generator, each near the last."""
    place = 0
    for _ in range(steps):
        state = (1103515245 * state + 12345) % 2**31
        place = (place + (state >> 8) % spread - spread // 2) % len(x)
        if state & 64:
            x[place] = 1.0
        elif x[place] < 0:
            break


class Recorder(list):
    def __len__(self):
        return 4000

    def __getitem__(self, place):
        self.append(8 * place)
        return 0.0

    def __setitem__(self, place, value):
        self.append(8 * place)


@given(
    st.lists(st.tuples(st.integers(1, 12), st.integers(1, 25)), min_size=1, max_size=4),
    st.sampled_from([8, 32, 64, 256]),
    st.sampled_from([3, 41, 501, 4001]),
    st.integers(0, 2**20),
)
def test_against_a_plain_lru(shapes, line, spread, seed):
    cache = Cache([sets * ways * line for sets, ways in shapes], line, [ways for _, ways in shapes])
    trace = Recorder()
    wander.py_func(trace, 1500, seed, spread)
    assert misses(wander, np.zeros(4000), 1500, seed, spread, cache=cache) == plain_lru(iter(trace), cache)


@njit
def walk(x, stride, passes):
    total = 0.0
    for _ in range(passes):
        for k in range(0, len(x), stride):
            total += x[k]
    return total


def test_streams_and_strides():
    assert misses(walk, np.ones(80_000), 1, 2) == (20_000, 20_000)
    assert misses(walk, np.ones(80_000), 16, 1) == (5000, 5000)
    assert misses(walk, np.ones(4000), 1, 3) == (1500, 500)
    assert misses(walk, np.ones(512), 1, 3) == (64, 64)
    # Nine lines that lie 512 bytes apart share one of L1's sets, which holds eight.
    assert misses(walk, np.ones(9 * 64), 64, 10) == (90, 9)
    assert misses(walk, np.ones(8 * 64), 64, 10) == (8, 8)


@njit
def product(a, b, c, inner, block):
    n = len(a)
    for i0 in range(0, n, block):
        for j0 in range(0, n, block):
            for k0 in range(0, n, block):
                for p in range(block):
                    for q in range(block):
                        for r in range(block):
                            i, j, k = (p, q, r) if inner == "k" else (p, r, q) if inner == "j" else (r, p, q)
                            c[i0 + i, j0 + j] += a[i0 + i, k0 + k] * b[k0 + k, j0 + j]


def test_matrix_products():
    """A line has 8 elements, and no column fits. So an iteration misses 1/8 for each row, and 1 for each column."""
    n = 96
    matrices = np.ones((n, n)), np.ones((n, n)), np.zeros((n, n))
    tiny = Cache(sizes=512, ways=8)
    for inner, expected in {"j": 1 / 4, "k": 9 / 8, "i": 2}.items():
        assert misses(product, *matrices, inner, n, cache=tiny)[0] / n**3 == pytest.approx(expected, rel=0.05)
    # Blocks of 8 × 8 fetch 8 lines of a and 8 of b for 512 iterations, and c once.
    assert misses(product, *matrices, "k", 8, cache=Cache(sizes=4096, ways=64)) == (n**3 // 32 + n**2 // 8,)


@njit
def with_temporaries(rows, kept):
    for k in range(len(rows)):
        difference = rows[k] - rows[0]
        kept[k % len(kept)] = np.ones(8 + k % 50) * difference.sum()


def test_the_same_call_gives_the_same_figures_wherever_its_arrays_lie():
    direct_mapped = Cache(sizes=(2**11, 3 * 2**12), ways=1)
    add = numba.vectorize(lambda a, b: a + b)
    found, litter = set(), []

    def program(rows):
        kept = numba.typed.List([np.ones(3), np.ones(5), np.ones(7)])
        for _ in range(3):
            with_temporaries(add(rows[:, ::2], rows[:, 1::2].astype(np.int32)), kept)
            litter.append(np.empty(len(litter) * 37 % 5000))

    for skip in range(6):
        found.add(misses(program, np.ones(200 * 24 + 8)[skip:][: 200 * 24].reshape(200, 24), cache=direct_mapped))
    assert len(found) == 1


def test_a_temporary_array_stays_in_the_cache_and_a_new_one_is_cold():
    distances = njit(lambda rows: sum([((row - 1) ** 2).sum() for row in rows]))
    assert misses(distances, np.ones((1000, 16))) == (2004, 2004)  # the rows, and two temporaries of two lines
    assert misses(lambda: [walk(np.ones(80), 1, 1) for _ in range(5)]) == (50, 50)
    x = np.ones(160)
    assert misses(lambda: [walk(part, 1, 1) for part in (x[:80], x[80:], x, x[::-1])]) == (20, 20)
    made = njit(lambda n: np.ones(n))
    assert misses(lambda: walk(made(80), 1, 1)) == (10, 10)


TABLE = np.ones(800)


@numba.guvectorize(["(float64[:], float64[:])"], "(n)->(n)")
def doubled(x, out):
    for k in range(len(x)):
        out[k] = 2 * x[k]


@pytest.mark.parametrize(
    ("function", "lines"),
    [
        (njit(lambda x: x.copy()), 200),
        (njit(lambda x: x @ x), 100),
        (njit(lambda x: x.reshape(100, 8) @ x[:8]), 113),
        (njit(lambda x: TABLE.sum() + x[0]), 101),
        (numba.vectorize(lambda x: -x), 200),
        (lambda x: doubled(x.reshape(400, 2)), 200),
        (numba.stencil(lambda a: a[-1] + a[1]), 200),
    ],
)
def test_every_kind_of_access_is_seen(function, lines):
    assert misses(function, np.ones(800), cache=Cache(sizes=2**20)) == (lines,)


def test_misses_by_line_and_in_nested_blocks():
    with counting() as outer, counting(cache=SMALL) as cost, counting() as inner:
        walk(np.ones(4000), 1, 2)
        with pytest.raises(InputError, match="one cache is simulated at a time"), counting(cache=SMALL):
            pass
    missing = cost.by_line.query("misses_L1 > 0")
    assert missing[["line", "misses_L1", "misses_L2"]].to_numpy().tolist() == [[line_of(walk, "+="), 1000, 500]]
    assert "1,000 in L1, 500 in L2" in repr(cost)
    assert outer.misses == inner.misses == () and outer.flops == inner.flops == cost.flops == 8000


def test_profile_gives_each_instruction_its_traffic():
    graph, model = awkward_graph(3000, 9000), GNN(tol=0, max_iter=3)

    def table(cache):
        return profile(model, graph, np.ones(3000), 2, cache=cache).query("epoch == 2").set_index("instruction")

    plain, small, large = table(None), table(Cache(sizes=2**15)), table(Cache(sizes=(2**15, 2**26)))
    assert "memory_bytes" not in plain and small["bytes_read"].equals(plain["bytes_read"])
    assert small["memory_bytes"].equals(table(Cache(sizes=2**15))["memory_bytes"])
    assert large.loc["transition", "memory_bytes"] < 1000  # only the few small arrays that each epoch makes anew
    states = 3000 * 8 * 4
    assert 3 * 2 * states < small.loc["transition", "memory_bytes"] < small.loc["transition", "bytes_read"]


def test_this_machines_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module.sys, "platform", "linux")
    monkeypatch.setattr(cache_module, "_LINUX", tmp_path)
    with pytest.raises(InputError, match="does not describe its caches"):
        Cache()
    for k, values in enumerate([("Data", "48K", 12), ("Instruction", "32K", 8), ("Unified", "1280K", 20)]):
        (tmp_path / f"index{k}").mkdir()
        for name, value in zip(("type", "size", "ways_of_associativity", "coherency_line_size"), (*values, 64)):  # noqa: B905
            (tmp_path / f"index{k}" / name).write_text(f"{value}\n")
    assert Cache() == Cache(sizes=(48 * 1024, 1280 * 1024), line=64, ways=(12, 20))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sizes": ()}, "1 to 4 levels"),
        ({"sizes": (1000,)}, "L1 must be a multiple of line × ways"),
        ({"sizes": (2**15, 2**40)}, "L2 must be at most"),
        ({"sizes": (2**15, 0)}, "whole number"),
        ({"sizes": "32K"}, "whole number"),
        ({"sizes": (48 * 64,), "line": 48}, "power of two"),
        ({"sizes": (2**15, 2**20), "ways": (8, 8, 8)}, "as many ways"),
    ],
)
def test_bad_caches(arguments, message):
    with pytest.raises(InputError, match=message):
        Cache(**arguments)


def test_a_cache_that_is_no_cache():
    with pytest.raises(InputError, match="must be a Cache"), counting(cache=True):
        pass
