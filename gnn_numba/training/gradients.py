"""FORWARD and BACKWARD from a cold start, without an update: `GNN.gradient` and the pullback of `GNN.vjp`."""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import as_numbers, finite
from gnn_numba.engine import epoch, footprint
from gnn_numba.engine.architecture import Weights
from gnn_numba.engine.cold_start import cold_forward
from gnn_numba.engine.stopping import Status
from gnn_numba.errors import InputError
from gnn_numba.training.losses import Cotangent
from gnn_numba.training.prediction import check_settled, require_fixed_point, warn_unless_settled
from gnn_numba.training.problem import Problem


@dataclass(frozen=True)
class GradientResult:
    """The result of `GNN.gradient`: one epoch from a cold start.

    Examples:
        >>> from gnn_numba import GNN, Graph
        >>> result = GNN(state_dim=4).gradient(Graph([[0, 1], [1, 2]], [1.0, 0.0, -1.0]), y=[0.0, 1.0, 0.0])
        >>> result.states.shape, result.outputs.shape, result.converged
        ((3, 4), (3, 1), True)
    """

    states: np.ndarray
    """The fixed point, of shape (N, s)."""
    outputs: np.ndarray
    """The raw outputs, with a row for each node or, under a readout, for each graph."""
    loss: float
    """e, summed over the supervised rows."""
    penalty: float
    """p, before it is weighted."""
    t_r: int
    """The number of nodes with a column of A whose norm is above μ."""
    itf: int
    """The steps of FORWARD."""
    itb: int
    """The steps of BACKWARD."""
    gradient: Weights
    """The gradient of loss + penalty_weight × penalty, named and shaped like the weights."""
    forward_status: Status
    backward_status: Status

    @property
    def converged(self) -> bool:
        """Whether both loops converged. A truncated or unrolled BACKWARD need only be finite."""
        return self.forward_status.is_success and self.backward_status.is_success


def _all_finite(arrays: dict[str, np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def gradient(problem: Problem) -> GradientResult:
    """The loss of a problem with targets, and its gradient."""
    model, loss = problem.bind_supervised()
    forward = cold_forward(model)
    require_fixed_point(model, model.x, forward)
    backward = epoch.backward(model, loss)
    require_fixed_point(model, model.z, backward)
    totals = model.parameters.collect()
    slopes = problem.architecture.unflatten(totals.gradient)
    warn_unless_settled(model, {model.x: forward, model.z: backward}, totals.finite and _all_finite(slopes))
    return GradientResult(
        states=model.device.release(model.x.value),
        outputs=model.device.release(model.G.outputs),
        loss=totals.loss,
        penalty=totals.penalty,
        t_r=totals.t_r,
        itf=forward.steps,
        itb=backward.steps,
        gradient=slopes,
        forward_status=forward.status,
        backward_status=backward.status,
    )


class Pullback:
    """BACKWARD at the fixed point that `GNN.vjp` found. It has its own copy of the weights, and may be called often."""

    def __init__(self, problem: Problem, labels: bool = True, given_labels: int | None = None) -> None:
        """Run FORWARD. Without `labels`, their gradients are left out, and sparse labels stay sparse.

        `given_labels` counts the caller's node labels, where the encoding may have added the graph's size to them.
        """
        self._given_labels = given_labels
        (job,) = problem.jobs(dense=labels)
        self._model = problem.bind(more_bytes=footprint.delta_bytes(job) if labels else 0, dense=labels)
        self._labels = labels
        self._lock = threading.Lock()
        check_settled(problem.model, self._model, cold_forward(self._model))

    @property
    def outputs(self) -> np.ndarray:
        """A copy of the raw outputs."""
        return self._model.device.host(self._model.G.outputs)

    def __call__(self, cotangent: ArrayLike, penalty: bool = False) -> dict[str, np.ndarray]:
        """The gradient of Σ cotangent × outputs: named like the weights, plus "node_labels" and "arc_labels".

        With `penalty`, β ∂p/∂w is added to the weights' entries.
        """
        model = self._model
        given = as_numbers("cotangent", cotangent)
        shape = tuple(model.G.outputs.shape)
        if given.shape != shape and (*given.shape, 1) != shape:
            raise InputError(f"cotangent must have the shape of the outputs, {shape}; got {given.shape}")
        loss = Cotangent(finite("cotangent", given, model.options.dtype).reshape(shape), model.device)
        with self._lock:
            if self._labels:
                model.keep_deltas()
            try:
                backward = epoch.backward(model, loss, penalty=penalty)
            finally:  # also after Ctrl-C, so that the next call starts from zero
                totals = model.parameters.collect()
            require_fixed_point(model, model.z, backward)
            slopes = model.job.architecture.unflatten(totals.gradient)
            if self._labels:
                of_nodes, of_arcs = model.label_gradient()
                slopes |= {"node_labels": of_nodes[:, : self._given_labels], "arc_labels": of_arcs}
            warn_unless_settled(model, {model.z: backward}, totals.finite and _all_finite(slopes))
        return slopes

    def penalty(self) -> tuple[float, Weights]:
        """β p and β ∂p/∂w at these states, without either loop."""
        model = self._model
        with self._lock:
            try:
                if model.is_penalised and model.options.penalty_weight > 0:
                    model.F.jacobian()
                    model.penalty.column_norms()
                    model.penalty.penalty_gradient()
            finally:
                totals = model.parameters.collect()
        return model.options.penalty_weight * totals.penalty, model.job.architecture.unflatten(totals.gradient)
