"""`gnn-numba compile`: fill the cache of kernels ahead of time, as for an image or a cluster."""

import time
from argparse import Namespace
from collections.abc import Iterable
from concurrent.futures import as_completed
from itertools import product

import numpy as np

from gnn_numba import GNN, Graph
from gnn_numba.engine.schedules.factored import EXPONENTIALS_FROM
from gnn_numba.instrumentation.pages.folders import Rows
from gnn_numba.instrumentation.workloads import family_graph
from gnn_numba.options import KINDS
from gnn_numba.training.metrics import loss_of
from gnn_numba.training.problem import Problem
from gnn_numba.training.recipes import Choices
from gnn_numba.training.snapshot import Snapshot

from ..runner import Step, process_pool
from .common import note

_NODES = 500
_RARER_OPTIONS: tuple[Choices, ...] = (
    {"schedule": "table"},
    {"hidden": ()},
    {"solver": "gauss-seidel"},
    {"solver": "anderson"},
    {"dropout": 0.5, "output_activation": "tanh", "loss": "squared"},
)


def _graph() -> Graph:
    """One on which every schedule has all its kernels to run."""
    return family_graph("regular", _NODES, EXPONENTIALS_FROM, node_label_dim=2, arc_label_dim=1)


def compile_training(models: Iterable[Choices], counted: bool) -> Rows:
    """Train with each of these options for an epoch, under each loss and optimiser. As a `Step`, it gives no rows."""
    graph = _graph()
    classes = np.arange(_NODES) % 2
    for options in models:
        for y, optimizer in ((1.0 * classes, "rprop"), (classes, "adam"), (classes, "sgd")):
            model = GNN(**options)
            model.fit(graph, y, epochs=0)
            offending = model.with_options(mu=1e-4)  # so that the penalty's gradient has work
            offending.fit(graph, y, epochs=1, optimizer=optimizer, costs=counted, progress=False)
    return []


def compile_kind(kind: str, dtype: str, counted: bool) -> Rows:
    """Compile all that one kind of model can need in one precision: its ordinary kernels, or those that count."""
    usual: Choices = {"kind": kind, "dtype": dtype}
    compile_training([usual, *(usual | each for each in _RARER_OPTIONS)], counted)
    if not counted:
        _compile_prediction(GNN(**usual))
    return []


def _compile_prediction(model: GNN) -> None:
    """Reach the kernels that training does not: those of small graphs, of `vjp`, of `diagnose` and of the scores."""
    graph = family_graph("regular", 4, 8, node_label_dim=2, arc_label_dim=1)
    outputs, pullback = model.vjp(graph)
    pullback(outputs)
    model.diagnose(graph)
    for _ in range(2):  # a model that is used again takes another way
        model.predict(graph)
    for y in (np.arange(4.0), np.arange(4) % 2):
        problem = Problem.supervised(Snapshot(model.options), graph, y)
        loss_of(outputs, problem.targets[0])


def run(args: Namespace) -> None:
    start = time.monotonic()
    jobs = dict.fromkeys(product(args.kind or KINDS, args.dtype or ["float32"], sorted({False, args.costs})))
    pool = process_pool()
    try:
        futures = {pool.submit(Step(compile_kind, job)): job for job in jobs}
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            kind, dtype, counted = futures[future]
            note(args, f"{done} of {len(jobs)}: the {kind} model in {dtype}{', with counting' if counted else ''}")
    finally:
        pool.shutdown(cancel_futures=True)
    note(args, f"the kernels are ready, after {time.monotonic() - start:.0f} s")
