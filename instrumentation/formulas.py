"""Exact closed forms for one execution of each instruction. docs/instructions.md spells them out.

Nothing here is derived from the counter: the tests require the two to agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gnn_numba.engine.instructions import INSTRUCTIONS
from gnn_numba.engine.schedules import BoundGraph, Job, schedule_for
from gnn_numba.engine.schedules.factored import FactoredSchedule, padded_hidden
from gnn_numba.engine.schedules.table import LinearSchedule, NonlinearSchedule, PositionalSchedule
from gnn_numba.kernels.cpu.device import CpuDevice
from gnn_numba.kernels.cpu.factored import RUN
from gnn_numba.kernels.layout import TOTALS
from gnn_numba.training.losses import criterion_named

Cost = np.ndarray
"""(flops, activations)"""


def _cost(flops: int, activations: int = 0) -> Cost:
    return np.array([flops, activations], object)  # Python's integers cannot overflow


@dataclass(frozen=True)
class Facts:
    """What the data and the run decide, beyond the sizes."""

    supervised: int
    loss: str = "squared"
    optimizer: str = "rprop"
    offending_arcs: int = 0  # the arcs that leave the t_R nodes
    doubtful_arcs: int = 0  # factored: the arcs that leave nodes whose bound exceeds μ


class Network:
    """The cost of each pass through an MLP, for one row."""

    def __init__(self, job: Job, name: str) -> None:
        self.sizes = job.architecture.sizes[name]
        self.weights = [inputs * outputs for inputs, outputs in pairwise(self.sizes)]
        self.depth = len(self.weights)
        self.last_tanh = self.depth - (not job.architecture.tanh_last(name))
        self.tanh_units = sum(self.sizes[1 : self.last_tanh + 1])
        self.forward = _cost(2 * sum(self.weights), self.tanh_units)
        self.activations = _cost(2 * sum(self.weights[: self.last_tanh]), self.tanh_units)  # FP up to the last tanh
        self.differentiate = self.activations + self.backward(self.sizes[-1]) + self.weight_gradient(self.depth)

    def backward(self, outputs: int) -> Cost:
        """BP from some of the outputs to the first layer's pre-activations."""
        sizes = (*self.sizes[:-1], outputs)
        return _cost(3 * sum(sizes[1 : self.last_tanh + 1]) + 2 * sum(a * b for a, b in pairwise(sizes[1:])))

    def input_gradient(self, outputs: int, inputs: int) -> Cost:
        return _cost(2 * inputs * (outputs if self.depth == 1 else self.sizes[1]))

    def weight_gradient(self, layers: int) -> Cost:
        return _cost(2 * sum(self.weights[:layers]) + sum(self.sizes[1 : layers + 1]))

    def penalty_gradient(self) -> Cost:
        """For one arc: FP, s tangent passes with their reversals, and one BP."""
        s, last = self.sizes[-1], self.last_tanh
        column = 6 * sum(self.weights[1:]) + 8 * self.tanh_units + self.sizes[1] + s
        shared = 2 * sum(self.weights[1:last]) + 3 * sum(self.sizes[1:last]) + 3 * self.tanh_units
        return self.activations + _cost(2 * s + s * column + shared) + self.weight_gradient(last)


def _common(job: Job, facts: Facts) -> dict[str, Cost]:
    options, g, N = job.architecture.options, Network(job, "output"), job.nodes
    s, width, weights = options.state_dim, job.architecture.outputs, job.architecture.weight_count()
    pooled = {None: 0, "first": job.graphs}.get(options.readout, N)
    mean = options.readout == "mean"
    loss = _cost(*criterion_named(facts.loss).row_cost(width)) + _cost(2)  # and its two totals
    return {
        "output": N * g.forward + _cost(width * (pooled + mean * job.graphs)),
        "loss_gradient": facts.supervised * loss + _cost(width * (pooled + mean * N)),
        "output_state_gradient": N * (g.activations + g.backward(width) + g.input_gradient(width, s)),
        "output_weight_gradient": N * g.differentiate,
        "residual": _cost(N * s * (2 if options.tol else 1)),
        "collect": _cost(max(1, CpuDevice.chunks(max(N, job.arcs))) * (weights + TOTALS)),
        "update": weights * {"sgd": _cost(4), "rprop": _cost(6), "adam": _cost(13, 1)}[facts.optimizer],
    }


def _linear(job: Job, facts: Facts) -> dict[str, Cost]:
    phi, rho = Network(job, "transition"), Network(job, "forcing")
    N, E, s = job.nodes, job.arcs, job.architecture.options.state_dim
    reuse = _cost(s * s - 2 * phi.weights[-1], -s * s)  # d reads Ξ back from A, in place of φ's last layer
    return {
        "linear_setup": E * (phi.forward + _cost(s * s)) + N * rho.forward,
        "transition": _cost(E * (2 * s * s + s)),
        "adjoint": _cost(E * (2 * s * s + s)),
        "transition_weight_gradient": E * (phi.differentiate + reuse + _cost(s * s + s)) + N * rho.differentiate,
    }


def _table(job: Job, facts: Facts) -> dict[str, Cost]:
    options, net, slots = job.architecture.options, Network(job, "transition"), job.architecture.slots
    N, E, s = job.nodes, job.arcs, options.state_dim
    rows, average = (N if slots else E), _cost(s * (options.aggregation == "mean"))
    return {
        "transition": rows * (net.forward + average + _cost(0 if slots else s)),
        "jacobian": rows * (net.activations + s * (net.backward(1) + max(slots, 1) * net.input_gradient(1, s))),
        "column_norms": _cost(E * (s * s + s) + N * (3 * s + 2)),
        "penalty_gradient": facts.offending_arcs * (net.penalty_gradient() + average),
        "adjoint": _cost(E * (2 * s * s + s)),
        "transition_weight_gradient": rows * (net.differentiate + average),
    }


def _factored(job: Job, facts: Facts) -> dict[str, Cost]:
    options, net = job.architecture.options, Network(job, "transition")
    N, E, s, hi, padded = job.nodes, job.arcs, options.state_dim, options.hidden[0], padded_hidden(options)
    L, La, average = (
        job.architecture.node_label_dim,
        job.architecture.arc_label_dim,
        s * (options.aggregation == "mean"),
    )

    def over_arcs(term: int) -> Cost:
        return padded * _cost(E * (1 + (La > 0) + term) + -(-E // RUN), E)

    product = _cost(2 * N * s * hi)
    exact = net.activations + _cost(3 * hi + s * (2 * s * hi + s + 1))
    bounds = _cost(s * s * (3 * hi + 1) + 2 * N * s * (hi + 1)) + over_arcs(3)
    gradient = over_arcs(1) + over_arcs(3) + over_arcs(4) + 3 * product
    gradient += _cost(N * (2 * average + 2 * s + 2 * hi + 4 * hi * L)) + (La > 0) * E * _cost(
        5 * padded + 2 * hi * La, padded
    )
    return {
        "label_setup": _cost(4 * N * hi * L + 2 * E * hi * La),
        "transition": 2 * product + over_arcs(1) + _cost(N * (2 * s + average)),
        "jacobian": product,
        "column_norms": bounds + facts.doubtful_arcs * exact + _cost(N * (3 * s + 2)),
        "penalty_gradient": _table(job, facts)["penalty_gradient"],
        "adjoint": 2 * product + over_arcs(4) + _cost(N * average),
        "transition_weight_gradient": gradient,
    }


_BY_SCHEDULE: dict[type[BoundGraph], Callable[[Job, Facts], dict[str, Cost]]] = {
    NonlinearSchedule: _table,
    PositionalSchedule: _table,
    LinearSchedule: _linear,
    FactoredSchedule: _factored,
}


def costs(job: Job, facts: Facts) -> dict[str, Cost]:
    """The cost of one execution of each instruction of this job: of an epoch, or else of a prediction."""
    found = _BY_SCHEDULE[schedule_for(job)](job, facts) | _common(job, facts)
    return {
        name: cost for name, cost in found.items() if job.training or INSTRUCTIONS[name].phase in ("FORWARD", "both")
    }
