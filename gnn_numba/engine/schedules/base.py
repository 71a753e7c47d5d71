"""What every schedule has."""

from abc import ABC, abstractmethod
from typing import ClassVar, SupportsInt

from gnn_numba.engine.architecture import Kind
from gnn_numba.engine.bound_graph import BoundGraph, Job
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.parameters import Metered
from gnn_numba.engine.solvers import SOLVERS, Solver
from gnn_numba.engine.stepwise import Stage, stepwise
from gnn_numba.kernels import penalty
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
    buffers: ClassVar[type]
    """The class of its `own` buffers, which takes the job, the rows of the device's tiles, and an `Allocate`."""
    by_ends: ClassVar[bool] = False
    """Whether it applies h's first layer to each end of the arcs apart."""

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
    def index_count(cls, job: Job) -> int:
        """The 32-bit integers that it keeps beside those of the bound graph, for the memory estimate."""
        return 0

    # The instructions

    def __init__(self, bound: BoundGraph) -> None:
        self.bound = bound
        self.parameters = bound.parameters
        self.net = bound.networks.transition
        self.own = self.buffers(bound.job, bound.device.tile, bound.zeros)

    def setup(self) -> None:  # noqa: B027
        """Compute the parts of F that do not depend on x, if there are any."""

    def equation(self, backward: bool) -> Equation:
        """x = F(x, l), or z = z A + b. Unless a schedule fuses them, its steps are the two methods below."""
        return stepwise(self.bound, backward, self.adjoint if backward else self.transition)

    def transition(self, x: Array, x_next: Array, stages: list[Stage], /) -> None:
        """x_next = F(x, l)"""
        raise NotImplementedError

    def adjoint(self, z: Array, z_next: Array, stages: list[Stage], /) -> None:
        """z_next = z A + b"""
        raise NotImplementedError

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

    def take_work_done(self) -> WorkDone:
        """What it has done since the last call, where that does not follow from the sizes."""
        return {}
