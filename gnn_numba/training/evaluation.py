"""Train on one split of a dataset without letting held-out rows leak in, and score the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba.data.dataset import Dataset
from gnn_numba.data.features import GraphSize, places_among
from gnn_numba.data.splits import Split, Splitter
from gnn_numba.engine.architecture import KINDS
from gnn_numba.errors import ConvergenceError, ConvergenceWarning, InputError, warn
from gnn_numba.graph import Graph
from gnn_numba.options import Options
from gnn_numba.training import metrics, prediction
from gnn_numba.training.fitting import UNDIVIDED, Division, Request, fit
from gnn_numba.training.metrics import Scores, known_mean, loss_of, root_mean_square
from gnn_numba.training.recipes import Choices, Shape, suited, with_hops
from gnn_numba.training.seen import Seen, keys_of
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import Head, Supervision
from gnn_numba.training.trainer import Rules, Settings
from gnn_numba.training.units import Scaling, Units

_ON_THE_DATA = ("keeps_copies_together", "keeps_indicators", "reads_graph_size")
"""The `Rules` that decide the split and the encoding. All checkpoints of one command must agree on them."""

_WITHOUT_ARCS = {
    "kind": "nonlinear",
    "state_dim": 1,
    "hidden": (),
    "schedule": "table",
    "solver": "plain",
    "penalty_weight": 0.0,
    "tol": 0.0,
    "max_iter": 1,
    "backward": "implicit",
    "backward_steps": None,
}
"""The cheapest F, for a graph on which it can only give zero."""


@dataclass(frozen=True)
class Outcome:
    """A trained model, its history, and its scores on each part of the split."""

    model: Snapshot
    history: pd.DataFrame
    scores: Scores
    validation_losses: np.ndarray
    """For each validation row, what the search for settings lowers: its squared error, or 1 if its class is wrong.

    Under class weights those are scaled so that each class counts alike.
    """


def options_for(dataset: Dataset, options: Options) -> Options:
    """Fill in what the whole dataset decides: the readout, and enough slots for every node."""
    if options.readout and dataset.target_columns and not dataset.per_graph:
        raise InputError("readout needs targets on graphs, but this data has them on nodes")
    if dataset.per_graph and options.readout is None:
        options = replace(options, readout="mean")
    slots = KINDS[options.kind].slots(options, int(dataset.structure.in_degree.max()))
    return replace(options, max_neighbours=slots) if slots else options


def _standardisation(y: np.ndarray, options: Options) -> Scaling:
    """The shift and the scale of each column of regression targets."""
    can_shift = options.readout != "sum"  # a sum over a graph's nodes would multiply a shift by their number
    shift = known_mean(y) if can_shift else np.zeros(y.shape[1:])
    spread = root_mean_square(y - shift, 0)
    is_constant = spread == 0
    if can_shift:
        is_constant |= np.fmin.reduce(y, 0) == np.fmax.reduce(y, 0)
    return Scaling(shift, np.where(is_constant, np.where(shift != 0, np.abs(shift), 1.0), spread))


class Experiment:
    """Training and scoring on one split. Only the pieces (graphs, or components) with training rows are trained on."""

    def __init__(
        self,
        dataset: Dataset,
        y: np.ndarray,
        split: Split,
        options: Options,
        rules: Rules = Rules(),  # noqa: B008
    ) -> None:
        """Unless the options name a readout, nodes are told their graph's size, which the default mean would hide."""
        self._dataset = dataset
        self._rules = Rules(**{name: getattr(rules, name) for name in _ON_THE_DATA})
        self.y = y if y.ndim > 1 else np.ma.getdata(y)  # the split leaves out the rows without a target
        self.split = split
        self.per_graph = dataset.per_graph
        self.options = options_for(dataset, options)
        self._piece = dataset.graph_index if self.per_graph else dataset.structure.components()
        nodes = split.nodes_to_learn_from(dataset)
        self.encoding = dataset.fit_encoding(nodes, rules.keeps_indicators)
        if self.per_graph and options.readout is None and rules.reads_graph_size:
            self.encoding = replace(self.encoding, graph_size=GraphSize.fit(dataset.graph_index[nodes]))
        self._scaling: Scaling | None = None
        is_regression = y.dtype.kind == "f" and options.task != "classification"
        self._y_to_learn = self._standardised_y() if is_regression else self.y

    @classmethod
    def usual(cls, dataset: Dataset, options: Options) -> "Experiment":
        """That of a plain `train`: on the data's own split, or else on one from the seed."""
        y, known = dataset.targets(options.task)
        return cls(dataset, y, Splitter(dataset, y, known, options.seed).single(), options)

    @cached_property
    def graph(self) -> Graph:
        return self._dataset.graph(self.encoding)

    @cached_property
    def _seen(self) -> Seen:
        """The rows of each part of the split, as every model that is trained here remembers them."""
        return Seen.of([keys_of(self.graph, self.per_graph, rows, self.y[rows]) for rows in vars(self.split).values()])

    def choices(self, given: Mapping[str, Any]) -> Choices:
        """The options and settings that suit the training data, under those that the user has `given`."""
        return suited(self.shape, given)

    def _standardised_y(self) -> np.ndarray:
        """Regression targets in the units in which they are learned. The shift and the scale go to `_scaling`."""
        values = np.ma.filled(self.y, np.nan).copy()
        columns = values.reshape(len(values), -1)
        logged = self.encoding.logged_targets
        columns[:, logged] = np.log10(columns[:, logged])
        if self.options.output_activation == "linear":  # bounded outputs are already in the user's units
            self._scaling = _standardisation(columns[self.split.train], self.options)
            names = [f"the target {name!r}" for name in self.encoding.targets or ["y"] * columns.shape[1]]
            self._scaling.check(names, self.options.dtype, least_resolution=1000)
            values = (values - self._scaling.shift) / self._scaling.scale
        return np.ma.masked_invalid(values) if np.ma.isMaskedArray(self.y) else values

    @cached_property
    def shape(self) -> Shape:
        """The sizes of the training data and the type of its targets, from which `recipes.py` chooses settings."""
        rows = int(self.split.train.sum())
        pieces = rows if self.per_graph else len(np.unique(self._piece[self.split.train]))
        nodes = self._nodes_around(self.split.train)
        structure = self._dataset.structure
        shape = Shape(self.encoding.node_label_dim, rows, self.per_graph, self.y.dtype.kind != "f", pieces)
        return with_hops(shape, structure, nodes)

    def _nodes_around(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the nodes whose piece holds one of these rows."""
        return rows[self._piece] if self.per_graph else np.isin(self._piece, self._piece[rows])

    def _data_around(self, graph: Graph, rows: np.ndarray) -> tuple[Graph, np.ndarray, np.ndarray]:
        """The part of the graph that these rows depend on, with its y, and the rows' mask there."""
        nodes = self._nodes_around(rows) if graph.num_arcs or self.per_graph else rows
        kept = rows if self.per_graph else nodes
        return graph if nodes.all() else graph.subgraph(nodes), self._y_to_learn[kept], rows[kept]

    def request(self, options: Options, settings: Settings, graph: Graph) -> Request:
        """The fit of a new model on the pieces of the graph that have training rows, validated on their like."""
        if isinstance(settings.class_weight, Mapping):
            settings = replace(settings, class_weight=self._without_classes_of_the_test(settings.class_weight))
        new_model = Snapshot(options, encoding=replace(self.encoding, logged_targets=[]))
        request = Request(new_model, *self._data_around(graph, self.split.train), settings=settings, rules=self._rules)
        if not self.split.validation.any():
            return replace(request, settings=replace(settings, patience=None, min_improvement=0.0))
        other_graph, other_y, rows = self._data_around(graph, self.split.validation)
        return replace(request, validation=rows, validation_data=(other_graph, other_y))

    def _without_classes_of_the_test(self, weights: Mapping[Any, float]) -> dict[Any, float]:
        """Class weights without those of classes that only the test part has, as a rare one may in some fold."""
        fitted = np.unique(self.y[self.split.train | self.split.validation]).tolist()
        classes = fitted + np.setdiff1d(self.y[self.split.test], fitted).tolist()
        places = places_among(list(map(str, classes)), list(map(str, weights)))
        return {name: weights[name] for name, place in zip(weights, places, strict=True) if place < len(fitted)}

    def completed(self, options: Options) -> Options:
        """The options with what the whole dataset decides: the readout, and enough slots for every node."""
        return options_for(self._dataset, replace(options, readout=options.readout or self.options.readout))

    def train(
        self,
        settings: Settings,
        arcs: bool = True,
        options: Options | None = None,
        division: Division = UNDIVIDED,
        **watching: Any,
    ) -> Outcome:
        """Fit a new model, by default with the experiment's options. Without `arcs` it is the baseline.

        `watching` are fields of the `Request`: `progress`, `checkpoint`, `resume` and `costs`.
        """
        graph = self.graph
        options = self.completed(options or self.options)
        if not arcs:
            graph = Graph([], graph.node_labels, None, graph.graph_index, graph.node_ids)
            options = options.changed(_WITHOUT_ARCS)
            if graph.num_graphs == 1:
                settings = replace(settings, batch_size=None)
        trained: list[Snapshot] = []
        history = fit(replace(self.request(options, settings, graph), **watching), trained.append, division)
        model = replace(self._in_users_units(trained[-1]), seen=self._seen)
        head, outputs = self._outputs(model, graph)
        losses = self._validation_losses(head, outputs, balanced=settings.class_weight is not None)
        return Outcome(model, history, self._score(head, outputs), losses)

    def _outputs(self, model: Snapshot, graph: Graph) -> tuple[Head, np.ndarray]:
        """One cold start on the whole graph, exactly as in `predict`.

        A piece without a fixed point has no prediction. So that the training is not lost, it is scored as a guess that
        knows nothing of it: the mean output of the training rows.
        """
        nodes = np.ones(graph.num_nodes, bool)
        while True:
            try:
                head, found = prediction.outputs(model, graph if nodes.all() else graph.subgraph(nodes))
                break
            except ConvergenceError as error:
                unsettled = np.flatnonzero(nodes)[list(error.nodes)]
                nodes &= ~np.isin(self._piece, self._piece[unsettled])
                if not (len(unsettled) and (nodes & self._nodes_around(self.split.train)).any()):
                    raise
                warn(f"{error}. `predict` refuses such data, and the scores count it as guessed", ConvergenceWarning)
        if nodes.all():
            return head, found
        rows = np.bincount(self._piece, nodes) > 0 if self.per_graph else nodes
        outputs = np.tile(found[self.split.train[rows]].mean(0), (len(rows), 1))
        outputs[rows] = found
        return head, outputs

    def _validation_losses(self, head: Head, outputs: np.ndarray, balanced: bool) -> np.ndarray:
        rows = self.split.validation
        if not rows.any():
            return np.zeros(0)
        losses = metrics.errors_of_rows(head, outputs[rows], self.y[rows]) ** 2
        if not balanced:
            return losses
        _, classes, sizes = np.unique(self.y[rows], return_inverse=True, return_counts=True)
        return losses * len(losses) / (len(sizes) * sizes[classes.ravel()])

    def _in_users_units(self, model: Snapshot) -> Snapshot:
        """The model with the targets' standardisation folded into its last layer, and with their logarithms noted."""
        if self._scaling is not None and model.architecture is not None:
            sizes = model.architecture
            units = Units(Scaling.none(sizes.node_label_dim), Scaling.none(sizes.arc_label_dim), self._scaling)
            model = replace(model, weights=units.folded_into(model.required_weights(), sizes), units=units)
        assert model.head is not None
        head = replace(model.head, logged=tuple(self.encoding.logged_targets))
        return replace(model, head=head, encoding=self.encoding)

    def _score(self, head: Head, outputs: np.ndarray) -> Scores:
        """Score each part of the split. The test score has its 95% interval."""
        train = np.flatnonzero(self.split.train).astype(np.int32)
        y = np.ma.filled(self.y[train], np.nan) if np.ma.isMaskedArray(self.y) else self.y[train]
        scores: Scores = {"train_loss": loss_of(outputs, head.encode(Supervision(train, y), "float64"))}
        main = "rmse" if head.classes is None else "accuracy"
        for part, rows in vars(self.split).items():
            found: Scores = metrics.scores(head, outputs[rows], self.y[rows]) if rows.any() else {main: None}
            if part == "train":
                found = {main: found[main]}
            if part == "test" and rows.any():
                errors = metrics.errors_of_rows(head, outputs[rows], self.y[rows])
                found[f"{main}_interval"] = list(metrics.interval(head, errors))
            scores |= {f"{part}_{name}": value for name, value in found.items()}
        return scores
