"""Predictions for one small graph after another, in one call each. Binding each would take longer than solving it."""

import numpy as np

from gnn_numba.engine.bound_graph import BoundGraph, Job
from gnn_numba.engine.bound_model import BoundModel
from gnn_numba.engine.loops import STEPS_AT_ONCE
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.schedules.factored import FactoredSchedule
from gnn_numba.engine.solvers import Plain, Settling
from gnn_numba.engine.stopping import UNREVIEWED
from gnn_numba.graph import Graph
from gnn_numba.kernels import objective
from gnn_numba.kernels.cpu import small
from gnn_numba.kernels.stopping import ROUNDING

MOST_NODES = 256
MOST_ARCS = 2048


class SmallGraphPredictor:
    """Binds a graph of the largest size that it takes, once. `kernels/cpu/small.py` overwrites that for each graph."""

    @staticmethod
    def suits(model: BoundModel) -> bool:
        """Whether it would take the same steps as this model does."""
        options = model.options
        return (
            isinstance(model.F, FactoredSchedule)
            and model.solver_type in (Plain, Settling)
            and model.job.nonzeros is None
            and (options.tol > 0 or options.fixed_steps <= STEPS_AT_ONCE)
        )

    def __init__(self, parameters: Parameters) -> None:
        architecture = parameters.architecture
        options = architecture.options
        node_labels = np.zeros((MOST_NODES, architecture.node_label_dim))
        arc_labels = np.zeros((MOST_ARCS, architecture.arc_label_dim))
        largest = Graph(np.zeros((2, MOST_ARCS), int), node_labels, arc_labels)
        self.bound = bound = BoundGraph(
            Job(architecture, MOST_NODES, MOST_ARCS, 1, training=False), largest, parameters
        )
        self.schedule = FactoredSchedule(bound)
        self.schedule.setup()
        model = BoundModel(self.schedule)
        equation = self.schedule.x
        traversal = equation.traversal(skipping=model.solver_type is Settling and options.tol > 0)
        one_chunk = np.zeros(2, np.int64)
        one_stage = np.arange(2, dtype=np.int64)
        x = bound.buffers.x.value
        stopping = model.stopping_for_x()
        limits = np.array(stopping.limits(), bound.real)
        limits[ROUNDING] = 0  # so that the loop does not pause for a node that only rounding may be stirring
        most_steps = min(stopping.max_iter, UNREVIEWED) if options.tol else stopping.max_iter
        self._edge_index = np.zeros((2, MOST_ARCS), np.int32)
        self._arc_labels = arc_labels.astype(bound.real)
        room = small.Room(
            edge_index=self._edge_index,
            arc_labels=self._arc_labels,
            g=bound.g,
            adjacency=traversal.adjacency,
            plan=one_chunk,
            stages=one_stage,
            work=parameters.work,
            record=traversal.record,
            x=x,
            values=equation.rows,
            table=equation.table,
            spare_table=equation.spare_table,
            o=bound.buffers.o,
        )
        rule = small.StoppingRule(stopping.epsilon, most_steps, limits)
        self._arguments = room, bound.networks.transition, bound.networks.output, equation.model, equation.update, rule

    def _takes(self, graph: Graph) -> bool:
        architecture = self.bound.job.architecture
        if not (0 < graph.num_nodes <= MOST_NODES and graph.num_arcs <= MOST_ARCS):
            return False
        if graph.node_label_dim != architecture.node_label_dim or graph.arc_label_dim != architecture.arc_label_dim:
            return False
        if graph.num_graphs > 1 and architecture.options.readout:
            return False
        job = Job.of(architecture, graph, training=False)
        return job.nonzeros is None and isinstance(graph.node_labels, np.ndarray) and FactoredSchedule.pays(job)

    def outputs(self, graph: Graph) -> np.ndarray | None:
        """The outputs, or None for a graph that it does not take, or on which the loop did not plainly converge."""
        if not self._takes(graph):
            return None
        bound = self.bound
        nodes, arcs = graph.num_nodes, graph.num_arcs
        self._edge_index[:, :arcs] = graph.edge_index
        self._arc_labels[:arcs] = graph.arc_labels
        bound.g.node_labels[:nodes] = graph.node_labels
        if not self.schedule.cpu.call(small.forward, nodes, arcs, *self._arguments):
            return None
        outputs = self._read_out(bound.buffers.o[:nodes]).astype(bound.real)
        activation = bound.options.output_activation
        if activation != "linear":
            bound.run(objective.activate, bound.device.plan(len(outputs)), activation == "sigmoid", outputs)
        return outputs if np.isfinite(outputs).all() else None

    def _read_out(self, o: np.ndarray) -> np.ndarray:
        """The readout over one graph, rounded as the kernels' segment sum rounds it."""
        readout = self.bound.options.readout
        if readout is None:
            return o
        if readout == "first":
            o = o[:1]
        scale = float(self.bound.real(1 / len(o))) if readout == "mean" else 1.0
        return np.cumsum(o, 0, np.float64)[-1:] * scale
