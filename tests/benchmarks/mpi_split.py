"""Time an epoch over one connected graph of 4 million arcs on one rank and on all, and compare their memory.

NUMBA_NUM_THREADS=1 mpiexec -n 2 python -m tests.benchmarks.mpi_split [FAMILY ...]

Memory is the peak that the arrays of `fit` take, the given graph or piece included.
"""

import sys
import tracemalloc

import numpy as np
from mpi4py import MPI

from gnn_numba import GNN, Graph
from gnn_numba.instrumentation.workloads import family_graph
from gnn_numba.parallel.mpi import MpiCommunicator
from gnn_numba.parallel.partition import cut_of, method, partition

NODES, ARCS, TURNS = 500_000, 4_000_000, 5


def run(arrays, traced, **more):
    tracemalloc.start() if traced else None
    graph = Graph(arrays[0], arrays[1], node_ids=arrays[2])
    history = GNN(tol=0, max_iter=10).fit(graph, arrays[1][:, 0], epochs=1 if traced else 4, progress=False, **more)
    found = tracemalloc.get_traced_memory()[1] if traced else history["seconds"][1:].mean()
    tracemalloc.stop()
    return found


def measure(family, world):
    graph = family_graph(family, NODES, ARCS, 4)
    owner = world.bcast(None if world.rank else partition(graph, world.size))
    arcs = graph.edge_index[:, owner[graph.edge_index[1]] == world.rank]
    ids = np.union1d(np.flatnonzero(owner == world.rank), arcs[0])
    piece, rows = (np.searchsorted(ids, arcs).astype(np.int32), graph.node_labels[ids], ids), []
    for traced in (*[False] * TURNS, True):
        alone = np.nan if world.rank else run((graph.edge_index, graph.node_labels, None), traced)
        MpiCommunicator(world).sleep_until_all_arrive()
        split = run(piece, traced, comm=world, local=True, owned=owner[ids] == world.rank)
        rows.append((alone, world.allreduce(split, MPI.MAX)))
    if world.rank == 0:
        low, median, high = np.quantile([alone / split for alone, split in rows[:-1]], [0, 0.5, 1])
        print(
            f"{family}, cut by {method()} with {cut_of(graph, owner).ghosts:,} ghosts: {median:.2f}x ({low:.2f} to "
            f"{high:.2f}), and {rows[-1][1] / rows[-1][0]:.0%} of one rank's memory"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("geometric", "random"):
        measure(name, MPI.COMM_WORLD)
