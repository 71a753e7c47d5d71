"""When launches use Numba's pool of threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gnn_numba import GNN
from tests.support import assert_same_weights, awkward_graph, python

PROGRAM = """
import numba, numpy as np
from concurrent.futures import ThreadPoolExecutor
from gnn_numba import GNN
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.launches import tiled
from tests.support import awkward_graph

@tiled(panels=0)
def note_thread(tile, threads):
    threads[tile.chunk] = numba.get_thread_id()

def pool_is_used(rows):
    device, threads = CpuDevice("float32"), np.zeros(64, np.int64)
    device.run(note_thread, device.plan(rows), device.work(device.zeros((500,)), 1, rows), threads)
    return bool(threads.any())

print(numba.get_num_threads(), pool_is_used(10_000), pool_is_used(1_000_000))
numba.set_num_threads(1)
from gnn_numba.kernels.cpu import launches
print(launches.least_work() > 10**15)
numba.set_num_threads(2)

graph = awkward_graph(20_000, 300_000)
def fit(_):
    return GNN(aggregation="mean").fit(graph, graph.node_labels[:, 0], epochs=2)["loss"].tolist()
with ThreadPoolExecutor(3) as pool:
    print(list(pool.map(fit, range(3))) == [fit(0)] * 3)
"""


@pytest.mark.slow
def test_the_fallback_pool_gets_only_large_work_and_is_safe_from_several_threads():
    out = python("-c", PROGRAM, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="2")
    assert out.split() == ["2", "False", "True", "True", "True"]


TRAIN = """
import hashlib
from gnn_numba import GNN
from tests.support import VARIANTS, awkward_graph
graph = awkward_graph(3000, 12000, 2, 1, graphs=7, hub=20)
others = [("nonlinear", "factored", solver) for solver in ("gauss-seidel", "anderson", "plain")]
others += [("linear", "table", "gauss-seidel")]
others += [("positional", "packed", "anderson"), ("linear", "streamed", "gauss-seidel")]
for kind, schedule, solver in [(*variant, "auto") for variant in VARIANTS] + others:
    model = GNN(kind, schedule=schedule, solver=solver, mu=0.3, max_iter=200)
    history = model.fit(graph, graph.node_labels[:, 0] * graph.in_degree, epochs=25, optimizer="adam")
    assert kind == "linear" or history.t_r.any()
    print(hashlib.sha256(b"".join(w.tobytes() for w in model.get_weights().values())).hexdigest())
"""


@pytest.mark.slow
def test_weights_do_not_depend_on_the_thread_count():
    one, two, three = (python("-c", TRAIN, NUMBA_NUM_THREADS=count) for count in "123")
    assert one == two == three and len(one.split()) == 12


def test_threads_can_train_at_once():
    graph = awkward_graph(2000, 6000)

    def train(_):
        model = GNN()
        model.fit(graph, graph.node_labels[:, 0], epochs=10)
        return model.get_weights()

    with ThreadPoolExecutor(3) as pool:
        for weights in pool.map(train, range(3)):
            assert_same_weights(weights, train(0))


FORKED = """
import multiprocessing
from gnn_numba import GNN
from tests.support import awkward_graph
graph = awkward_graph(5000, 20000)
def train(seed):
    return GNN(seed=seed).fit(graph, graph.node_labels[:, 0], epochs=3)["loss"].tolist()
expected = [train(0), train(1)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(train, [0, 1]).get(120) == expected)
"""


@pytest.mark.slow
def test_a_pool_forked_after_a_fit_gives_the_same_results():
    assert python("-c", FORKED) == "True\n"
