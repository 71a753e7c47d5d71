"""What each rank runs for `test_fitting.py`. Every rank compares itself with a single-process run."""

import sys

import numba
import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI

from gnn_numba import GNN, InputError, read
from gnn_numba.parallel.mpi import MpiCommunicator
from tests.support import VARIANTS, assert_close, assert_same_weights, awkward_graph

comm = MPI.COMM_WORLD
graph = awkward_graph(120, 300, 2, 1, graphs=6, hub=9)
values = np.random.default_rng(0).normal(size=120)
classes = np.array(["a", "b", "c"])[graph.graph_index % 3]


def compare(options, whole, mine=None, **more):
    single, shared = (GNN(**options, dtype="float64", mu=0.3, max_iter=200) for _ in range(2))
    expected = single.fit(*whole, epochs=20, **more)
    history = shared.fit(*mine or whole, epochs=20, comm=comm, local=mine is not None, **more)
    assert history[["itf", "itb", "t_r"]].equals(expected[["itf", "itb", "t_r"]])
    for name in history.columns.drop(["seconds", "converged"]):
        assert_close(history[name].to_numpy(), expected[name].to_numpy(), 1e-8, name)
    assert_same_weights(shared.get_weights(), single.get_weights(), 1e-8)


for kind, schedule in VARIANTS:
    compare({"kind": kind, "schedule": schedule}, (graph, values), validation=np.arange(0, 120, 7), optimizer="adam")
for solver in ("plain", "anderson", "gauss-seidel"):
    compare({"solver": solver}, (graph, values))
compare({"dropout": 0.3}, (graph, classes), batch_size=2, class_weight="balanced", validation=np.arange(0, 120, 7))
compare({}, (graph, None), loss=lambda o, rows: (((o[:, 0] - values[rows]) ** 2).sum(), 2 * (o[:, 0] - values[rows])))
compare({"readout": "mean"}, (graph, np.arange(6) % 3))
compare({}, (graph, values, graph.graph_index == 0))  # only one rank has supervised rows
compare({"readout": "sum"}, (graph.subgraph(graph.graph_index < 2), [1.0, 2.0]))  # a third rank has no graph

# Each rank passes its own graphs, with only some of the classes; the last rank has none.
keep = graph.graph_index % (comm.size - 1) == comm.rank
compare({"kind": "positional"}, (graph, classes), (graph.subgraph(keep), classes[keep]) if keep.any() else (None, None))

with pytest.raises(InputError, match="on rank 1: y has NaN at row 0"):
    GNN().fit(graph, values * (np.nan if comm.rank == 1 else 1), comm=comm, local=True)
with pytest.raises(InputError, match="pass local=True"):
    GNN().fit(graph, values + comm.rank, comm=comm)
nodes = pd.DataFrame({"id": range(4), "age": np.arange(4.5, 8) * comm.rank, "y": [0, 1, 0, 1], "split": "train"})
own = read(pd.DataFrame({"source": [0], "target": [1]}), nodes=nodes)
for encoding in (None, own.fit_encoding()):
    model = GNN()
    model.encoding = encoding
    with pytest.raises(InputError, match="must share one encoding"):
        model.fit(own, comm=comm, local=True)
with MpiCommunicator(comm).own_cores():
    assert comm.allreduce(numba.get_num_threads()) <= max(comm.size, int(sys.argv[1]))
if comm.rank == 0:
    print("agreed")
