"""`GNN.fit` on several ranks: the steps of `training/fitting.py`, with the ranks' agreement between them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gnn_numba._arrays import fingerprint
from gnn_numba.data.dataset import Dataset
from gnn_numba.engine.initial_weights import Degrees
from gnn_numba.errors import InputError
from gnn_numba.parallel import parts as sharing
from gnn_numba.parallel.communicator import Communicator
from gnn_numba.parallel.halo import close_halos
from gnn_numba.parallel.trainer import RankCheckpoint, RankTrainer
from gnn_numba.training import checkpoint
from gnn_numba.training.arguments import Monitoring, Request
from gnn_numba.training.fitting import Keep, having_seen, learns_values, parts_of, reserving_checkpoint, run_epochs
from gnn_numba.training.loaders import Loaders, make_loaders, pieces_of, warn_of_a_single_piece
from gnn_numba.training.problem import Problem, Summary, with_encoding
from gnn_numba.training.target_checks import check_targets, target_range


def fit(
    comm: Communicator, request: Request, keep: Keep, local: bool = False, owned: ArrayLike | None = None
) -> pd.DataFrame:
    """Train on all ranks, which end with the same weights and history. `GNN.fit` describes `local` and `owned`."""
    with comm.aborting_on_error(), comm.own_cores(), ExitStack() as held:
        with comm.sharing_errors():
            request.check()
            if owned is not None and not local:
                raise InputError("owned goes with local=True")
            if comm.rank == 0:
                held.enter_context(reserving_checkpoint(request.monitoring))
                checkpoint.check_replaceable(request.monitoring, request.settings.epochs)
        local = local and comm.size > 1
        _, data, settings, monitoring = request
        problem = _agreed_problem(comm, request, local, owned)
        with comm.sharing_errors():
            has_no_units = checkpoint.began_without_units(monitoring)
        with comm.sharing_errors():  # while the ranks still have all their data
            problem.units = None if has_no_units else problem.units
        if learns_values(request, problem):
            _check_targets(comm, problem)
        hashes = _agreed_hashes(comm, request, problem, local)
        if local:
            problem.replace_parts(sharing.numbered_across_ranks(problem.parts, comm))
        elif comm.size > 1:
            batched = settings.batch_size is not None
            problem.replace_parts(sharing.own_parts(problem.parts, problem.options, batched, comm))
        if settings.class_weight is not None:
            counts = np.sum(comm.allgather(problem.class_counts()), 0)
            with comm.sharing_errors():
                problem.weigh_classes(settings.class_weight, counts)
        problem = problem.in_training_units()
        trainer = RankTrainer(comm, settings, _loaders(comm, request, problem), monitoring.accountant)

        saver = None
        if monitoring.checkpoint is not None:
            positions = problem.parts[0].origin.positions
            saver = RankCheckpoint(monitoring.checkpoint, trainer, hashes, data.loss is not None, positions)
            with comm.sharing_errors():
                if monitoring.resume:
                    saver.restore()
        run_epochs(problem, trainer, saver, _for_this_rank(comm, monitoring), keep)
        close_halos([part.graph for part in problem.parts])
    trainer.report()
    return trainer.table()


def _agreed_problem(comm: Communicator, request: Request, local: bool, owned: ArrayLike | None) -> Problem:
    """This rank's data, checked, with the sizes and the classes that the data of all ranks decides."""
    model, data, settings, monitoring = request
    with comm.sharing_errors():
        model = checkpoint.as_it_ran(model, monitoring)
        if not local:
            model = with_encoding(model, data.graph)
        elif model.encoding is None and isinstance(data.graph, Dataset):
            raise InputError("under local=True the ranks must share one encoding: set model.encoding on each")
        if owned is not None and data.graph is not None:
            data = sharing.on_own_nodes(model, data, owned)
        parts = parts_of(model, data, may_be_empty=local)
        model = model if local else having_seen(model, parts)
    if comm.size > 1 and any(comm.allgather(owned is not None)):
        batched = settings.batch_size is not None
        parts = sharing.own_pieces(parts, [] if owned is None else owned, model.options, batched, comm)

    weights = fingerprint(*model.weights.values()) if model.weights else None
    models = comm.allgather((model.options, len(parts), weights))
    summaries = comm.allgather([Summary.of(part, model.options) for part in parts])
    with comm.sharing_errors():
        if any(theirs != models[0] for theirs in models):
            raise InputError("all ranks must have the same options and weights, and all or none must validate")
        merged = [_merged(of_each_rank) for of_each_rank in zip(*summaries, strict=True)]
        return Problem(model, parts, summaries=merged, reducer=comm, has_own_loss=data.loss is not None)


def _merged(summaries: tuple[Summary, ...]) -> Summary:
    """The summary of one part over all ranks."""
    return Summary(
        label_dims=next((each.label_dims for each in summaries if each.label_dims is not None), None),
        degrees=Degrees(
            max(each.degrees.largest_in for each in summaries), max(each.degrees.largest_out for each in summaries)
        ),
        is_set_of_graphs=any(each.is_set_of_graphs for each in summaries),
        samples=[sample for each in summaries for sample in each.samples],
        lacks_y=any(each.lacks_y for each in summaries),
    )


def _check_targets(comm: Communicator, problem: Problem) -> None:
    lowest, highest = target_range(problem)
    lowest = -np.array(comm.max(*-lowest))
    highest = np.array(comm.max(*highest))
    with comm.sharing_errors():
        check_targets(problem, lowest, highest)


def _agreed_hashes(comm: Communicator, request: Request, problem: Problem, local: bool) -> dict[int, str]:
    """Check that the ranks were asked for the same run, and return the hashes of their data for a checkpoint."""
    _, data, settings, monitoring = request
    with comm.sharing_errors():
        hashes = {version: problem.fingerprint(version) for version in checkpoint.versions_in_use(monitoring)}
    absent = [each is None for each in (monitoring.accountant, monitoring.callback, monitoring.checkpoint, data.loss)]
    runs = comm.allgather((settings, monitoring.resume, local, absent))
    all_hashes = comm.allgather(hashes)
    with comm.sharing_errors():
        if any(theirs != runs[0] for theirs in runs):
            raise InputError("all ranks must pass the same training settings to fit")
        if not local and any(theirs != hashes for theirs in all_hashes):
            raise InputError("the ranks were given different data; if each has its own graphs, pass local=True")
    if not local:
        return hashes
    return {version: " ".join(theirs[version] for theirs in all_hashes) for version in hashes}


def _loaders(comm: Communicator, request: Request, problem: Problem) -> Loaders:
    """This rank's loaders, with the batches and the numbers of rows of the whole job."""
    _, data, settings, monitoring = request
    pieces = pieces_of(problem, settings.batch_size)
    for each in pieces:
        each.number_among(np.concatenate(comm.allgather(each.first_positions)))
    with comm.sharing_errors():
        if comm.rank == 0:
            warn_of_a_single_piece(pieces)
        device = monitoring.accountant.device if monitoring.accountant else None
        loaders = make_loaders(problem, pieces, settings.batch_size, data.loss, device)
    for loader in filter(None, (loaders.training, loaders.validation)):
        loader.rows = sum(comm.allgather(loader.rows))
        loader.cells = sum(comm.allgather(loader.cells))
        loader.warm = all(comm.allgather(loader.warm))  # their graphs can lead ranks to different schedules
    return loaders


def _for_this_rank(comm: Communicator, monitoring: Monitoring) -> Monitoring:
    """Only rank 0 shows progress, and a callback that stops one rank stops all."""
    if comm.rank > 0:
        monitoring = replace(monitoring, progress=False)
    if monitoring.callback is None:
        return monitoring
    callback: Callable[[pd.Series], object] = monitoring.callback
    return replace(monitoring, callback=lambda row: comm.max(bool(callback(row)))[0])
