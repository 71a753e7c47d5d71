"""Train on one split of a dataset without letting held-out rows leak in, and score the result."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gnn_numba.dataset import Dataset
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.model import GNN
from gnn_numba.options import Options
from gnn_numba.splits import Split
from gnn_numba.targets import Head


@dataclass(frozen=True)
class Outcome:
    model: GNN
    history: pd.DataFrame
    scores: dict[str, float | None]


def options_for(dataset: Dataset, options: Options) -> Options:
    """Fill in what the whole dataset decides: the readout, and enough slots for every node."""
    if options.readout and dataset.target_columns and not dataset.per_graph:
        raise InputError("readout needs targets on graphs, but this data has them on nodes")
    if dataset.per_graph and options.readout is None:
        options = replace(options, readout="mean")
    if options.kind == "positional" and options.max_neighbours is None:
        options = replace(options, max_neighbours=max(1, int(dataset.structure.in_degree.max())))
    return options


class Experiment:
    """One split. Only the graphs (or connected components) that hold training rows are trained on."""

    def __init__(self, dataset: Dataset, y: np.ndarray, split: Split, options: Options) -> None:
        self.y, self.split, self.per_graph, self.options = y, split, dataset.per_graph, options_for(dataset, options)
        self.piece = dataset.graph_index if self.per_graph else dataset.structure.components()
        held_out = False if self.per_graph else split.validation | split.test
        self.encoding = dataset.fit_encoding(self._around(split.train) & ~np.asarray(held_out))
        self.graph = dataset.graph(self.encoding)

    def _around(self, rows: np.ndarray) -> np.ndarray:
        """The nodes whose piece holds one of these rows."""
        return rows[self.piece] if self.per_graph else np.isin(self.piece, self.piece[rows])

    def _part(self, graph: Graph, y: np.ndarray, rows: np.ndarray) -> tuple[Graph, np.ndarray, np.ndarray]:
        nodes = self._around(rows) if graph.num_arcs or self.per_graph else rows
        kept = rows if self.per_graph else nodes
        return graph if nodes.all() else graph.subgraph(nodes), y[kept], rows[kept]

    def train(self, *, arcs: bool = True, **settings: Any) -> Outcome:
        """Fit a new model with the keywords of `GNN.fit`. Without `arcs` it is the baseline, which sees only labels."""
        graph, options, y, split = self.graph, self.options, self.y, self.split
        if not arcs:
            graph = Graph([], graph.node_labels, None, graph.graph_index, graph.node_ids)
            options = replace(
                options,
                kind="nonlinear",
                state_dim=1,
                hidden=(),
                schedule="table",
                penalty_weight=0.0,
                tol=0.0,
                max_iter=1,
            )
        model, regression = GNN(**asdict(options)), y.dtype.kind == "f"
        if regression:  # learn standardised targets; a sum over nodes cannot take a shift
            shift = y[split.train].mean(0) * (options.readout != "sum")
            scale = np.sqrt(((y[split.train] - shift) ** 2).mean(0))
            scale = np.where(scale > 0, scale, 1.0)
            y = (y - shift) / scale
            if (np.abs(shift) * np.finfo(options.dtype).eps > 1e-3 * scale).any():
                raise InputError(
                    "the targets vary too little for their size in float32: use dtype='float64', or shift them"
                )
        trained, y_train, rows = self._part(graph, y, split.train)
        if split.validation.any():
            checked, y_checked, settings["validation"] = self._part(graph, y, split.validation)
            settings["validation_data"] = checked, y_checked
        else:
            settings["patience"] = None
        history = model.fit(trained, y_train, rows, **settings)
        if regression:  # fold the standardisation into the last layer
            weights, last = model.get_weights(), len(options.output_hidden)
            names = f"output.W{last}", f"output.b{last}"
            model.set_weights(
                {names[0]: weights[names[0]] * np.reshape(scale, (-1, 1)), names[1]: weights[names[1]] * scale + shift}
            )
        model.encoding = self.encoding
        return Outcome(model, history, self._score(model, graph))

    def _score(self, model: GNN, graph: Graph) -> dict[str, float | None]:
        """From one cold start on the whole graph, exactly as `predict` runs."""
        head, outputs = model._outputs(graph)
        predicted, scores = head.decode(outputs), {}
        for name, rows in asdict(self.split).items():
            if head.classes is None:
                scores[f"{name}_rmse"] = (
                    float(np.sqrt(((predicted[rows] - self.y[rows]) ** 2).mean())) if rows.any() else None
                )
            else:
                scores[f"{name}_accuracy"] = float((predicted[rows] == self.y[rows]).mean()) if rows.any() else None
        return {"train_loss": _loss(head, outputs[self.split.train].astype(float), self.y[self.split.train]), **scores}


def _loss(head: Head, outputs: np.ndarray, y: np.ndarray) -> float:
    if head.classes is None:
        return float(((outputs - y.reshape(outputs.shape)) ** 2).sum())
    wanted = y[:, None] == head.classes
    if head.softmax:
        return float(-np.log(np.maximum(head.probabilities(outputs)[wanted], 1e-300)).sum())
    return float(((outputs - np.where(wanted[:, -head.outputs :], 1, -1)) ** 2).sum())
