"""One call of `GNN.fit`: from its arguments to a `Trainer`, and that trainer's run."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from gnn_numba.data import storage
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.encoding import Encoding
from gnn_numba.engine.team import ALONE, Team
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.training import checkpoint
from gnn_numba.training.problem import Part, Problem
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import Supervision, check_scale
from gnn_numba.training.trainer import Accountant, Settings, Trainer


@dataclass(frozen=True)
class Data:
    """The arguments of `GNN.fit` that say what to learn from."""

    graph: Graph | Dataset | None
    y: ArrayLike | None
    train: ArrayLike | None = None
    validation: ArrayLike | None = None
    validation_data: tuple[Graph | Dataset | None, ArrayLike | None] | None = None
    local: bool = False


@dataclass(frozen=True)
class Running:
    """The arguments of `GNN.fit` that do not change its result."""

    checkpoint: storage.PathLike | None = None
    resume: bool = False
    progress: bool | None = None
    team: Team = ALONE
    accountant: Accountant | None = None


def with_encoding(model: Snapshot, graph: object) -> Snapshot:
    """A model that has seen no targets yet takes over the encoding of its training data."""
    if model.encoding is not None or model.head is not None:
        return model
    encoding = graph.fit_encoding() if isinstance(graph, Dataset) else getattr(graph, "encoding", None)
    return replace(model, encoding=encoding) if isinstance(encoding, Encoding) else model


def _parts(model: Snapshot, data: Data, may_be_empty: bool) -> list[Part]:
    def part(graph: Graph | Dataset | None, y: ArrayLike | None, rows: ArrayLike | None, name: str) -> Part:
        if graph is None and may_be_empty:
            return Part(Graph([], np.zeros((0, 0))), Supervision(np.zeros(0, np.int32), np.zeros(0)))
        if graph is None or y is None:
            raise InputError(f"the {name} data needs a graph and y; a Dataset has its own in dataset.targets()")
        return Part.of(model, graph, y, rows, name)

    if (other := data.validation_data) is not None:
        if not isinstance(other, tuple | list) or len(other) != 2:
            raise InputError("validation_data must be a pair (graph, y)")
        return [part(data.graph, data.y, data.train, "train"), part(other[0], other[1], data.validation, "validation")]
    if data.validation is None:
        return [part(data.graph, data.y, data.train, "train")]
    held_out, train = part(data.graph, data.y, data.validation, "validation"), data.train
    if train is None and held_out.supervision is not None:
        train = np.ones(held_out.graph.num_graphs if model.options.readout else held_out.graph.num_nodes, bool)
        train[held_out.supervision.rows] = False
    return [part(held_out.graph if held_out.graph.num_nodes else data.graph, data.y, train, "train"), held_out]


def _check_targets(problem: Problem) -> None:
    supervision = problem.parts[0].supervision
    if problem.head.classes is None and supervision is not None:
        team, width = problem.team, problem.head.outputs
        y = supervision.values.astype(float).reshape(-1, width)
        ends = team.max(*(-y).max(0, initial=-sys.float_info.max), *y.max(0, initial=-sys.float_info.max))
        last = problem.architecture.flatten(problem.weights())[problem.architecture.last_layer("output")]
        with team.together():
            for k in range(width):
                name = "the targets in y" if width == 1 else f"the targets in column {k} of y"
                check_scale(name, -float(ends[k]), float(ends[width + k]), float(np.abs(last).max()))


def _prepare(
    problem: Problem, settings: Settings, running: Running, local: bool
) -> tuple[Trainer, checkpoint.Checkpoint | None]:
    team, path = problem.team, running.checkpoint
    with team.together():
        version = checkpoint.version_of(path) if path is not None and running.resume else storage.FORMAT_VERSION
    versions = {version, storage.FORMAT_VERSION} if path is not None or team.size > 1 else set()
    data = team.share(({each: problem.fingerprint(each) for each in versions}, problem.parts[0].graph.num_nodes))
    agreed = team.share((settings, path is None, running.resume, local, running.accountant is None))
    with team.together():
        if len(set(agreed)) > 1:
            raise InputError("all ranks must pass the same training settings to fit")
        if team.size > 1 and not local:
            if any(theirs != data[0] for theirs in data):
                raise InputError("the ranks were given different data; if each has its own graphs, pass local=True")
            problem.keep_own_share()
            data = data[:1]
        training, *held_out = problem.bind_supervised(running.accountant.device if running.accountant else None)
    trainer = Trainer(
        settings, training, held_out[0] if held_out else None, problem.head.classes is not None, running.accountant
    )
    if path is None:
        return trainer, None
    positions = problem.positions
    if positions is None:
        positions = sum(nodes for _, nodes in data[: team.rank]) + np.arange(problem.parts[0].graph.num_nodes)
    hashes = {each: " ".join(digests[each] for digests, _ in data) for each in versions}
    saver = checkpoint.Checkpoint(path, trainer, hashes, positions)
    with team.together():
        if running.resume:
            saver.restore()
    return trainer, saver


def fit(
    model: Snapshot, data: Data, settings: Settings, running: Running, keep: Callable[[Snapshot], None]
) -> pd.DataFrame:
    """Train, and return the history. `keep` is given the trained model, also after Ctrl-C."""
    team = running.team
    with team.or_abort(), team.own_cores():
        with team.together():
            if running.resume and running.checkpoint is None:
                raise InputError("resume=True needs checkpoint=, the file to go on from")
            if running.resume and running.checkpoint is not None:
                model = checkpoint.as_it_ran(model, running.checkpoint)
            local = team.size > 1 and data.local
            if local and model.encoding is None and isinstance(data.graph, Dataset):
                raise InputError("under local=True the ranks must share one encoding: set model.encoding on each")
            model = model if local else with_encoding(model, data.graph)
            parts = _parts(model, data, local)
            if settings.patience is not None and len(parts) == 1:
                raise InputError("patience needs validation rows or validation_data to watch")
        problem = Problem(model, parts, team)
        if settings.epochs:
            _check_targets(problem)
        trainer, saver = _prepare(problem, settings, running, data.local)
        hidden = True if team.rank or running.progress is False else None if running.progress is None else False
        bar = tqdm(total=settings.epochs, initial=len(trainer.history), unit="epoch", disable=hidden, leave=False)
        try:
            while not trainer.done:
                record = trainer.step()
                if saver is not None:
                    saver.save_if_due()
                if not bar.disable:
                    bar.set_postfix_str(f"loss {record.loss:.4g}", refresh=False)
                    bar.update()
        finally:
            moved = problem.architecture.flatten(problem.weights()) != (weights := trainer.weights())
            keep(problem.result(problem.architecture.unflatten(weights), trained=bool(moved.any())))
            bar.close()
    trainer.report()
    return trainer.table()
