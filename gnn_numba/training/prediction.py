"""FORWARD from a cold start, for `predict` and `states`, and what becomes of a loop that has not converged."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from gnn_numba.data.dataset import Dataset
from gnn_numba.engine.bound_model import BoundModel, bind
from gnn_numba.engine.cold_start import cold_forward
from gnn_numba.engine.diagnosis import failure, non_finite_advice, step_limit_message
from gnn_numba.engine.loops import Equation
from gnn_numba.engine.ordering import sorted_arcs
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.predictor import SmallGraphPredictor
from gnn_numba.engine.stopping import LoopResult, Status
from gnn_numba.errors import ConvergenceError, ConvergenceWarning, MemoryLimitError, option, warn
from gnn_numba.graph import Graph
from gnn_numba.kernels.layout import Array
from gnn_numba.training.problem import Part, Problem, check_graph, graph_for
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import Head

# On small inputs, setting up takes longer than solving, so each model keeps what it set up last. A thread takes that
# out while it uses it, and another thread then sets up its own.
_SMALL_GRAPH = 2**16  # nodes and arcs
_SMALL_MODEL = 2**18  # weights
_last_bound: WeakKeyDictionary[Snapshot, tuple[Head, BoundModel]] = WeakKeyDictionary()
_predictors: WeakKeyDictionary[Snapshot, tuple[Head, SmallGraphPredictor]] = WeakKeyDictionary()


def states(snapshot: Snapshot, data: Graph | Dataset) -> np.ndarray:
    """The fixed point, with a row for each node."""
    _, x = _forward(snapshot, graph_for(snapshot, data), lambda model: model.x.value)
    return x


def outputs(snapshot: Snapshot, data: Graph | Dataset) -> tuple[Head, np.ndarray]:
    """What the outputs mean, and the raw outputs."""
    snapshot.required_weights()
    graph = graph_for(snapshot, data)
    ready = _predictors.pop(snapshot, None) or _new_predictor(snapshot)
    if ready is not None:
        head, predictor = ready
        found = predictor.outputs(graph)
        _predictors[snapshot] = ready
        if found is not None:
            return head, found
    return _forward(snapshot, graph, lambda model: model.G.outputs)


def _new_predictor(snapshot: Snapshot) -> tuple[Head, SmallGraphPredictor] | None:
    """A predictor repays its set-up only for a model that has already been used on a small graph."""
    last = _last_bound.get(snapshot)
    if last is None:
        return None
    head, model = last
    if not SmallGraphPredictor.suits(model):
        return None
    parameters = Parameters(model.job.architecture, snapshot.required_weights(), model.device)  # with its own scratch
    return head, SmallGraphPredictor(parameters)


def _forward(snapshot: Snapshot, graph: Graph, result: Callable[[BoundModel], Array]) -> tuple[Head, np.ndarray]:
    """Run FORWARD, and return one of its results on the host."""
    is_small = graph.num_nodes + graph.num_arcs <= _SMALL_GRAPH and snapshot.weights is not None
    head, model = _bound_model(snapshot, graph, is_small)
    check_settled(snapshot, model, cold_forward(model))
    if not is_small or model.job.architecture.weight_count() > _SMALL_MODEL:
        return head, model.device.release(result(model))
    copy = model.device.host(result(model))
    _last_bound[snapshot] = head, model
    return head, copy


def _bound_model(snapshot: Snapshot, graph: Graph, is_small: bool) -> tuple[Head, BoundModel]:
    """The model on this graph, made from as much of the last one as will serve."""
    last = _last_bound.pop(snapshot, None)
    if last is not None:
        head, model = last
        if model.bound.sorted_arcs is sorted_arcs(graph):  # the same graph, unchanged
            return head, model
        if is_small and graph.num_nodes:
            check_graph(graph, model.job.architecture)
            return head, bind(model.parameters, graph, training=False)
    problem = Problem(snapshot, [Part(graph)], training=False)
    return problem.head, problem.bind()


def check_settled(snapshot: Snapshot, model: BoundModel, loop: LoopResult) -> None:
    """Refuse a FORWARD that found no fixed point, or warn of one that the user's `max_iter` cut short."""
    if loop.status == Status.NON_FINITE:
        raise failure(model, model.x, loop)
    require_fixed_point(model, model.x, loop)
    if not np.isfinite(model.device.release(model.G.outputs)).all():
        raise ConvergenceError(f"FORWARD reached a non-finite value in the outputs. {non_finite_advice()}")
    if loop.status != Status.STEP_LIMIT or model.options.tol == 0:
        return
    try:
        if not model.job.training:  # the explanation needs A, which prediction has no buffer for
            model = Problem(snapshot, [Part(model.bound.graph)]).bind()
            loop = cold_forward(model)
        warn_unless_settled(model, {model.x: loop})
    except MemoryLimitError:
        warn(f"FORWARD reached the step limit: raise {option('max_iter')}", ConvergenceWarning)


def require_fixed_point(model: BoundModel, equation: Equation, loop: LoopResult) -> None:
    """Raise `ConvergenceError` for a loop that has not converged, unless the user has chosen where it stops."""
    if not loop.status.is_success and model.options.seeks_fixed_point:
        raise failure(model, equation, loop)


def warn_unless_settled(model: BoundModel, loops: dict[Equation, LoopResult], all_finite: bool = True) -> None:
    """Give one warning about these equations' loops, if any has not converged or a result is not finite."""
    at_limit = [equation for equation, loop in loops.items() if loop.status == Status.STEP_LIMIT]
    non_finite = [equation for equation, loop in loops.items() if loop.status == Status.NON_FINITE]
    messages = []
    if at_limit and model.options.tol > 0:
        messages.append(step_limit_message(model, at_limit[0], loops[at_limit[0]]))
    if non_finite or not all_finite:
        what = non_finite[0].name if non_finite else "The loss or its gradient"
        messages.append(f"{what} reached a non-finite value. {non_finite_advice()}")
    if messages:
        warn(". ".join(messages), ConvergenceWarning)
