"""The numbers that the closed forms are written in, and the cost of a pass through a network.

Every rounding, and every choice that depends on a size, is made here. What is left for the closed forms is sums and
products of the attributes of `JobSizes`, so `symbolic/symbols.py` can make those symbols.

`Passes` gives the →C and ←C of Table 5.2, exactly. A product with a matrix takes 2 flops for each weight, and starts
from the biases. A tanh is one activation, and a gradient passes back through it in 3 flops: δ·(1 − t²).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from gnn_numba.engine.bound_graph import Job, lanes, padded
from gnn_numba.engine.schedules import schedule_for
from gnn_numba.engine.schedules.factored import FactoredSchedule, keeps_slopes, may_use_exponentials
from gnn_numba.engine.solvers import DEPTH
from gnn_numba.kernels.cpu.launches import TILE
from gnn_numba.kernels.cuda import grid
from gnn_numba.training.losses import CRITERIA

Number = int | Fraction
"""A count, or the exact mean of several."""


@dataclass(frozen=True)
class ClosedForm:
    """Flops, and evaluations of functions such as tanh. Costs can be added, and multiplied by a number."""

    flops: Number = 0
    activations: Number = 0

    def __add__(self, other: "ClosedForm") -> "ClosedForm":
        return ClosedForm(self.flops + other.flops, self.activations + other.activations)

    def __sub__(self, other: "ClosedForm") -> "ClosedForm":
        return ClosedForm(self.flops - other.flops, self.activations - other.activations)

    def __rmul__(self, times: Number) -> "ClosedForm":
        return ClosedForm(times * self.flops, times * self.activations)


class Passes:
    """The cost of each pass through an MLP, for one row of inputs.

    Args:
        units: of each layer, from inputs to outputs.
        zeros: the inputs that the first layer skips, as zeros of sparse labels.
        ends_in_tanh: whether the last layer has a tanh, as all hidden layers do.
    """

    def __init__(self, units: tuple[int, ...], zeros: Number = 0, ends_in_tanh: bool = False) -> None:
        self.units = units
        read = (units[0] - zeros, *units[1:])
        self.weights = [inputs * outputs for inputs, outputs in pairwise(read)]
        """The weights that each layer multiplies by."""
        self.layers = len(self.weights)
        self.tanh_layers = self.layers if ends_in_tanh else self.layers - 1
        self.tanh_units = sum(units[1 : self.tanh_layers + 1])

    def forward(self) -> ClosedForm:
        """FP: from the inputs to the outputs."""
        return ClosedForm(2 * sum(self.weights), self.tanh_units)

    def forward_to_last_tanh(self) -> ClosedForm:
        """The part of FP that BP needs."""
        return ClosedForm(2 * sum(self.weights[: self.tanh_layers]), self.tanh_units)

    def backward(self, outputs: int) -> ClosedForm:
        """BP from so many of the outputs to the first layer's pre-activations."""
        units = (*self.units[1:-1], outputs)
        through_tanh = 3 * sum(units[: self.tanh_layers])
        through_weights = 2 * sum(below * above for below, above in pairwise(units))
        return ClosedForm(through_tanh + through_weights)

    def input_gradient(self, outputs: int, inputs: int) -> ClosedForm:
        """The rest of that BP: through the first layer, to so many of the inputs."""
        first_layer = outputs if self.layers == 1 else self.units[1]
        return ClosedForm(2 * inputs * first_layer)

    def weight_gradient(self) -> ClosedForm:
        """FP, BP from all outputs, and the gradient of every layer."""
        return self.forward_to_last_tanh() + self.backward(self.units[-1]) + self._layer_gradients(self.layers)

    def penalty_gradient(self) -> ClosedForm:
        """∂p/∂w on one arc: FP, a tangent pass and its reversal for each column of A_a, and one BP for them all."""
        s = self.units[-1]
        later_weights = sum(self.weights[1:])
        excess = 2 * s  # κ_j = 2β max(0, c_uj − μ)

        tangent = 2 * later_weights + 3 * self.tanh_units  # column j of A_a
        signs = s  # κ_j sign(A_a[i, j])
        reversal = 2 * later_weights + 3 * self.tanh_units
        tanh_terms = 2 * self.tanh_units  # what the column owes to the activations, kept for the shared BP
        gradient = 2 * later_weights + self.units[1]  # of the later layers, and of column j of the first
        column = tangent + signs + reversal + tanh_terms + gradient

        last = self.tanh_layers
        second_derivatives = 3 * self.tanh_units
        shared_bp = ClosedForm(second_derivatives + 2 * sum(self.weights[1:last]) + 3 * sum(self.units[1:last]))
        return self.forward_to_last_tanh() + ClosedForm(excess + s * column) + shared_bp + self._layer_gradients(last)

    def _layer_gradients(self, layers: int) -> ClosedForm:
        """Adding to the gradient of the weights and the biases of the first so many layers."""
        return ClosedForm(2 * sum(self.weights[:layers]) + sum(self.units[1 : layers + 1]))


@dataclass(frozen=True)
class Facts:
    """What the data and the run decide, beyond the sizes of a `Job`."""

    supervised: int
    """The number of rows that have a target."""
    loss: str = "squared"
    optimizer: str = "rprop"
    offending_arcs: int = 0
    """The number of arcs that leave the t_R nodes."""
    offending_nonzeros: int = 0
    """The set entries of the sparse labels at the ends of those arcs."""
    hub_runs_in: int = 0
    """A fused step adds up a node's arcs in runs of `RUN`. This counts the runs after each node's first."""
    hub_runs_out: int = 0
    """The same for the arcs that leave the nodes."""
    work_done: Mapping[str, tuple[Number, ...]] = field(default_factory=dict)
    """What one execution did, for the instructions that can leave work out.

    A fused `transition` or `adjoint` gives its `Visits`. In the factored schedule `column_norms` gives its
    `ExactNorms`, `penalty_gradient` its `OffendingColumns`, and `label_setup` (1,) if it chose the exponential form of
    tanh and (0,) if not.
    """
    slots_read: int | None = None
    """The slots that one pass of the packed schedule reads. By default there is one for each arc."""


class Visits(NamedTuple):
    """The part of the graph that one fused step works on."""

    nodes: Number
    arcs: Number
    hub_runs: Number


class ExactNorms(NamedTuple):
    """The column norms that the factored schedule computes, as its bounds leave them in doubt."""

    groups_of_four_arcs: Number
    """Arcs go in fours, and columns in groups of a vector. This counts the groups that the fours needed."""
    groups_of_single_arcs: Number
    """The groups that the arcs needed, each for itself."""
    arcs: Number


class OffendingColumns(NamedTuple):
    """What the factored schedule's `penalty_gradient` works on."""

    arcs: Number
    """The arcs that leave offending nodes. Those with the same block count once."""
    of_arcs: Number
    """The columns above μ, summed over those arcs."""
    of_tiles: Number
    """The columns that are above μ on any arc of a tile, summed over the tiles."""


class JobSizes:
    """The sizes of a job, in the symbols of docs/instructions.md."""

    def __init__(self, job: Job, facts: Facts) -> None:
        """Where the facts do not say what a step left out, it is taken to do all of its work."""
        architecture, done = job.architecture, facts.work_done
        self.options = options = job.options  # for the choices that are not sizes, such as the aggregation
        self.optimizer = facts.optimizer

        # The data
        self.N = N = job.nodes
        self.E = E = job.arcs
        self.graphs = job.graphs
        self.L = L = architecture.node_label_dim
        self.La = architecture.arc_label_dim
        self.K = facts.supervised
        self.E_R = facts.offending_arcs

        # The networks
        self.s = s = options.state_dim
        self.k = architecture.outputs
        self.M = architecture.slots
        self.units = architecture.sizes  # of each layer of each network, from inputs to outputs
        self.W = architecture.weight_count()
        self.loss_of_a_row = CRITERIA[facts.loss].row_cost(self.k)  # its flops and activations

        # The entries of sparse labels that the kernels skip, on average: at a node, and at both ends of an arc
        self.zeros_per_node = self.zeros_per_arc = self.zeros_per_offending_arc = Fraction(0)
        if job.nonzeros is not None:
            self.zeros_per_node = L - _per_row(job.nonzeros.nodes, N)
            self.zeros_per_arc = 2 * L - _per_row(job.nonzeros.arcs, E)
            self.zeros_per_offending_arc = 2 * L - _per_row(facts.offending_nonzeros, self.E_R)

        # Sizes that are rounded up
        self.lanes = lanes(options)  # the floats in a SIMD vector
        self.padded_s = padded(s, options)
        self.padded_hi = padded(options.hidden[0], options) if options.hidden else 0
        self.s_in_fours = 4 * divide_up(s, 4)
        self.state_pairs = divide_up(s, 2)
        self.node_tiles = divide_up(N, TILE)
        self.gradient_chunks = _chunks(job, max(N, E), self.W, job.panel_rows)  # each has a copy of the gradient
        self.state_chunks = _chunks(job, N * s, 2 * DEPTH, 2)  # of the entries of an iterate

        # Choices that follow from the sizes, as 1 or 0. The last is a share of the epochs
        self.has_arc_labels = int(self.La > 0)
        self.keeps_slopes = int(schedule_for(job) is FactoredSchedule and keeps_slopes(job))
        (self.exponential_share,) = done.get("label_setup", (int(may_use_exponentials(job)),))

        # Work that depends on the data
        self.hub_runs_in = facts.hub_runs_in
        self.hub_runs_out = facts.hub_runs_out
        self.forward_visits = Visits(*done.get("transition", (N, E, facts.hub_runs_in)))
        self.backward_visits = Visits(*done.get("adjoint", (N, E, facts.hub_runs_out)))
        self.exact_norms = ExactNorms(*done.get("column_norms", (0, 0, 0)))
        every_column = self.E_R, s * self.E_R, s * divide_up(self.E_R, TILE)
        self.offending_columns = OffendingColumns(*done.get("penalty_gradient", every_column))
        self.slots_read = E if facts.slots_read is None else facts.slots_read

    @property
    def hi(self) -> int:
        """The hidden units of a transition network that has one hidden layer."""
        return self.units["transition"][1]

    @property
    def label_entries(self) -> Number:
        """The entries of the node labels that the kernels read: N·L, or the non-zeros of sparse labels."""
        return self.N * (self.L - self.zeros_per_node)


def divide_up(size: int, part: int) -> int:
    """size / part, rounded up."""
    return (size + part - 1) // part


def _chunks(job: Job, rows: int, weights: int, panel_rows: int) -> int:
    """The chunks that a kernel cuts so many rows into, if each has a gradient of so many weights."""
    if job.options.backend == "cuda":
        return grid.work_shape(weights, panel_rows, rows, job.itemsize)[0]
    return max(1, min(job.most_chunks, divide_up(rows, TILE)))


def _per_row(total: int, rows: int) -> Fraction:
    return Fraction(total, max(rows, 1))
