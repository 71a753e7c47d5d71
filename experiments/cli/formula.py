"""`gnn-numba formula`: the exact cost of each instruction, of an epoch and of a prediction, in symbols."""

from argparse import Namespace
from collections.abc import Mapping

from gnn_numba.instrumentation import formula

from . import common


def _as_strings(mapping: Mapping[object, object] | Mapping[str, object]) -> dict[str, str]:
    return {str(key): str(value) for key, value in mapping.items()}


def run(args: Namespace) -> None:
    model = common.saved_model(args) if args.model else common.new_model(args)
    costs = formula(model, **common.values_of(args, ("measure", "optimizer", "detailed")))
    result = {
        "formulas": _as_strings(costs),
        "executions": _as_strings(costs.executions),
        "symbols": _as_strings(costs.symbols),
        "sizes": {str(symbol): int(size) for symbol, size in costs.sizes().items()},
        "assumptions": costs.assumptions,
    }
    common.emit(args, result, costs.latex() if args.latex else str(costs))
