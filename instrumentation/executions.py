"""How often an epoch runs each instruction, given the steps of its loops. The steps can be numbers or symbols."""

from typing import Any

from gnn_numba.options import Options


def executions(options: Options, is_fused: bool, itf: Any, itb: Any, training: bool) -> dict[str, Any]:
    """The instructions that an epoch, or else a prediction, does not run once.

    A schedule `is_fused` if its steps make their own stopping tests. `anderson_blend` is given at its most.
    """
    is_unrolled = training and options.is_unrolled
    loops = {"transition": itf}
    if training and not is_unrolled:
        loops["adjoint"] = itb
    counts = {"adjoint": 0} | loops

    mixed = []  # the loops that Anderson's solver runs. It projects before every step, and makes its own tests.
    if options.solver == "anderson":
        mixed.append(itf)
        counts["state_projection"] = itf
        if training and options.solves_for_z:
            mixed.append(itb)
            counts["adjoint_projection"] = itb
        counts["anderson"] = sum(mixed) - len(mixed)
        counts["anderson_blend"] = sum(mixed) - 2 * len(mixed)

    tests = sum(loops.values())
    counts["residual"] = sum(mixed) if is_fused else tests
    counts["fused_residual"] = tests - counts["residual"]

    if is_unrolled:
        counts["jacobian"] = itf + 1  # the one more is the penalty's, at the last states
        counts["transition_weight_gradient"] = itf
        counts["adjoint"] = counts["adjoint_projection"] = itf - 1
    return counts
