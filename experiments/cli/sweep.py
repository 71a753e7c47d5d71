"""`gnn-numba sweep`: how each instruction's cost grows with any size or option, and what that cost buys."""

from argparse import Namespace
from typing import Any

from gnn_numba import InputError
from gnn_numba.errors import option
from gnn_numba.instrumentation import sweep
from gnn_numba.options import NAMES, Options

from . import common

_SHAPE_FLAGS = ("family", "nodes", "arcs", "degree", "node_label_dim", "arc_label_dim")
_METHOD_FLAGS = ("repeats", "offending", "inference", "cache", "out", "fresh")


def _to_profile(args: Namespace, vary: dict[str, list[object]]) -> dict[str, Any]:
    """The arguments of `sweep` for costs alone."""
    for name in args.typed:
        if name not in (*NAMES, "epochs"):
            raise InputError(f"{option(name)} goes with --score")
    if (args.tol or "tol" in vary) and "max_iter" not in args.typed:  # the loops are to converge
        args.max_iter = Options.max_iter
    model = common.saved_model(args) if args.model else None
    graph = y = known = None
    if args.data:
        model, dataset, graph = common.model_and_data(args, model)
        if not (args.inference and args.model):  # a new model takes its outputs from the targets
            y, known = common.targets_for(model, dataset)
        common.show_notes(args, dataset)
    epochs = 1 if args.epochs is None else args.epochs
    return {"model": model or common.new_model(args), "graph": graph, "y": y, "train": known, "epochs": epochs}


def _to_score(args: Namespace) -> dict[str, Any]:
    """The arguments of `sweep` under --score."""
    if not args.data:
        raise InputError("--score needs DATA with targets")
    if args.model:
        model, dataset, _ = common.model_and_data(args, common.saved_model(args))
        return {"model": model, "graph": dataset, "score": True}
    return {"graph": common.dataset_of(args), "score": common.typed_choices(args)}


def run(args: Namespace) -> None:
    vary = dict(args.vary)
    if len(vary) < len(args.vary):
        raise InputError("each name can be varied once: list all its values in one --vary")
    if path := common.family_path(args):
        args.data, args.family = path, None
    subject = _to_score(args) if args.score else _to_profile(args, vary)
    result = sweep(vary, progress=True, **subject, **common.values_of(args, (*_SHAPE_FLAGS, *_METHOD_FLAGS)))
    tables = {"rows": result.table, "exponents": result.exponents, "verdicts": result.verdicts}
    if result.scores is not None:
        common.show_notes(args, subject["graph"])
        tables["scores"] = result.scores
    common.emit(
        args, {name: table.to_dict("records") for name, table in tables.items()}, "\n".join(common.body_of(result))
    )
    common.note(args, f"wrote {args.out / 'report.html'}" if args.out else "for a report, add --out DIR")
