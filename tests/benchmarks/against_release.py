"""Default fits and a small prediction beside those of an earlier release. The fits need ../shared/data.

    python -m tests.benchmarks.against_release [REF]

The two trees take turns, a seed at a time. A ratio is the release's time ÷ ours, as the median over the seeds.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

DATA = Path(__file__).parents[3] / "shared" / "data"
EPOCHS = {"PROTEINS": 300, "clique-10-5": 600, "subgraph-15-7": 600, "cora": 100}
SEEDS = 3


def task(name):
    import numpy as np
    import pandas as pd

    from gnn_numba import Graph, read

    if (DATA / name).is_dir():
        nodes = pd.read_csv(DATA / name / "nodes.csv")
        return read(DATA / name).graph(), nodes["y"].to_numpy(), (nodes["split"] == "train").to_numpy(), None
    arrays = dict(np.load(DATA / f"{name}.npz"))
    graph = Graph(arrays["edge_index"], arrays["x"].astype(np.float32), graph_index=arrays.get("batch"))
    return graph, arrays["y"], arrays["train_mask"], "mean" if "batch" in arrays else None


def measure(name, seed):
    """Run in either tree, so it uses only what the first release had."""
    import numpy as np

    from gnn_numba import GNN, Graph

    if name == "predict":
        rng, model, around = np.random.default_rng(seed), GNN(seed=seed), np.arange(10)
        arcs = [[*around, *(around + 1) % 10], [*(around + 1) % 10, *around]]
        graphs = [Graph(arcs, rng.normal(size=(10, 2))) for _ in range(1003)]
        model.fit(graphs[0], rng.normal(size=10), epochs=50, progress=False)
        calls = timeit.repeat(lambda: model.predict(graphs.pop()), number=1, repeat=1003)
        return {"seconds": statistics.median(calls)}
    graph, y, train, readout = task(name)
    for epochs in (3, EPOCHS[name]):
        model, start = GNN(task="classification", readout=readout, seed=seed), time.perf_counter()
        history = model.fit(graph, y, train, epochs=epochs, progress=False)
    return {
        "seconds": time.perf_counter() - start,
        "loss": history["loss"].tolist(),
        "each": history["seconds"].tolist(),
    }


def in_tree(folder, name, seed):
    command = [sys.executable, "-P", __file__, "--measure", name, str(seed)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder)}))


def time_to(loss, fit):
    """How long a fit took to reach a loss, with all that it did outside its epochs."""
    reached = [epoch for epoch, found in enumerate(fit["loss"], 1) if found <= loss]
    return fit["seconds"] - sum(fit["each"][reached[0] :])


def spread(ratios):
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main(reference="6aad472"):
    from tests.benchmarks.check import ROOT, exported

    for name in ["predict", *(EPOCHS if DATA.is_dir() else ())]:
        pairs = [(in_tree(exported(reference), name, seed), in_tree(ROOT, name, seed)) for seed in range(SEEDS)]
        line = f"{name}: {spread([old['seconds'] / new['seconds'] for old, new in pairs])}"
        if name != "predict":
            both = [(old, new, max(min(old["loss"]), min(new["loss"]))) for old, new in pairs]
            losses = (statistics.median(min(fit["loss"]) for fit in fits) for fits in zip(*pairs, strict=True))
            line += " for {} epochs, with median lowest losses of {:.3g} then and {:.3g} now".format(
                EPOCHS[name], *losses
            )
            line += f"; {spread([time_to(loss, old) / time_to(loss, new) for old, new, loss in both])}"
            line += " to the lowest loss that both reach"
        print(line, flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        main(*sys.argv[1:])
