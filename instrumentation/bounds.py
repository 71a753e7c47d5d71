"""Table 5.2: the paper's bound on each instruction, with →C = ←C = the network's number of weights."""

from typing import NamedTuple

from gnn_numba.schedules import Job


class Row(NamedTuple):
    equation: str
    positional: str
    nonlinear: str
    linear: str
    executions: str


TABLE = {
    "adjoint": Row("z(t+1) = z(t)·A + b", "s²E", "s²E", "s²E", "it_b"),
    "output": Row("o = G(x, l)", "N·C_g", "N·C_g", "N·C_g", "1"),
    "transition": Row("x(t+1) = F(x(t), l)", "N·C_f", "E·C_h", "s²E", "it_f"),
    "linear_setup": Row("build A and b", "", "", "N·C_ρ + E·C_φ", "1"),
    "jacobian": Row("A = ∂F/∂x", "s·N·C_f", "s·E·C_h", "", "1"),
    "loss_gradient": Row("∂e/∂o", "N", "N", "N", "1"),
    "penalty_gradient": Row("∂p/∂w", "t_R·max(s²hi, C_f)", "t_R·max(s²hi, C_h)", "", "1"),
    "output_state_gradient": Row("b = ∂e/∂o·∂G/∂x", "N·C_g", "N·C_g", "N·C_g", "1"),
    "output_weight_gradient": Row("c = ∂e/∂o·∂G/∂w", "N·C_g", "N·C_g", "N·C_g", "1"),
    "transition_weight_gradient": Row("d = z·∂F/∂w", "N·C_f", "E·C_h", "N·C_ρ + E·C_φ", "1"),
}
UNLISTED = ("label_setup", "column_norms", "residual", "update")
"""Work that the table leaves out. It has no bound."""
INSTRUCTIONS = (*TABLE, *UNLISTED)


def bounds(job: Job, t_r: int) -> dict[str, int]:
    """The value of each of the job's cells, for one execution."""
    architecture, options = job.architecture, job.architecture.options
    N, E, s = job.nodes, job.arcs, options.state_dim
    C, C_g = architecture.weight_count("transition"), architecture.weight_count("output")
    cells = {"adjoint": s * s * E, "loss_gradient": N}
    cells |= dict.fromkeys(("output", "output_state_gradient", "output_weight_gradient"), N * C_g)
    if options.kind == "linear":
        passes = N * architecture.weight_count("forcing") + E * C
        return cells | {"transition": s * s * E, "linear_setup": passes, "transition_weight_gradient": passes}
    passes = (N if options.kind == "positional" else E) * C
    cells |= {"transition": passes, "jacobian": s * passes, "transition_weight_gradient": passes}
    return cells | {"penalty_gradient": t_r * max(s * s * sum(options.hidden), C)}
