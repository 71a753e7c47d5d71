"""What each rank runs for `test_fitting.py`: one connected graph, cut among the ranks."""

import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

from gnn_numba import GNN, Graph, InputError
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.schedules import factored
from gnn_numba.graph import with_labels
from gnn_numba.instrumentation.estimates.projection import cut_for, halo_traffic
from gnn_numba.instrumentation.profiling import problem_of
from gnn_numba.parallel import partition
from tests.support import VARIANTS, assert_close, assert_same_weights, awkward_graph

comm, folder = MPI.COMM_WORLD, Path(sys.argv[1])
graph, y = awkward_graph(150, 500, 2, 1, hub=25), np.random.default_rng(0).normal(size=150)
if comm.size == 3:
    partition.method = lambda: "the fallback"


def model_of(**options):
    return GNN(**{"dtype": "float64", "mu": 0.2, "max_iter": 300, "solver": "plain", "state_dim": 3} | options)


def compare(options, mine=(graph, y), whole=None, tolerance=1e-9, **run):
    single, split = model_of(**options), model_of(**options)
    expected = single.fit(graph, y, epochs=8, optimizer="adam", **run if whole is None else whole)
    history = split.fit(*mine, epochs=8, optimizer="adam", comm=comm, **run)
    for name in expected.columns.drop(["seconds", "converged"] + ["itf", "itb"] * (tolerance > 1e-9)):
        assert_close(history[name].to_numpy(), expected[name].to_numpy(), tolerance, (options, name))
    assert_same_weights(split.get_weights(), single.get_weights(), 100 * tolerance)
    assert options.get("kind") == "linear" or expected["t_r"].any()


# The one supervised node leaves the other ranks without any.
for kind, schedule in VARIANTS:
    compare({"kind": kind, "schedule": schedule}, train=[7], validation=range(50))
compare({"hidden": (), "aggregation": "mean", "dropout": 0.2})
compare({"aggregation": "mean", "state_dim": 8})
for kind, schedule in VARIANTS:
    compare({"kind": kind, "schedule": schedule, "backward": "unrolled", "tol": 0, "max_iter": 3})
compare({"backward_steps": 2})
for solver in ("settling", "anderson"):
    compare({"solver": solver, "tol": 1e-11}, tolerance=1e-6)
# All ranks take the exponential form, or none does: their rows of P must mean the same.
with pytest.MonkeyPatch.context() as patch:
    for willing in (range(comm.size), [0]):
        patch.setattr(factored, "may_use_exponentials", lambda job, willing=willing: comm.rank in willing)
        compare({})

# Each rank passes only its own nodes, the arcs into them, and those arcs' sources.
owned = np.arange(150) % comm.size == comm.rank
arcs = owned[graph.edge_index[1]]
ids = np.union1d(np.flatnonzero(owned), graph.edge_index[0, arcs])[::-1]
piece = Graph(
    len(ids) - 1 - np.searchsorted(ids[::-1], graph.edge_index[:, arcs]),
    graph.node_labels[ids],
    graph.arc_labels[arcs],
    node_ids=ids,
)
for kind in ("nonlinear", "linear", "positional"):
    compare({"kind": kind}, (piece, np.where(owned, y, np.nan)[ids]), {}, local=True, owned=owned[ids])
# Labels that are far from unit size, in whose mean a ghost must not count twice, and masked targets.
gappy = np.ma.masked_array(y, np.arange(150) % 7 == 0)
raw, raw_piece = (with_labels(each, 100 * each.node_labels + 500, each.arc_labels) for each in (graph, piece))
for kind in ("nonlinear", "positional"):
    losses = model_of(kind=kind).fit(raw_piece, gappy[ids], epochs=3, comm=comm, local=True, owned=owned[ids])["loss"]
    assert_close(losses.to_numpy(), model_of(kind=kind).fit(raw, gappy, epochs=3)["loss"].to_numpy(), 1e-9)
# Rank 0 owns the nodes with the fewest arcs and many without any, for which alone "auto" would take another schedule.
thin = Graph(graph.edge_index, np.resize(graph.node_labels, (300, 2)), graph.arc_labels, node_ids=np.arange(300))
mine, wanted = np.where(thin.in_degree < 2, 0, 1) == comm.rank, np.resize(y, 300)
assert_close(
    model_of().fit(thin, wanted, epochs=3, comm=comm, local=True, owned=mine)["loss"].to_numpy(),
    model_of().fit(thin, wanted, epochs=3)["loss"].to_numpy(),
    1e-9,
)
with pytest.raises(InputError, match="owned more than once"):
    GNN().fit(piece, y[ids], comm=comm, local=True, owned=np.ones(len(ids), bool))
with pytest.raises(InputError, match="one connected graph.*gauss-seidel"):
    GNN(solver="gauss-seidel").fit(Graph([[0], [1]], [1, 2]), [1.0, 2.0], comm=comm)
GNN().fit(Graph([[0], [1]], [1, 2]), [1.0, 2.0], epochs=2, comm=comm)  # a third rank has no node

for options in ({}, {"schedule": "table"}, {"kind": "linear"}, {"backward": "unrolled"}, {"backward_steps": 2}):
    model = model_of(**options)
    row = model.fit(graph, y, epochs=2, comm=comm, costs=True).iloc[-1]
    job = Job.of(problem_of(model, graph, y).architecture, graph)
    expected = halo_traffic(job, cut_for(job, graph, comm.size), row["itf"], row["itb"])
    assert {name: (row[f"messages_{name}"], row[f"bytes_sent_{name}"]) for name in expected} == expected
    assert row["bytes_sent"] == sum(sent for _, sent in expected.values()) > 0

# A checkpoint of these ranks goes on in one process, and one of a single process on these ranks.
expected = model_of(solver="settling").fit(graph, y, epochs=6)["loss"].to_numpy()
for first, second in ((comm, None), (None, comm)):
    run = {"checkpoint": folder / f"run{first is None}", "resume": True}
    for ranks, epochs in ((first, 3), (second, 6)):
        if ranks or comm.rank == 0:
            history = model_of(solver="settling").fit(graph, y, epochs=epochs, comm=ranks, **run)
            assert_close(history["loss"].to_numpy(), expected[:epochs], 1e-6)
        comm.Barrier()
# Whole graphs, of which one has too few arcs for the schedule and the solver that the others get.
own = graph if comm.rank else Graph([[0], [1]], graph.node_labels, graph.arc_labels[:1])
for epochs in (2, 3):
    history = GNN().fit(own, y, epochs=epochs, comm=comm, local=True, checkpoint=folder / "mixed", resume=True)
    assert len(history) == epochs
if comm.rank == 0:
    print("agreed")
