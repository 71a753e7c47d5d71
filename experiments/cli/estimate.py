"""`gnn-numba estimate`: the flops, memory and seconds of an epoch, without training."""

from argparse import Namespace
from dataclasses import asdict

from gnn_numba import GNN, Dataset, Graph, InputError
from gnn_numba._memory import available_bytes, readable
from gnn_numba.instrumentation import estimate
from gnn_numba.options import NAMES
from gnn_numba.training.evaluation import Experiment

from . import common
from .flags import as_flags


def _check_sizes(args: Namespace, sizes: dict[str, int | None]) -> None:
    """The sizes come either from DATA or from flags. A saved model knows the size of its labels."""
    given = {name for name, size in sizes.items() if size is not None}
    needed = {"nodes", "arcs"} if args.model else {"nodes", "arcs", "node_label_dim"}
    if (args.data and given) or (not args.data and not needed <= given):
        raise InputError("give either DATA, or all of --nodes, --arcs and --node-label-dim")


def _family(args: Namespace, model: GNN) -> str | Graph | None:
    """What --family names: a family of generated graphs, or data to read as the model's."""
    path = common.family_path(args)
    if path is None:
        return args.family
    _, _, graph = common.model_and_data(Namespace(**vars(args) | {"data": path}), model if args.model else None)
    return graph


def _experiment_of_train(args: Namespace, dataset: Dataset) -> Experiment | None:
    """That of `train` under the same flags. There is none for data that it could not train on."""
    try:
        return Experiment.usual(dataset, common.options_of(args))
    except InputError:
        return None


def run(args: Namespace) -> None:
    sizes = common.values_of(args, ("nodes", "arcs", "node_label_dim", "arc_label_dim"))
    _check_sizes(args, sizes)
    model = common.saved_model(args) if args.model else None
    graph = y = known = None
    facts = {}
    if args.data:
        model, dataset, graph = common.model_and_data(args, model)
        if not args.model and (experiment := _experiment_of_train(args, dataset)):
            graph, choices = experiment.graph, experiment.choices(common.typed_choices(args))
            model = model.with_options(**{name: value for name, value in choices.items() if name in NAMES})
            facts["flags"] = as_flags(choices)
            dataset.notes.append(f"the model is the one that train would choose: {facts['flags']}")
        if args.outputs is None:
            y, known = common.targets_for(model, dataset)
        common.show_notes(args, dataset)
    if model is None:
        model = common.new_model(args)
    settings = common.values_of(args, ("itf", "itb", "recalibrate", "inference", "ranks"))
    result = estimate(model, graph, y=y, train=known, family=_family(args, model), **sizes, **settings)
    room = f"Python takes about 250 MB more, and {readable(available_bytes())} is free. Validation is not included."
    common.emit(args, asdict(result) | facts, "\n".join([*common.body_of(result), room]))
