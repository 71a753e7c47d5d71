"""Train on a random graph of the given number of nodes and ten times as many arcs, and print time and memory.

python -m tests.benchmarks.large_graph 5000000
"""

import resource
import sys

import numpy as np

from gnn_numba import GNN, Graph

if __name__ == "__main__":
    nodes, rng = int(sys.argv[1]), np.random.default_rng(0)
    arcs, labels = rng.integers(nodes, size=(2, 10 * nodes)), rng.standard_normal((nodes, 4), np.float32)
    history = GNN(tol=0, max_iter=10).fit(Graph(arcs, labels), rng.standard_normal(nodes, np.float32), epochs=3)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux counts in KiB
    print(f"{1e8 * history['seconds'][1:].mean() / nodes:.0f} ns an arc and epoch; peak {peak / 1e9:.1f} GB")
