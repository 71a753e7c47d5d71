"""Bounds on each instruction of a job: the paper's on its flops, and ours on its traffic from main memory."""

import pandas as pd

from gnn_numba.engine.architecture import KINDS
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.instructions import TABLE, Cell, Sizes


def _sizes(job: Job, t_r: int = 0) -> Sizes:
    """→C and ←C are taken to be the network's number of weights."""
    weights = (job.architecture.weight_count(net) for net in ("transition", "forcing", "output"))
    return Sizes(job.nodes, job.arcs, job.options.state_dim, sum(job.options.hidden), t_r, *weights)


def bounds(job: Job, t_r: int) -> dict[str, float]:
    """The paper's bound on one execution of each instruction that has one, in an epoch with t_R offending nodes."""
    kind, sizes = job.options.kind, _sizes(job, t_r)
    return {name: row.cells[kind].value(sizes) for name, row in TABLE.items() if kind in row.cells}


USUAL_CONSTANT = 12
"""Where a cell is tight, flops ÷ bound is from about 1 up to this."""
FAR_ABOVE = 4 * USUAL_CONSTANT


def far_above_their_bounds(table: pd.DataFrame) -> list[str]:
    """A sentence on each instruction of a profile or a sweep whose flops ÷ bound is far above the usual."""
    rows = table[table["bound"] > 0]
    rows = rows.assign(ratio=rows["flops"] / rows["bound"]).sort_values("ratio", ascending=False)
    sentences = []
    for row in rows[rows["ratio"] > FAR_ABOVE].drop_duplicates("instruction").itertuples():
        text = f"{row.instruction} takes up to {row.ratio:,.0f} times its bound, where 1 to {USUAL_CONSTANT} is usual."
        if row.instruction == "penalty_gradient":
            degree = row.offending_arcs / row.t_r
            text += f" The bound counts offending nodes, but the work is for each of their arcs: {degree:,.0f} a node."
        elif row.instruction == "loss_gradient":
            text += " The bound takes the number of outputs as a constant."
        sentences.append(text)
    return sentences


_NODES = Cell("N", lambda v: v.N)
_STATES = Cell("sN", lambda v: v.s * v.N)
_GATHERED = Cell("sN + (s + B)E", lambda v: v.s * v.N + (v.s + v.B) * v.E)
_BLOCKS = Cell("sN + (s² + B)E", lambda v: v.s * v.N + (v.s**2 + v.B) * v.E)
# The penalty's gradient computes its blocks again. In the positional model, each needs all the target's neighbours.
_PENALTY = {
    "nonlinear": Cell("N + (s + B)E_R", lambda v: v.N + (v.s + v.B) * v.E_R),
    "positional": Cell("N + (s + B)E_R·E/N", lambda v: v.N + (v.s + v.B) * v.E_R * v.E / v.N),
}
_BY_NETWORK = ("positional", "nonlinear")
TRAFFIC: dict[str, dict[str, Cell]] = {
    "adjoint": dict.fromkeys(KINDS, _BLOCKS),
    "output": dict.fromkeys(KINDS, _STATES),
    "transition": dict.fromkeys(_BY_NETWORK, _GATHERED) | {"linear": _BLOCKS},
    "linear_setup": {"linear": _BLOCKS},
    "jacobian": dict.fromkeys(_BY_NETWORK, _BLOCKS),
    "loss_gradient": dict.fromkeys(KINDS, _NODES),
    "penalty_gradient": _PENALTY,
    "output_state_gradient": dict.fromkeys(KINDS, _STATES),
    "output_weight_gradient": dict.fromkeys(KINDS, _STATES),
    "transition_weight_gradient": dict.fromkeys(_BY_NETWORK, _GATHERED) | {"linear": _BLOCKS},  # which reads A
    "column_norms": dict.fromkeys(_BY_NETWORK, _BLOCKS),
    "residual": dict.fromkeys(KINDS, _STATES),
}
"""The order of the floats that an instruction of the table schedule fetches, where the data does not fit the cache.

Every array of nodes or arcs is then fetched again by each instruction that reads or writes it, and a state is fetched
again for each arc that gathers it. The weights and a tile's scratch panels must fit, and the labels' size
counts as a constant.
"""


def traffic_bounds(job: Job, offending_arcs: int, line: int) -> dict[str, float]:
    """`TRAFFIC` for a job and a cache line of so many bytes, in bytes. Empty unless it has the table schedule."""
    options = job.options
    if options.schedule != "table":
        return {}
    sizes = _sizes(job)._replace(E_R=offending_arcs, B=line // job.itemsize)
    return {
        name: job.itemsize * cells[options.kind].value(sizes)
        for name, cells in TRAFFIC.items()
        if options.kind in cells
    }
