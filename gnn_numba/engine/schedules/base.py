"""What every schedule has, and what those share that store A."""

from abc import ABC, abstractmethod
from typing import ClassVar, SupportsInt

from gnn_numba.engine.architecture import Kind
from gnn_numba.engine.bound_graph import Allocate, BoundGraph, DeltaRows
from gnn_numba.engine.instructions import Metered
from gnn_numba.engine.job import Job
from gnn_numba.engine.labels import LabelGradient
from gnn_numba.engine.loops import Equation, Stage
from gnn_numba.engine.solvers import SOLVERS, Solver
from gnn_numba.kernels import penalty, table
from gnn_numba.kernels.layout import Array
from gnn_numba.options import Options

WorkDone = dict[str, tuple[int, ...]]
"""For each instruction that can leave work out, counts of what it did. `instrumentation/formulas/` reads them."""


class Schedule(Metered, ABC):
    """The instructions of the transition function F, on one bound graph.

    They read the states and z from the graph's buffers, and add weight gradients to its `Parameters`.
    """

    name: ClassVar[str] = "table"
    """The value of the option `schedule` that selects it."""
    kind: ClassVar[Kind]
    backends: ClassVar[tuple[str, ...]] = ("cpu", "cuda")

    # What is known before a graph is bound

    @classmethod
    def obstacle(cls, options: Options) -> str | None:
        """The option that keeps this schedule from running a model of its kind, if there is one."""
        return None

    @classmethod
    def pays(cls, job: Job) -> bool:
        """Whether `schedule="auto"` should take it for a job of this size."""
        return True

    @classmethod
    def solver_for(cls, options: Options) -> type[Solver]:
        """The solver that the options name. "auto" is "settling", unless every step must be the paper's."""
        if options.solver != "auto":
            return SOLVERS[options.solver]
        needs_whole_steps = cls.name == "table" or not options.tol or options.is_unrolled
        return SOLVERS["plain" if needs_whole_steps else "settling"]

    @classmethod
    @abstractmethod
    def allocate(cls, job: Job, tile: int, zeros: Allocate) -> object:
        """The schedule's own buffers, on a device whose kernels work on `tile` rows at a time."""

    @classmethod
    def index_count(cls, job: Job) -> int:
        """The 32-bit integers that it keeps beside those of the bound graph, for the memory estimate."""
        return 0

    @classmethod
    @abstractmethod
    def delta_rows(cls, job: Job) -> DeltaRows:
        """The first-layer gradients that `add_label_terms` needs BACKWARD to keep."""

    # The instructions

    def __init__(self, bound: BoundGraph) -> None:
        self.bound = bound
        self.parameters = bound.parameters
        self.net = bound.networks.transition

    def setup(self) -> None:  # noqa: B027
        """Compute the parts of F that do not depend on x, if there are any."""

    @abstractmethod
    def equation(self, backward: bool) -> Equation:
        """x = F(x, l), whose step is the instruction `transition`, or z = z A + b, whose step is `adjoint`."""

    @abstractmethod
    def jacobian(self, /) -> None:
        """A = ∂F/∂x, or what it takes to apply it."""

    @abstractmethod
    def measure_norms(self, threshold: float) -> None:
        """Put c_uj in the buffer `norms`. Those that are at most `threshold` may be given as 0."""

    def add_penalty_gradient(self, listed: Array, count: SupportsInt, mu: float, slope: float) -> None:
        """Add β ∂p/∂w over the first `count` of the listed arcs, by default as Table 5.2 has it. `slope` is 2β."""
        bound, buffers = self.bound, self.bound.buffers
        inputs = bound.g, self.net, buffers.x.value, buffers.norms, listed
        bound.run(penalty.penalty_gradient, bound.device.plan(count), *inputs, mu, slope)

    @abstractmethod
    def transition_weight_gradient(self, /) -> None:
        """d = z ∂F/∂w"""

    @abstractmethod
    def add_label_terms(self, gradient: LabelGradient) -> None:
        """Add z ∂F/∂l to the gradient at the labels."""

    def take_work_done(self) -> WorkDone:
        """What it has done since the last call, where that does not follow from the sizes."""
        return {}


class StoredJacobian:
    """An s×s block for each arc, and a row for each arc's result, which a segment sum then adds up by node."""

    def __init__(self, job: Job, tile: int, zeros: Allocate) -> None:
        s = job.options.state_dim
        self.per_arc = zeros((job.arcs, s))
        in_forward = not job.architecture.kind.penalised  # the linear model's A is F's own matrix
        if job.training or in_forward:
            tiles = -(-job.arcs // tile)
            self.A = zeros((tiles, s * s, tile))

    def add_up_arcs(self, bound: BoundGraph, stage: Stage, out: Array, start: Array = None) -> None:
        """out[n] = start[n] + the sum of `per_arc` over n's arcs, for the nodes of a stage."""
        if not len(stage.nodes):
            bound.add_up(stage.by_node, self.per_arc, out, start)
            return
        if start is not None:
            bound.run(table.move_rows, stage.each_node, stage.rows, start, stage.nodes, False)
        bound.add_up(stage.by_node, self.per_arc, stage.rows, None if start is None else stage.rows)
        bound.run(table.move_rows, stage.each_node, stage.rows, out, stage.nodes, True)

    def adjoint(self, bound: BoundGraph, z: Array, z_next: Array, stages: list[Stage]) -> None:
        """z_next = z A + b"""
        for stage in stages:
            bound.run(table.adjoint, stage.each_arc, bound.g, self.A, z, stage.arcs, self.per_arc)
            self.add_up_arcs(bound, stage, z_next, bound.buffers.b)


def measure_block_norms(bound: BoundGraph, A: Array, per_arc: Array) -> None:
    """c_uj = Σ_{a leaving u} Σ_i |A_a[i, j]|"""
    bound.run(table.column_norms, bound.each_arc, A, per_arc)
    bound.add_up(bound.by_source, per_arc, bound.buffers.norms)
