"""Epochs, the penalty and a first fit, beside those of an earlier release. Some need ../shared/data.

    python -m tests.benchmarks.epochs [--against REF] [--turns N] [WORK ...]

The two trees take turns, each in a new process. A ratio is the release's figure ÷ ours, as the median (range) of the
turns. Epochs run on as many threads as NUMBA_NUM_THREADS gives.
"""

import argparse
import cProfile
import json
import os
import pstats
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

DATA = Path(__file__).parents[3] / "shared" / "data"
SHAPES = {  # nodes, arcs, s, hi, the size of a label, epochs
    "small": (3_000, 9_000, 5, 5, 2, 1000),
    "large": (100_000, 800_000, 8, 16, 4, 8),
    "wide": (20_000, 160_000, 32, 64, 16, 6),
}
STILL = {"optimizer": "sgd", "learning_rate": 0.0, "progress": False}

# What follows runs in either tree, so it uses only what the other has too.


def random_task(nodes, arcs, labels):
    import numpy as np

    from gnn_numba import Graph

    rng = np.random.default_rng(0)
    graph = Graph(rng.integers(nodes, size=(2, arcs)), rng.normal(size=(nodes, labels)).astype(np.float32))
    return graph, rng.normal(size=nodes)


def public_task(name):
    import numpy as np

    from gnn_numba import Graph

    arrays = dict(np.load(DATA / f"{name}.npz"))
    graph = Graph(arrays["edge_index"], arrays["x"].astype(np.float32), graph_index=arrays.get("batch"))
    return graph, arrays["y"], arrays["train_mask"]


def fixed_epoch(name):
    """Ten steps in each loop, at the initial weights."""
    from gnn_numba import GNN

    nodes, arcs, s, hi, labels, epochs = SHAPES[name]
    model = GNN(state_dim=s, hidden=(hi,), output_hidden=(hi,), tol=0, max_iter=10)
    return model.fit(*random_task(nodes, arcs, labels), epochs=epochs, **STILL)["seconds"][1:].median()


def default_epoch():
    """A default fit on 3,400 nodes in 188 molecules."""
    from gnn_numba import GNN, read

    dataset = read(DATA / "MUTAG")
    history = GNN(readout="mean").fit(dataset.graph(), dataset.targets()[0], epochs=600, progress=False)
    return history["seconds"][1:].mean()


def batched_epoch():
    """A wide model, in batches."""
    from gnn_numba import GNN

    model = GNN(state_dim=16, hidden=(64,), output_hidden=(32,), readout="mean")
    settings = {"optimizer": "adam", "learning_rate": 0.005, "batch_size": 55, "weight_decay": 0.1}
    return model.fit(*public_task("PROTEINS"), epochs=30, progress=False, **settings)["seconds"][1:].mean()


def ordinary(name):
    """An epoch of a default fit, with all that the fit does around it, and predictions by the trained model."""
    from gnn_numba import GNN, Graph, read

    dataset = read(DATA / name)
    graph, (y, known) = dataset.graph(), dataset.targets()
    for epochs in (2, 100):
        model, start = GNN(readout="mean" if dataset.per_graph else None), time.perf_counter()
        model.fit(graph, y, known, epochs=epochs, progress=False)
    epoch = (time.perf_counter() - start) / epochs
    arrays = graph.edge_index, graph.node_labels, graph.arc_labels, graph.graph_index
    calls = {"predict": lambda: model.predict(Graph(*arrays)), "predict again": lambda: model.predict(graph)}
    return {"epoch": epoch} | {name: min(timeit.repeat(call, number=1, repeat=50)) for name, call in calls.items()}


def penalty():
    """The two instructions' seconds in a training of 400 epochs on minesweeper."""
    from gnn_numba import GNN

    task, settings = public_task("minesweeper"), {"weight_decay": 0.1, "progress": False}
    GNN().fit(*task, epochs=50, **settings)  # loads the kernels
    with cProfile.Profile() as profiler:
        GNN().fit(*task, epochs=400, **settings)
    seconds = dict.fromkeys(PENALTY, 0.0)
    for (file, _, name), (_, _, _, with_callees, _) in pstats.Stats(profiler).stats.items():
        if name in PENALTY and "engine" in Path(file).parts:
            seconds[name] += with_callees
    return seconds | {"seconds": sum(seconds.values())}


def first_fit():
    """The whole job, from the import on. The caller has given it an empty cache."""
    start = time.perf_counter()
    from gnn_numba import GNN

    graph, y = random_task(3_000, 9_000, 2)
    model = GNN()
    model.fit(graph, y > 0, epochs=20, progress=False)
    model.predict(graph)
    return time.perf_counter() - start


def spatial():
    """A whole fit of 20 epochs on 500,000 points in a square, in no order, each with arcs from its 8 nearest."""
    import numpy as np
    from scipy.spatial import KDTree

    from gnn_numba import GNN, Graph

    points = np.random.default_rng(0).random((500_000, 2), np.float32)
    nearest = KDTree(points).query(points, 9, workers=-1)[1][:, 1:].astype(np.int32)
    edge_index = np.array([nearest.ravel(), np.arange(len(points), dtype=np.int32).repeat(8)])
    for nodes in (140_000, len(points)):  # the first loads the kernels
        arcs = edge_index[:, edge_index.max(0) < nodes]
        start = time.perf_counter()
        GNN().fit(Graph(arcs, points[:nodes]), np.sin(9 * points[:nodes, 0]), epochs=20, progress=False)
    return time.perf_counter() - start


def gpu_host():
    """An epoch on the idle emulator, whose kernels do nothing: 20,000 nodes, 100,000 arcs, ten steps in each loop."""
    from gnn_numba import GNN

    model = GNN(backend="cuda", tol=0, max_iter=10)
    return model.fit(*random_task(20_000, 100_000, 3), epochs=100, progress=False)["seconds"][1:].median()


ORDINARY = ("MUTAG", "subgraph-15-7", "minesweeper.npz", "PROTEINS.npz", "tolokers.npz")
PENALTY = ("column_norms", "penalty_gradient")
WORK = {name: lambda name=name: fixed_epoch(name) for name in SHAPES} | {"first fit": first_fit, "spatial": spatial}
if DATA.is_dir():
    WORK |= {"MUTAG": default_epoch, "batches": batched_epoch, "penalty": penalty}
    WORK |= {f"ordinary {name}": lambda name=name: ordinary(name) for name in ORDINARY}
if "NUMBA_CUDA_DRIVER" in os.environ:  # under tests.cuda.emulator
    WORK = {"gpu host": gpu_host}


def measure(name):
    """The figures of one piece of work, with the peak memory of this process or of any that it started."""
    import resource

    found = WORK[name]()
    status = Path("/proc/self/status").read_text()
    own_peak = int(status.partition("VmHWM:")[2].split()[0])
    peak = max(own_peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    return (found if isinstance(found, dict) else {"seconds": found}) | {"peak kB": peak}


def in_tree(folder, name):
    with tempfile.TemporaryDirectory() as empty:
        cache = {"NUMBA_CACHE_DIR": empty} if name == "first fit" else {}
        command = [sys.executable, "-P", __file__, "--measure", name]
        return json.loads(subprocess.check_output(command, env=os.environ | cache | {"PYTHONPATH": str(folder)}))


def compare(name, trees, turns):
    if name != "first fit":
        for tree in trees:  # fills the cache, as compiling would raise the peak memory
            in_tree(tree, name)
    pairs = [[in_tree(tree, name) for tree in trees] for _ in range(turns)]
    for figure in pairs[0][0]:
        ratios = [old[figure] / new[figure] for old, new in pairs]
        then, now = (statistics.median(each[figure] for each in side) for side in zip(*pairs, strict=True))
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name}, {figure}: {spread}, from {then:.4g} to {now:.4g}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="*", metavar="WORK", help=f"any of: {', '.join(WORK)}")
    parser.add_argument("--against", default="380d785", metavar="REF")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.measure)))
        return
    from tests.benchmarks.check import ROOT, exported

    for name in args.work or WORK:
        compare(name, (exported(args.against), ROOT), args.turns)


if __name__ == "__main__":
    main()
