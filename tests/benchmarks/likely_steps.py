"""How near `estimate` comes to it_f and it_b from sizes alone, on graphs 100 times as large as a model was trained on.

python -m tests.benchmarks.likely_steps
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from gnn_numba.instrumentation.workloads import FAMILIES, family_graph

from gnn_numba import GNN
from gnn_numba.experiments import generators
from gnn_numba.instrumentation import calibration, estimate

NODES = 300


def task(family, nodes):
    """A graph and its targets: the paper's subgraph matching, or the sum of a label over two hops."""
    if family == "subgraphs":
        return generators.subgraph_matching(nodes // 14, 14, 7, seed=1)
    graph = family_graph(family, nodes, 6 * nodes, 3, seed=nodes + 1)
    source, target = graph.edge_index
    one_hop = np.bincount(target, graph.node_labels[source, 0], nodes)
    return graph, np.tanh(0.3 * one_hop + 0.1 * np.bincount(target, one_hop[source], nodes))


def cases():
    models = ({}, {"aggregation": "mean"}, {"kind": "linear"}, {"penalty_weight": 100, "mu": 0.5})
    for family in (*FAMILIES, "subgraphs"):
        (small, y), (large, large_y) = task(family, NODES), task(family, 100 * NODES)
        sizes = {"nodes": large.num_nodes, "arcs": large.num_arcs}
        told = {"nothing": None, "its small graph": small} | ({"its family": family} if family in FAMILIES else {})
        for options in models:
            trained = GNN(max_iter=200, seed=1, **options)
            trained.fit(small, y, epochs=200)
            for tol, (name, given) in product((1e-1, 1e-3, 1e-5), told.items()):
                model = trained.with_options(tol=tol)
                guess = estimate(model, **sizes, family=given)
                real = model.fit(large, large_y, epochs=1).iloc[0]
                for loop in ("itf", "itb"):
                    steps, guessed = getattr(real, loop), getattr(guess, loop)
                    is_near = abs(guessed - steps) <= max(0.3 * steps, 2)
                    yield {"told": name, "family": family, "tol": tol, "loop": loop, "near": is_near}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    calibration.SHAPES = calibration.SHAPES[:2]  # the seconds are not looked at
    found = pd.DataFrame(cases())
    print("The share of the cases within 30% or 2 steps, by what `family` was given")
    print(found.pivot_table("near", "family", ["told", "loop"], margins=True).round(2).to_string())
    print(found.groupby("told")["near"].agg(["sum", "count"]))
