"""One call of `GNN.fit`: check its arguments once, and then run the loop. Every other kind of run comes here too."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba import storage
from gnn_numba._arrays import row_numbers
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.labels import PARTS
from gnn_numba.data.splits import Splitter
from gnn_numba.engine.architecture import Weights
from gnn_numba.engine.protocols import ONE_PROCESS, Communicator
from gnn_numba.errors import DataWarning, InputError, option, warn
from gnn_numba.graph import Graph
from gnn_numba.kernels.progress import Bar
from gnn_numba.options import Options
from gnn_numba.training import second_compiler
from gnn_numba.training.checkpoint import Checkpoint, check_replaceable, rules_of, units_of
from gnn_numba.training.loaders import make_loaders
from gnn_numba.training.own_loss import LossFunction, needs_y, wants
from gnn_numba.training.problem import Part, Problem, targets_in, with_encoding
from gnn_numba.training.seen import Seen, keys_of
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import RANGES, Supervision
from gnn_numba.training.trainer import Rules, Settings, Trainer

_EPOCHS_TO_RENUMBER = 4
"""Renumbering the nodes takes as long as it saves in about two epochs."""
# Ratios between the sizes of a regression's targets and of its outputs
_HARD = 1e4
_HOPELESS = 1e18


@dataclass(frozen=True)
class Request:
    """A model and the arguments of `GNN.fit`, which describes them."""

    model: Snapshot
    graph: Graph | Dataset | None
    y: ArrayLike | None
    train: ArrayLike | None = None
    validation: ArrayLike | None = None
    validation_data: tuple[Graph | Dataset | None, ArrayLike | None] | None = None
    loss: LossFunction | None = None
    settings: Settings = Settings()
    checkpoint: storage.PathLike | None = None
    resume: bool = False
    progress: bool | None = False
    costs: bool = False
    callback: Callable[[pd.Series], object] | None = None
    rules: Rules = Rules()  # noqa: RUF009
    """Those of a run that has no checkpoint to go on from."""
    notes_rows: bool = False
    """Whether the model is to remember the rows that it has seen."""

    def with_loss(self, loss: str | LossFunction | None) -> "Request":
        """The request under the user's function, or under a name that replaces the model's option."""
        if loss is None or callable(loss):
            return replace(self, loss=loss)
        return replace(self, model=self.model.with_options({"loss": loss}))

    def check(self) -> None:
        """Refuse arguments that do not go together."""
        settings = self.settings
        if self.resume and self.checkpoint is None:
            raise InputError("resume=True needs checkpoint=, the file to go on from")
        if settings.patience is not None and self.validation is None and self.validation_data is None:
            raise InputError(f"{option('patience')} needs validation rows or validation_data to watch")
        if settings.min_improvement and settings.patience is None:
            raise InputError(f"{option('min_improvement')} needs {option('patience')}, the epochs that it may take")
        if settings.class_weight is not None and self.loss is not None:
            raise InputError(f"{option('class_weight')} applies to the built-in losses: weigh the rows in your own")
        if self.costs:
            check_countable(self.model.options)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function of a row of the history; got {self.callback!r}")


def check_countable(options: Options) -> None:
    """Refuse `costs=True` on a backend that cannot count."""
    if options.backend != "cpu":
        raise InputError(
            f"costs are counted on the CPU only: use {option('backend', 'cpu')}, which executes the same arithmetic"
        )


class Division:
    """How a job's data is divided among processes. This one process has it all; `parallel/` divides it among ranks."""

    comm: Communicator = ONE_PROCESS
    is_local = False
    """Whether each process was given only its own data."""

    def parts(self, request: Request) -> tuple[Snapshot, list[Part]]:
        """The data that this process was given, checked, and the model with the encoding by which it reads that."""
        model = with_encoding(request.model, request.graph)
        parts = parts_of(replace(request, model=model))
        return _having_seen(model, parts) if request.notes_rows else model, parts

    def divide(self, problem: Problem, request: Request, rules: Rules) -> str:
        """Leave the problem with this process's share. Returns a hash of all the data, if a checkpoint needs one."""
        return "" if request.checkpoint is None else problem.fingerprint(rules.hashes_classes_one_hot)

    def close(self, problem: Problem) -> None:
        """Free what the division holds."""


UNDIVIDED = Division()


def fit(request: Request, keep: Callable[[Snapshot], None], division: Division = UNDIVIDED) -> pd.DataFrame:
    """Train, and return the history. `keep` is given the model as training has left it, also after Ctrl-C.

    The history's losses are sums, so its `attrs["rows"]` gives the number of rows in each.
    """
    comm, path = division.comm, request.checkpoint
    with comm.aborting_on_error(), comm.own_cores(), ExitStack() as held:
        with comm.sharing_errors():
            rules = rules_of(path if request.resume else None, request.rules)
            request = _with_own_targets(request, rules, may_encode=not division.is_local)
            request.check()
            if path is not None and comm.rank == 0:
                held.enter_context(storage.reserved(path))
                if not request.resume:
                    check_replaceable(path, request.settings.epochs)
        if request.resume:
            comm.check_agreed(storage.holds_something(path or ""), f"to resume, every rank must be able to read {path}")
        problem = set_up(request, division, rules)
        data_hash = division.divide(problem, request, rules)
        problem = problem.in_training_units()
        if request.settings.epochs >= _EPOCHS_TO_RENUMBER and request.settings.batch_size is None:
            problem.renumber()

        accountant = None
        if request.costs:  # the one place where the model reaches up to the instrumentation
            from gnn_numba.instrumentation.metering import Accountant

            accountant = Accountant(problem.options.dtype)
        elif comm.size == 1:
            held.enter_context(second_compiler.on_a_cold_cache(problem.jobs()[0]))
        loaders = make_loaders(problem, request.settings.batch_size, accountant.device if accountant else None)
        trainer = Trainer(request.settings, *loaders, accountant=accountant)
        saver = None
        if path is not None:
            facts = {"a loss function": request.loss is not None, "data": data_hash}
            saver = Checkpoint(path, trainer, rules, facts, problem)
            with comm.sharing_errors():
                if request.resume:
                    saver.restore()

        try:
            _run_epochs(trainer, request, saver, lambda weights: keep(problem.result(weights, trained=True)))
            if rules.scores_last_weights:
                trainer.score_last_weights()  # after the last checkpoint, from which a longer run may go on
            trainer.check_last_weights()
        finally:
            weights = trainer.weights()
            has_moved = bool((weights != problem.architecture.flatten(problem.weights())).any())
            keep(problem.result(problem.architecture.unflatten(weights), trained=has_moved))
        division.close(problem)
    trainer.report()
    history = trainer.history.table()
    history.attrs["rows"] = {
        part: loader.rows for part, loader in zip(("training", "validation"), loaders, strict=False)
    }
    return history


def _run_epochs(trainer: Trainer, request: Request, saver: Checkpoint | None, keep: Callable[[Weights], None]) -> None:
    """Step the trainer until it is done, or until the callback of any rank stops it."""
    comm, parameters = trainer.comm, trainer.parameters
    shows = request.progress if comm.rank == 0 else False  # None leaves it to the terminal
    hides = None if shows is None else not shows
    stop = False
    with Bar(
        total=trainer.settings.epochs, initial=len(trainer.history), unit="epoch", disable=hides, leave=False
    ) as bar:
        while not (trainer.done or stop):
            record = trainer.step()
            if request.callback is not None:
                keep(parameters.architecture.unflatten(trainer.device.host(parameters.weights)))
                row = pd.Series(trainer.history.row(record), trainer.history.columns, dtype=object)
                stop = bool(comm.max(bool(request.callback(row)))[0])
            if saver is not None:
                saver.save_if_due(last=stop)
            if not bar.disable:
                bar.set_postfix_str(f"loss {record['loss']:.4g}", refresh=False)
                bar.update()


# From the arguments to a problem


def set_up(request: Request, division: Division = UNDIVIDED, rules: Rules = Rules()) -> Problem:  # noqa: B008
    """The model and its data, checked against each other. No kernel has run yet."""
    comm, settings, options = division.comm, request.settings, request.model.options
    defaults = {
        name: value for name, value in rules.defaults.items() if getattr(options, name) == getattr(Options, name)
    }
    model, parts = division.parts(replace(request, model=request.model.with_options(defaults)) if defaults else request)
    with comm.sharing_errors():
        problem = Problem(model, parts, comm=comm, own_loss=request.loss)
    with comm.sharing_errors():
        units = problem.units  # which all ranks compute now, while they still have all their data
        resumed = request.checkpoint if request.resume else None
        problem.units = units_of(resumed) if resumed and storage.holds_something(resumed) else units
    with comm.sharing_errors():
        if settings.class_weight is not None:
            problem.weigh_classes(settings.class_weight)
        if settings.epochs and request.loss is None and problem.head.classes is None:
            _check_targets(problem)
    return problem


def _with_own_targets(request: Request, rules: Rules, may_encode: bool) -> Request:
    """Take from a `Dataset` what the caller has left open: the targets, the readout, and the parts of its split."""
    model, dataset = request.model, request.graph
    if not (isinstance(dataset, Dataset) and dataset.target_columns):
        return request
    if dataset.per_graph and model.options.readout is None and model.weights is None:
        model = model.with_options({"readout": "mean"})
    if request.y is None and (request.loss is None or needs_y(request.loss)):
        request = replace(request, y=targets_in(dataset, model)[0])
        match request.validation_data:
            case (Dataset() as other, None) if other.target_columns:
                request = replace(request, validation_data=(other, targets_in(other, model)[0]))
    own = dataset.split if rules.takes_own_split else None
    if request.train is not None or request.y is None or own is None or (own < 0).all():
        return replace(request, model=model)
    given = Supervision.of(dataset.structure, request.y, None, "y", model.options)
    if len(own) != (len(dataset.graph_ids) if model.options.readout else len(dataset.node_ids)):
        return replace(request, model=model)
    known = np.isin(np.arange(len(own)), given.rows)
    split = Splitter(dataset, np.asarray(request.y), known, model.options.seed).single()
    if request.validation_data is None and request.validation is None:
        request = replace(request, validation=split.validation if split.validation.any() else None)
    else:  # the caller's validation leaves all of the data's training part
        train = split.train | (split.validation & (own != PARTS.index("validation")))
        if request.validation_data is None:
            train[row_numbers("validation", request.validation, len(own), "row")] = False
        split = replace(split, train=train)
    if may_encode and model.encoding is None and model.head is None:
        model = replace(model, encoding=dataset.fit_encoding(split.nodes_to_learn_from(dataset)))
    return replace(request, model=model, train=split.train)


def parts_of(request: Request, may_be_empty: bool = False) -> list[Part]:
    """The part to train on, and any to validate on. If they `may_be_empty`, a graph of None has no nodes."""
    model, loss = request.model, request.loss

    def part(graph: Graph | Dataset | None, y: ArrayLike | None, rows: ArrayLike | None, name: str) -> Part:
        if graph is None and may_be_empty:
            return Part(Graph([], np.zeros((0, 0))), Supervision(np.zeros(0, np.int32), np.zeros(0)))
        if graph is None or (y is None and (loss is None or needs_y(loss))):
            raise InputError(f"the {name} data needs a graph and y, or a Dataset with targets")
        return Part.of(model, graph, y, rows, name)

    if request.validation_data is not None:
        if not isinstance(request.validation_data, tuple | list) or len(request.validation_data) != 2:
            raise InputError("validation_data must be a pair (graph, y)")
        other_graph, other_y = request.validation_data
        return [
            part(request.graph, request.y, request.train, "train"),
            part(other_graph, other_y, request.validation, "validation"),
        ]
    if request.validation is None:
        return [part(request.graph, request.y, request.train, "train")]
    if request.y is None and loss is not None and not wants(loss, has_y=False):
        raise InputError(
            "a loss of the outputs alone cannot tell validation rows from the others: give it an argument `rows`, or "
            "pass y, or validation_data"
        )
    held_out = part(request.graph, request.y, request.validation, "validation")
    train = _rows_outside(held_out, model, request.y) if request.train is None else request.train
    encoded = held_out.graph if held_out.graph.num_nodes else request.graph  # so that both parts have one graph
    return [part(encoded, request.y, train, "train"), held_out]


def _rows_outside(held_out: Part, model: Snapshot, y: ArrayLike | None) -> np.ndarray:
    """A mask of the rows that are not held out, and of which y knows anything."""
    assert held_out.supervision is not None
    rows = np.ones(held_out.graph.num_graphs if model.options.readout else held_out.graph.num_nodes, bool)
    rows[held_out.supervision.rows] = False
    if np.ma.isMaskedArray(y):
        rows &= ~np.ma.getmaskarray(y).reshape(len(rows), -1).all(1)
    return rows


def _having_seen(model: Snapshot, parts: list[Part]) -> Snapshot:
    """The model with a record of these rows, if it can read a `Dataset` and so be scored on one."""
    supervised = [(part.graph, part.supervision) for part in parts if part.supervision and part.supervision.values.size]
    if model.encoding is None or len(supervised) < len(parts):
        return model
    keys = [keys_of(graph, bool(model.options.readout), each.rows, each.values) for graph, each in supervised]
    return replace(model, seen=Seen.of(keys, model.seen))


def _check_targets(problem: Problem) -> None:
    """Speak up about each output of a regression whose training targets it cannot reach."""
    assert problem.parts[0].supervision is not None
    y = problem.head.as_outputs(problem.parts[0].supervision)
    lowest = np.min(problem.comm.allgather(np.fmin.reduce(y, 0, initial=np.inf)), 0)
    highest = np.max(problem.comm.allgather(np.fmax.reduce(y, 0, initial=-np.inf)), 0)
    architecture = problem.architecture
    activation = problem.options.output_activation
    least, most = RANGES[activation]
    weights = problem.units.taken_out_of(problem.weights(), architecture) if problem.units else problem.weights()
    last_layer = architecture.flatten(weights)[architecture.last_layer("output")]
    for k, (low, high) in enumerate(zip(lowest.tolist(), highest.tolist(), strict=True)):
        name = "the targets in y" if len(lowest) == 1 else f"the targets in column {k} of y"
        if low > high:
            warn(f"{name} are unknown in every training row, so that output is not learned", DataWarning)
        elif activation == "linear":
            shift, scale = (0, 1) if problem.units is None else (each[k] for each in problem.units.targets)
            _check_scale(name, (low - shift) / scale, (high - shift) / scale, float(np.abs(last_layer).max()))
        elif low < least - 1e-6 or high > most + 1e-6:
            warn(
                f"{name} run from {low:.3g} to {high:.3g}, but {option('output_activation', activation)} gives only "
                f"{least:g} to {most:g}: rescale them",
                DataWarning,
            )


def _check_scale(name: str, lowest: float, highest: float, unit: float) -> None:
    """Speak up where targets are out of reach of an output layer with weights of size `unit`."""
    size = max(-lowest, highest)
    spread = highest - lowest
    ratio = max(size / max(unit, 1), min(unit, 1) / size) if size else 1
    advice = "Standardise y, and scale the predictions back"
    message = f"{name} are of size {size:.3g}, and the model's outputs of size {unit:.1g}: training cannot bridge that"
    if ratio > _HOPELESS:
        raise InputError(f"{message}. {advice}")
    if ratio > _HARD:
        warn(f"{message}. {advice}", DataWarning)
    elif size > _HARD * spread and spread > 1e-12 * size:
        warn(f"{name} are of size {size:.3g}, but differ by only {spread:.3g}. {advice}", DataWarning)
