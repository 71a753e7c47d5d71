"""One record for each instruction. Profiles, estimates, reports and figures all read this table.

A method becomes an instruction through `@instruction` of `parameters.py`, which refuses a name that has no record. Its
exact cost depends on the schedule, and stands in `instrumentation/formulas/`, apart from the code that it checks.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gnn_numba.options import KINDS


class Sizes(NamedTuple):
    """The symbols of Table 5.2. A network's cost C is its number of weights."""

    N: int
    E: int
    s: int
    hi: int
    t_R: int
    C: int  # of h, f or φ
    C_rho: int
    C_g: int
    # Our own bounds also use these.
    E_R: int = 0  # the arcs that leave offending nodes
    B: int = 0  # the floats in a cache line, which is the least that a gathered state costs
    M: int = 0


class Cell(NamedTuple):
    """A bound, as printed and as a number."""

    text: str
    value: Callable[[Sizes], float]


@dataclass(frozen=True)
class Instruction:
    """A row of Table 5.2, or a piece of work that the table leaves out."""

    name: str
    equation: str
    phase: Literal["FORWARD", "BACKWARD", "both", "MAIN"]
    colour: str
    """In every figure."""
    cells: Mapping[str, Cell] = field(default_factory=dict)
    """The paper's bound for each kind of model. Work that the table leaves out has none."""
    executions: str = "1"
    """How often it runs in an epoch, as the table prints that."""
    part_of: str | None = None
    """The instruction under which profiles report this one."""


def _for_all(text: str, value: Callable[[Sizes], float]) -> dict[str, Cell]:
    """The same bound for every kind of model."""
    return dict.fromkeys(KINDS, Cell(text, value))


_BLOCKS = Cell("s²E", lambda v: v.s**2 * v.E)
_THROUGH_G = _for_all("N·C_g", lambda v: v.N * v.C_g)
_THROUGH_F = {
    "positional": Cell("N·C_f", lambda v: v.N * v.C),
    "nonlinear": Cell("E·C_h", lambda v: v.E * v.C),
    "linear": Cell("N·C_ρ + E·C_φ", lambda v: v.N * v.C_rho + v.E * v.C),
}
_JACOBIAN = {
    "positional": Cell("s·N·C_f", lambda v: v.s * v.N * v.C),
    "nonlinear": Cell("s·E·C_h", lambda v: v.s * v.E * v.C),
}
_PENALTY = {
    kind: Cell(f"t_R·max(s²hi, C_{net})", lambda v: v.t_R * max(v.s**2 * v.hi, v.C))
    for kind, net in (("positional", "f"), ("nonlinear", "h"))
}

# The colours are Okabe and Ito's, and Tol's.
_RECORDS = (
    Instruction("adjoint", "z(t+1) = z(t)·A + b", "BACKWARD", "#E69F00", _for_all(*_BLOCKS), "it_b"),
    Instruction("output", "o = G(x, l)", "FORWARD", "#56B4E9", _THROUGH_G),
    Instruction("transition", "x(t+1) = F(x(t), l)", "FORWARD", "#0072B2", _THROUGH_F | {"linear": _BLOCKS}, "it_f"),
    Instruction("linear_setup", "build A and b", "FORWARD", "#332288", {"linear": _THROUGH_F["linear"]}),
    Instruction("jacobian", "A = ∂F/∂x", "BACKWARD", "#009E73", _JACOBIAN),
    Instruction("loss_gradient", "∂e/∂o", "BACKWARD", "#DDCC77", _for_all("N", lambda v: v.N)),
    Instruction("penalty_gradient", "∂p/∂w", "BACKWARD", "#D55E00", _PENALTY),
    Instruction("output_state_gradient", "b = ∂e/∂o·∂G/∂x", "BACKWARD", "#999933", _THROUGH_G),
    Instruction("output_weight_gradient", "c = ∂e/∂o·∂G/∂w", "BACKWARD", "#117733", _THROUGH_G),
    Instruction("transition_weight_gradient", "d = z·∂F/∂w", "BACKWARD", "#882255", _THROUGH_F),
    Instruction("label_setup", "the first layer's label terms", "FORWARD", "#6699CC"),
    Instruction("state_projection", "P = W_x·x + U", "FORWARD", "#0072B2", part_of="transition"),
    Instruction("adjoint_projection", "V = W1ᵀ·z", "BACKWARD", "#E69F00", part_of="adjoint"),
    Instruction("state_copy", "x from its padded rows", "FORWARD", "#0072B2", part_of="transition"),
    Instruction("adjoint_copy", "z from its padded rows", "BACKWARD", "#E69F00", part_of="adjoint"),
    Instruction("anderson", "the history of Anderson mixing", "both", "#44AA99", executions="it_f + it_b − 2"),
    Instruction("anderson_blend", "its blend of the last steps", "both", "#44AA99", part_of="anderson"),
    Instruction("dropout", "l ← l ∘ mask / (1 − share)", "MAIN", "#BBBBBB"),
    Instruction("column_norms", "c_uj, p and t_R", "BACKWARD", "#CC79A7"),
    Instruction("label_gradient", "∂e/∂l, for vjp", "BACKWARD", "#AA4499"),
    Instruction("residual", "the stopping tests", "both", "#777777", executions="it_f + it_b"),
    Instruction("fused_residual", "those that a fused step has made", "both", "#777777", part_of="residual"),
    Instruction("update", "w ← w − step", "MAIN", "#000000"),
    Instruction("collect", "the sum of the chunks' gradients", "MAIN", "#000000", part_of="update"),
)
INSTRUCTIONS = {record.name: record for record in _RECORDS}
TABLE = {name: record for name, record in INSTRUCTIONS.items() if record.cells}
"""The rows of Table 5.2."""
