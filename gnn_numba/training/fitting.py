"""One call of `GNN.fit`: from its arguments to a `Trainer`, and that trainer's run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import storage
from gnn_numba._arrays import row_numbers
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.labels import PARTS
from gnn_numba.data.splits import Splitter
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.kernels.progress import Bar
from gnn_numba.training import checkpoint, second_compiler
from gnn_numba.training.arguments import Data, Monitoring, Request
from gnn_numba.training.checkpoint import Checkpoint
from gnn_numba.training.loaders import make_loaders, pieces_of, warn_of_a_single_piece
from gnn_numba.training.own_loss import needs_y, wants
from gnn_numba.training.problem import Part, Problem, with_encoding
from gnn_numba.training.seen import Seen, keys_of
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.supervision import Supervision
from gnn_numba.training.target_checks import check_targets, target_range
from gnn_numba.training.trainer import Trainer

Keep = Callable[[Snapshot], None]
"""A callback that stores the model as training has left it, such as `GNN._keep`."""


def fit(request: Request, keep: Keep) -> pd.DataFrame:
    """Train, and return the history. `keep` is given the trained model, also after Ctrl-C."""
    request.check()
    model, data, settings, monitoring = request
    with reserving_checkpoint(monitoring):
        checkpoint.check_replaceable(monitoring, settings.epochs)
        model = with_encoding(checkpoint.as_it_ran(model, monitoring), data.graph)
        parts = parts_of(model, data)
        problem = Problem(having_seen(model, parts), parts, has_own_loss=data.loss is not None)
        if checkpoint.began_without_units(monitoring):
            problem.units = None
        versions = () if monitoring.checkpoint is None else checkpoint.versions_in_use(monitoring)
        hashes = {version: problem.fingerprint(version) for version in versions}
        if learns_values(request, problem):
            check_targets(problem, *target_range(problem))
        if settings.class_weight is not None:
            problem.weigh_classes(settings.class_weight, problem.class_counts())

        problem = problem.in_training_units()
        pieces = pieces_of(problem, settings.batch_size)
        warn_of_a_single_piece(pieces)
        with nullcontext() if monitoring.accountant else second_compiler.on_a_cold_cache(problem.jobs()[0]):
            device = monitoring.accountant.device if monitoring.accountant else None
            loaders = make_loaders(problem, pieces, settings.batch_size, data.loss, device)
            trainer = Trainer(settings, loaders, monitoring.accountant)
            run_epochs(problem, trainer, _saver_of(hashes, trainer, request), monitoring, keep)
    trainer.report()
    return trainer.table()


def _saver_of(hashes: dict[int, str], trainer: Trainer, request: Request) -> Checkpoint | None:
    """The run's checkpoint, if it has one. Under `resume`, the trainer is restored from it."""
    monitoring = request.monitoring
    if monitoring.checkpoint is None:
        return None
    saver = Checkpoint(monitoring.checkpoint, trainer, hashes, has_own_loss=request.data.loss is not None)
    if monitoring.resume:
        saver.restore()
    return saver


def run_epochs(
    problem: Problem, trainer: Trainer, saver: Checkpoint | None, monitoring: Monitoring, keep: Keep
) -> None:
    """Step the trainer until it is done or the callback stops it, and then `keep` its weights."""
    architecture = problem.architecture
    hidden = None if monitoring.progress is None else not monitoring.progress  # None leaves it to the terminal
    bar = Bar(total=trainer.settings.epochs, initial=len(trainer.history), unit="epoch", disable=hidden, leave=False)
    stop = False
    contraction = None
    try:
        while not (trainer.done or stop):
            record = trainer.step()
            if monitoring.callback is not None:
                latest = trainer.device.host(trainer.parameters.weights)
                keep(problem.result(architecture.unflatten(latest), trained=True))
                row = pd.Series({name: record[name] for name in trainer.columns}, dtype=object)
                stop = bool(monitoring.callback(row))
            if saver is not None:
                saver.save_if_due(last=stop)
            if not bar.disable:
                bar.set_postfix_str(f"loss {record.loss:.4g}", refresh=False)
                bar.update()
        if saver is None or saver.first_version > 1:  # a run that release 0.1 began ends under its rules
            trainer.score_last_weights()  # after the last checkpoint, from which a longer run may go on
        contraction = trainer.finish()
    finally:
        weights = trainer.weights()
        has_moved = bool((weights != architecture.flatten(problem.weights())).any())
        result = problem.result(architecture.unflatten(weights), trained=has_moved)
        keep(replace(result, contraction=contraction or result.contraction))
        bar.close()


def reserving_checkpoint(monitoring: Monitoring) -> AbstractContextManager[None]:
    """Keep other runs from the checkpoint, if there is one."""
    return nullcontext() if monitoring.checkpoint is None else storage.reserved(monitoring.checkpoint)


def with_its_own_targets(model: Snapshot, data: Data) -> tuple[Snapshot, Data]:
    """Take from a `Dataset` what the caller has left open: the targets, the readout, and the parts of its split."""
    dataset = data.graph
    if not (isinstance(dataset, Dataset) and dataset.target_columns):
        return model, data
    if dataset.per_graph and model.options.readout is None and model.weights is None:
        model = model.with_options({"readout": "mean"})
    if data.y is None and (data.loss is None or needs_y(data.loss)):
        data = replace(data, y=dataset.targets(model.head.task if model.head else model.options.task)[0])
    own = dataset.split
    if data.train is not None or data.y is None or own is None or (own < 0).all():
        return model, data
    given = Supervision.of(dataset.structure, data.y, None, "y", model.options)
    if len(own) != (len(dataset.graph_ids) if model.options.readout else len(dataset.node_ids)):
        return model, data
    known = np.isin(np.arange(len(own)), given.rows)
    split = Splitter(dataset, np.asarray(data.y), known, model.options.seed).single()
    if data.validation_data is None and data.validation is None:
        data = replace(data, validation=split.validation if split.validation.any() else None)
    else:  # the caller's validation leaves all of the data's training part
        train = split.train | (split.validation & (own != PARTS.index("validation")))
        if data.validation_data is None:
            train[row_numbers("validation", data.validation, len(own), "row")] = False
        split = replace(split, train=train)
    if model.encoding is None and model.head is None:
        model = replace(model, encoding=dataset.fit_encoding(split.nodes_to_learn_from(dataset)))
    return model, replace(data, train=split.train)


def having_seen(model: Snapshot, parts: list[Part]) -> Snapshot:
    """The model with a record of these rows, if it can read a `Dataset` and so be scored on one."""
    supervised = [(part.graph, part.supervision) for part in parts if part.supervision and part.supervision.values.size]
    if model.encoding is None or len(supervised) < len(parts):
        return model
    keys = [keys_of(graph, bool(model.options.readout), each.rows, each.values) for graph, each in supervised]
    return replace(model, seen=Seen.of(keys, model.seen))


def learns_values(request: Request, problem: Problem) -> bool:
    """Whether this is a regression under a built-in loss, with any epochs to run."""
    return request.settings.epochs > 0 and request.data.loss is None and problem.head.classes is None


def parts_of(model: Snapshot, data: Data, may_be_empty: bool = False) -> list[Part]:
    """The part to train on, and any to validate on. If they `may_be_empty`, a graph of None has no nodes."""

    def part(graph: Graph | Dataset | None, y: ArrayLike | None, rows: ArrayLike | None, name: str) -> Part:
        if graph is None and may_be_empty:
            return Part(Graph([], np.zeros((0, 0))), Supervision(np.zeros(0, np.int32), np.zeros(0)))
        if graph is None or (y is None and (data.loss is None or needs_y(data.loss))):
            raise InputError(f"the {name} data needs a graph and y, or a Dataset with targets")
        return Part.of(model, graph, y, rows, name)

    if data.validation_data is not None:
        if not isinstance(data.validation_data, tuple | list) or len(data.validation_data) != 2:
            raise InputError("validation_data must be a pair (graph, y)")
        other_graph, other_y = data.validation_data
        return [
            part(data.graph, data.y, data.train, "train"),
            part(other_graph, other_y, data.validation, "validation"),
        ]
    if data.validation is None:
        return [part(data.graph, data.y, data.train, "train")]
    if data.y is None and data.loss is not None and not wants(data.loss, has_y=False):
        raise InputError(
            "a loss of the outputs alone cannot tell validation rows from the others: give it an argument `rows`, or "
            "pass y, or validation_data"
        )
    held_out = part(data.graph, data.y, data.validation, "validation")
    train = _rows_outside(held_out, model, data.y) if data.train is None else data.train
    encoded = held_out.graph if held_out.graph.num_nodes else data.graph  # so that both parts have one graph
    return [part(encoded, data.y, train, "train"), held_out]


def _rows_outside(held_out: Part, model: Snapshot, y: ArrayLike | None) -> np.ndarray:
    """A mask of the rows that are not held out, and of which y knows anything."""
    assert held_out.supervision is not None
    rows = np.ones(held_out.graph.num_graphs if model.options.readout else held_out.graph.num_nodes, bool)
    rows[held_out.supervision.rows] = False
    if np.ma.isMaskedArray(y):
        rows &= ~np.ma.getmaskarray(y).reshape(len(rows), -1).all(1)
    return rows
