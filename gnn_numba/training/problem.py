"""Check a model against its data, before any kernel runs, and bind both to a device."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import as_array, fingerprint, finite
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.encoding import Encoding
from gnn_numba.engine import footprint
from gnn_numba.engine.architecture import Architecture, Degrees, Weights, initial_weights
from gnn_numba.engine.bound_graph import Job
from gnn_numba.engine.bound_model import BoundModel, bind
from gnn_numba.engine.ordering import renumbered
from gnn_numba.engine.parameters import Parameters, open_device
from gnn_numba.engine.protocols import ONE_PROCESS, Communicator, Device, Loss, own_nodes
from gnn_numba.engine.solvers import goes_by_colour
from gnn_numba.errors import InputError, option
from gnn_numba.graph import Graph, with_labels
from gnn_numba.options import Options
from gnn_numba.training.losses import Supervised
from gnn_numba.training.own_loss import LossFunction, OwnLoss, wants
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import ClassWeight, Head, Supervision, Targets, class_weights, loss_for
from gnn_numba.training.units import Scaling, Units


def with_encoding(model: Snapshot, data: object) -> Snapshot:
    """The model with the encoding of its training data, if it has none and has seen no targets yet."""
    if model.encoding is not None or model.head is not None:
        return model
    encoding = data.fit_encoding() if isinstance(data, Dataset) else getattr(data, "encoding", None)
    return replace(model, encoding=encoding) if isinstance(encoding, Encoding) else model


def graph_for(model: Snapshot, data: Graph | Dataset) -> Graph:
    """The graph that the model is to read. A `Dataset` is encoded as the model's training data was."""
    if isinstance(data, Dataset):
        graph = _encoded(model, data)
    elif isinstance(data, Graph):
        _check_encoding(model, data)
        graph = _with_graph_sizes(data, model.encoding)
    else:
        kind = type(data)
        name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
        raise InputError(
            f"graph must be a gnn_numba.Graph or a Dataset; got {name}. For files and other libraries' graphs, use "
            "gnn_numba.read(...)"
        )
    if model.options.dtype == "float32":
        graph.derived(_check_float32)
    return graph


def targets_in(dataset: Dataset, model: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """`dataset.targets` for the model's task, and in its classes if it has any."""
    head = model.head
    if head is not None and model.encoding is not None:
        dataset = dataset.with_targets_as_trained(model.encoding)
    y, known = dataset.targets(head.task if head else model.options.task)
    return y if head is None or head.classes is None else head.respelled(y, known), known


def _encoded(model: Snapshot, dataset: Dataset) -> Graph:
    if model.encoding is not None:
        return dataset.graph_as_trained(model.encoding)
    if model.weights is not None:
        raise InputError(
            "the model has no column encoding, because it was trained on arrays or given its weights: pass a Graph, or "
            "set model.encoding to the Encoding that made its labels"
        )
    return dataset.graph()


def _check_encoding(model: Snapshot, graph: Graph) -> None:
    difference = None if model.encoding is None else model.encoding.difference(graph.encoding)
    if difference:
        raise InputError(
            f"the graph was not encoded as the model's training data was: {difference}. Pass the Dataset itself, or "
            "dataset.graph_as_trained(model.encoding)"
        )


def _with_graph_sizes(graph: Graph, encoding: Encoding | None) -> Graph:
    """The graph with the label that follows from its structure, if the encoding has that and the graph does not."""
    if encoding is None or encoding.graph_size is None or graph.node_label_dim != encoding.node_label_dim - 1:
        return graph
    return with_labels(graph, encoding.graph_size.added_to(graph.node_labels, graph.graph_index), graph.arc_labels)


def _check_float32(graph: Graph) -> None:
    for name, labels in (("node_labels", graph.node_labels), ("arc_labels", graph.arc_labels)):
        if labels.size and labels.dtype != np.float32:
            finite(name, labels, np.float32)


def check_graph(graph: Graph, architecture: Architecture) -> None:
    """Refuse a graph whose labels have other sizes than the model's, or that needs more slots than it has."""
    expected = (architecture.node_label_dim, architecture.arc_label_dim)
    if graph.num_nodes and (graph.node_label_dim, graph.arc_label_dim) != expected:
        raise InputError(
            f"the model takes {expected[0]} node labels and {expected[1]} arc labels, but the graph has "
            f"{graph.node_label_dim} and {graph.arc_label_dim}"
        )
    if architecture.slots and graph.in_degree.max(initial=0) > architecture.slots:
        node = int(graph.in_degree.argmax())
        degree = int(graph.in_degree[node])
        raise InputError(
            f"node {graph.node_name(node)} has {degree} neighbours, but the positional model has "
            f"{option('max_neighbours', architecture.slots)}: train one with {option('max_neighbours', degree)} or more"
        )


class Provenance(NamedTuple):
    """Where the nodes of a part come from. Usually they are simply those of the user's graph."""

    graph: Graph
    """The graph that the user passed."""
    nodes: np.ndarray
    """Each node's number in that graph."""
    positions: np.ndarray
    """Each node's number in all the data of the job, which decides its batch and its dropout."""


@dataclass(frozen=True)
class Part:
    """A graph to train or to validate on, and the rows of it that a loss is taken over."""

    graph: Graph
    supervision: Supervision | None = None
    cut_from: Provenance | None = None
    """Given if this is only some of the job's data, or is in another order."""

    @classmethod
    def of(
        cls,
        model: Snapshot,
        data: Graph | Dataset,
        y: ArrayLike | None,
        rows: ArrayLike | None = None,
        name: str = "train",
    ) -> "Part":
        """Check the user's data for a model. Messages call the rows `name`."""
        graph = graph_for(model, data)
        return cls(graph, Supervision.of(graph, y, rows, name, model.options))

    @property
    def origin(self) -> Provenance:
        nodes = np.arange(self.graph.num_nodes, dtype=np.int32)
        return self.cut_from or Provenance(self.graph, nodes, nodes)

    def on(self, graph: Graph, nodes: np.ndarray, per_graph: bool) -> "Part":
        """The same part on a graph whose node k is node nodes[k] of this one. A ghost is not supervised."""
        supervision, origin = self.supervision, self.origin
        if supervision is not None:
            old_rows = np.unique(self.graph.graph_index[nodes]) if per_graph else nodes[: own_nodes(graph)]
            places = np.full(self.graph.num_nodes, -1, np.int32)
            places[supervision.rows] = np.arange(len(supervision.rows))
            rows = np.flatnonzero(places[old_rows] >= 0).astype(np.int32)
            supervision = Supervision(rows, supervision.values[places[old_rows[rows]]])
        return Part(graph, supervision, Provenance(origin.graph, origin.nodes[nodes], origin.positions[nodes]))


class Summary(NamedTuple):
    """What the model's sizes and the way of training depend on, of one part of the data."""

    label_dims: tuple[int, int] | None
    """The sizes of a node's label and of an arc's. None where there are no nodes."""
    degrees: Degrees
    is_set_of_graphs: bool
    samples: list[np.ndarray]
    """Enough rows of y to tell what the outputs are to mean."""
    lacks_y: bool

    @classmethod
    def of(cls, part: Part, options: Options, comm: Communicator) -> "Summary":
        """The summary of a part, over the shares of all ranks."""
        graph, supervision = part.graph, part.supervision
        values = np.zeros(0) if supervision is None else supervision.values
        is_regression = options.task == "regression" or (options.task is None and values.dtype.kind == "f")
        sample = values[:1] if is_regression or values.size != len(values) else np.unique(values)
        label_dims = (graph.node_label_dim, graph.arc_label_dim) if graph.num_nodes else None
        is_set_of_graphs = options.readout is not None or graph.num_graphs > 1
        lacks_y = supervision is not None and supervision.lacks_y
        shares = comm.allgather(cls(label_dims, Degrees.of(graph, options), is_set_of_graphs, [sample], lacks_y))
        return cls(
            label_dims=next((each.label_dims for each in shares if each.label_dims), None),
            degrees=Degrees(*map(max, zip(*(each.degrees for each in shares), strict=True))),
            is_set_of_graphs=any(each.is_set_of_graphs for each in shares),
            samples=[each.samples[0] for each in shares],
            lacks_y=any(each.lacks_y for each in shares),
        )


class Problem:
    """A model and its data, checked.

    Attributes:
        parts: the graph to work on, then optionally one to validate on.
        head: what the outputs mean.
        architecture: the sizes of the networks.
        targets: those of each part that has any, as the loss kernel reads them.
        own_loss: the user's function, if there is one.
    """

    def __init__(
        self,
        model: Snapshot,
        parts: list[Part],
        training: bool = True,
        comm: Communicator = ONE_PROCESS,
        own_loss: LossFunction | None = None,
    ) -> None:
        """Without `training`, only FORWARD can run. The ranks of `comm` each have a share of the parts."""
        self.own_loss = own_loss
        self.model = model
        self.options = model.options
        self.parts = parts
        self.training = training
        self.comm = comm
        self.summaries = [Summary.of(part, self.options, comm) for part in parts]
        label_dims = self.summaries[0].label_dims
        if label_dims is None:
            raise InputError("the graph has no nodes")
        if parts[0].supervision is not None:
            self._check_some_rows_are_supervised()
        samples = [sample for summary in self.summaries for sample in summary.samples if sample.size]
        self.has_targets = bool(samples)
        self.head = self._head_for(samples)
        self.architecture = model.architecture or self._new_architecture(label_dims)
        for part in parts:
            check_graph(part.graph, self.architecture)
        self._class_weights = np.zeros(0)
        self._training_units: Units | None = None
        self.targets = self._encode_targets()

    @classmethod
    def supervised(
        cls, model: Snapshot, data: Graph | Dataset, y: ArrayLike, train: ArrayLike | None = None
    ) -> "Problem":
        """The problem of one graph and its targets."""
        if y is None:
            raise InputError("y is needed; a Dataset has its own in dataset.targets()")
        return cls(model, [Part.of(model, data, y, train)])

    @classmethod
    def unsupervised(cls, model: Snapshot, data: Graph | Dataset, training: bool = True) -> "Problem":
        """The problem of one graph without targets."""
        return cls(model, [Part(graph_for(model, data))], training)

    def _check_some_rows_are_supervised(self) -> None:
        for summary, name, default in zip(self.summaries, ("train", "validation"), ("all", "none"), strict=False):
            if not any(map(len, summary.samples)):
                raise InputError(f"{name} selects no supervised row: give at least one index, or None for {default}")

    def _head_for(self, samples: list[np.ndarray]) -> Head:
        model, head = self.model, self.model.head
        if not samples:
            return head or Head.assume(self.options, model.outputs or 1)
        if head is None:
            logged = tuple(model.encoding.logged_targets) if model.encoding else ()
            head = replace(Head.infer(self.options, samples, model.outputs), logged=logged)
        head = replace(head, loss=loss_for(self.options, head.task))
        if model.outputs not in (None, head.outputs):
            source = option("outputs", model.outputs) if model.weights is None else f"weights give {model.outputs}"
            raise InputError(f"y needs {head.outputs} outputs, but the model's {source}")
        return head

    def _new_architecture(self, label_dims: tuple[int, int]) -> Architecture:
        """The sizes for a model that meets data for the first time. It may have been given its weights."""
        options, weights = self.options, self.model.weights
        without_slots = Architecture(options, *label_dims, self.head.outputs, slots=0)
        if weights is not None and options.max_neighbours is None:
            slots = without_slots.kind.slots_of(weights["transition.W0"].shape[1], without_slots.widths)
        else:
            slots = without_slots.kind.slots(options, max(summary.degrees.largest_in for summary in self.summaries))
        architecture = replace(without_slots, slots=slots)
        if weights is not None:
            architecture.check(weights)
        return architecture

    def _encode_targets(self) -> list[Targets]:
        dtype = self.options.dtype
        encoded = [self.head.encode(part.supervision, dtype) for part in self.parts if part.supervision]
        if self._training_units is not None and self._training_units.targets.changes_anything:
            encoded = [each.in_units(self._training_units.targets) for each in encoded]
        per_graph = self.options.readout is not None
        return [replace(each, weights=self._class_weights.astype(dtype), per_graph=per_graph) for each in encoded]

    def replace_parts(self, parts: list[Part]) -> None:
        """Go on with only some of the data. The sizes and the initial weights stay those for all of it."""
        self.parts = parts
        self.targets = self._encode_targets()

    def weigh_classes(self, given: ClassWeight) -> None:
        """Give each class's rows a factor in the loss, in training and in validation."""
        classes = self.head.classes
        counts = np.bincount(self.targets[0].codes, minlength=0 if classes is None else len(classes))
        self._class_weights = class_weights(given, classes, np.sum(self.comm.allgather(counts), 0))
        self.targets = self._encode_targets()

    def weights(self) -> Weights:
        """The model's weights, or else the initial ones for this graph, in the units of the parts."""
        given, units = self.model.weights, self._training_units
        if given is not None:
            return given if units is None else units.taken_out_of(given, self.architecture)
        initial = initial_weights(self.architecture, self.summaries[0].degrees)
        if self.units is None:
            return initial
        initial = self.units.centred(initial)
        return self.units.folded_into(initial, self.architecture) if units is None else initial

    @cached_property
    def units(self) -> Units | None:
        """The model's units or, for a new one, those of this data. None where that is about of unit size."""
        if self.model.weights is not None:
            return self.model.units
        architecture, graph = self.architecture, self.parts[0].graph
        owned = own_nodes(graph)  # a ghost counts on its own rank
        nodes, arcs = Scaling.none(architecture.node_label_dim), Scaling.none(architecture.arc_label_dim)
        if self.model.encoding is None:  # which has done this, on the training rows alone
            nodes = Scaling.of(graph.node_labels[:owned], architecture.node_label_dim, self.comm)
            arcs = Scaling.of(graph.arc_labels, architecture.arc_label_dim, self.comm)
        units = Units(nodes, arcs, Scaling.none(self.head.outputs))
        if self.has_targets and self._may_scale_targets and self.own_loss is None:
            assert self.parts[0].supervision is not None
            y = self.head.as_outputs(self.parts[0].supervision)
            may_shift = self.options.readout != "sum"  # which would multiply a shift by the number of nodes
            units = replace(units, targets=Scaling.of(y, self.head.outputs, self.comm, may_shift))
        for name, scaling in units.scalings.items():
            scaling.check((f"column {k} of {name}" for k in range(len(scaling.scale))), self.options.dtype)
        if architecture.slots:
            by_degree = np.bincount(graph.in_degree[:owned], minlength=architecture.slots + 1)
            by_degree = self.comm.sum(by_degree.astype(float))
            units = units.for_slots(architecture, shares_filled=1 - by_degree.cumsum()[:-1] / by_degree.sum())
        return units if units.changes_anything else None

    @property
    def _may_scale_targets(self) -> bool:
        """Whether the best outputs follow their targets into other units. A bounded output is in the user's own."""
        return self.head.classes is None and self.head.loss == "squared" and self.options.output_activation == "linear"

    def in_training_units(self) -> "Problem":
        """The same problem in the model's `units`. Its `result` is in the user's again."""
        units = self.units
        if units is None or self._training_units is not None:
            return self
        shifts_a_sum = self.options.readout == "sum" and units.targets.shift.any()
        if self.own_loss is not None or shifts_a_sum or not self._may_scale_targets:
            units = units.for_labels_only()
        graphs = {id(part.graph): part.graph for part in self.parts}  # training and validation often have one graph
        graphs = {key: units.applied_to(graph) for key, graph in graphs.items()}
        problem = copy.copy(self)
        problem._training_units = units
        problem.replace_parts(
            [replace(part, graph=graphs[id(part.graph)], cut_from=part.origin) for part in self.parts]
        )
        return problem

    def renumber(self) -> None:
        """Put neighbours near each other in memory, where no result but its rounding depends on the nodes' order."""
        options = self.options
        order_matters = self.own_loss is not None or options.readout == "first" or goes_by_colour(options)
        if order_matters or options.backend != "cpu" or self.comm.size > 1:
            return
        graphs = {id(part.graph): part.graph for part in self.parts}
        new = {key: renumbered(graph) for key, graph in graphs.items()}
        if any(new.values()):
            self.replace_parts(
                [
                    part.on(*found, per_graph=bool(options.readout)) if (found := new[id(part.graph)]) else part
                    for part in self.parts
                ]
            )

    def fingerprint(self, one_hot: bool = False) -> str:
        """A hash of the data, for a checkpoint. With `one_hot`, it is that of dense labels and a matrix of targets."""
        arrays: list[np.ndarray | None] = []
        for part, targets in zip(self.parts, self.targets, strict=True):
            graph = part.graph
            labels = as_array("node_labels", graph.node_labels) if one_hot else graph.node_labels
            arrays += [graph.edge_index, labels, graph.arc_labels, graph.graph_index, targets.rows]
            arrays += [targets.as_matrix()] if one_hot else [targets.y, targets.codes]
        return fingerprint(*arrays)

    def jobs(self, dense: bool = False, graphs: list[Graph] | None = None) -> list[Job]:
        """The job on each part, or on `graphs` in their place. Only the first is trained on."""
        graphs = graphs or [part.graph for part in self.parts]
        return [Job.of(self.architecture, graph, self.training and k == 0, dense) for k, graph in enumerate(graphs)]

    def parameters(self, jobs: list[Job], device: Device | None = None, more_bytes: int = 0) -> Parameters:
        """The weights on a device that has room for these jobs, and for `more_bytes`."""
        device = footprint.limit_chunks(device or open_device(self.options), jobs[0])
        footprint.check_fits(jobs, device, more_bytes)
        parameters = Parameters(self.architecture, self.weights(), device, self.comm)
        parameters.centres = self._training_units.centres if self._training_units else {}
        return parameters

    def bind(self, device: Device | None = None, more_bytes: int = 0, dense: bool = False) -> BoundModel:
        """The model on the graph of a problem that has one part."""
        (job,) = self.jobs(dense)
        return bind(self.parameters([job], device, more_bytes), self.parts[0].graph, job.training, dense)

    def bind_supervised(self, device: Device | None = None) -> tuple[BoundModel, Loss]:
        """The same, with the loss on that part's targets."""
        model = self.bind(device)
        return model, self.loss(model.parameters)

    def loss(self, parameters: Parameters, k: int = 0, batch: tuple[Targets, np.ndarray] | None = None) -> Loss:
        """The loss on part k, or on a `batch` of it: some targets, and that part's rows of outputs that it has."""
        targets, rows = batch or (self.targets[k], slice(None))
        if self.own_loss is None or (k > 0 and self.score is not None):
            return Supervised(targets, parameters, scored=k > 0)
        return OwnLoss(self.own_loss, self.parts[k].origin.graph, targets, self._row_names[k][rows], parameters)

    @cached_property
    def score(self) -> str | None:
        """What validation measures beside its loss: "accuracy", "rmse", or under the user's loss nothing.

        That loss also validates, unless it knows only the outputs and there are targets to compare those with.
        """
        if self.own_loss is not None and (self.summaries[-1].lacks_y or wants(self.own_loss, has_y=True)):
            return None
        return "rmse" if self.head.classes is None else "accuracy"

    @cached_property
    def _row_names(self) -> list[np.ndarray]:
        """For each part, the number that each row of its outputs has in the user's graph."""
        origins = [part.origin for part in self.parts]
        return [np.unique(graph.graph_index[nodes]) if self.options.readout else nodes for graph, nodes, _ in origins]

    def result(self, weights: Weights, trained: bool = False) -> Snapshot:
        """The model with these weights. What its outputs mean changes only once it has been `trained` on them."""
        head = self.head if self.has_targets and (trained or self.model.head is None) else self.model.head
        if self.model.weights is not None and not trained:
            weights = self.model.weights  # as they were, without the rounding of a change of units
        elif self._training_units is not None:
            weights = self._training_units.folded_into(weights, self.architecture)
        return replace(self.model, weights=weights, architecture=self.architecture, head=head, units=self.units)
