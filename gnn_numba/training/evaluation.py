"""Train on one split of a dataset without letting held-out rows leak in, and score the result."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from gnn_numba.data.dataset import Dataset
from gnn_numba.data.splits import Split
from gnn_numba.engine.kinds import KINDS
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph
from gnn_numba.options import Options
from gnn_numba.training import fitting, passes
from gnn_numba.training.objectives import loss_of
from gnn_numba.training.snapshot import Snapshot
from gnn_numba.training.targets import Supervision
from gnn_numba.training.trainer import Settings

_MARGIN = 1e6  # between a target's size and the ends of the precision's range, for the weights that it scales


@dataclass(frozen=True)
class Outcome:
    model: Snapshot
    history: pd.DataFrame
    scores: dict[str, float | None]


def options_for(dataset: Dataset, options: Options) -> Options:
    """Fill in what the whole dataset decides: the readout, and enough slots for every node."""
    if options.readout and dataset.target_columns and not dataset.per_graph:
        raise InputError("readout needs targets on graphs, but this data has them on nodes")
    if dataset.per_graph and options.readout is None:
        options = replace(options, readout="mean")
    slots = KINDS[options.kind].slots(options, int(dataset.structure.in_degree.max()))
    return replace(options, max_neighbours=slots) if slots else options


def root_mean_square(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """In units of the peak, so that the squares can neither overflow nor vanish."""
    peak = np.abs(values).max(axis)
    return peak * np.sqrt(((values / np.where(peak > 0, peak, 1)) ** 2).mean(axis))


def _standardisation(y: np.ndarray, names: list[str], options: Options) -> tuple[np.ndarray, np.ndarray]:
    """The shift and scale of each column of regression targets. A sum over nodes cannot take a shift."""
    shift = (y / len(y)).sum(0) * (options.readout != "sum")
    spread, limits = root_mean_square(y - shift, 0), np.finfo(options.dtype)
    constant = (y == y[0]).all(0) & (options.readout != "sum") | (spread == 0)
    scale = np.where(constant, np.where(shift != 0, np.abs(shift), 1.0), spread)
    wider = "use dtype='float64', or " * (options.dtype == "float32")
    for name, centre, size in zip(names, np.abs(shift).ravel(), scale.ravel(), strict=True):
        if not float(limits.tiny) * _MARGIN < size < float(limits.max) / _MARGIN:
            raise InputError(f"the target {name!r} is of size {size:.3g}, beyond {options.dtype}: {wider}rescale it")
        if centre * float(limits.eps) > 1e-3 * size:
            raise InputError(f"the target {name!r} varies too little for its size in {options.dtype}: {wider}shift it")
    return shift, scale


class Experiment:
    """One split. Only the graphs (or connected components) that hold training rows are trained on."""

    def __init__(self, dataset: Dataset, y: np.ndarray, split: Split, options: Options) -> None:
        self.y, self.split, self.per_graph, self.options = y, split, dataset.per_graph, options_for(dataset, options)
        self.piece = dataset.graph_index if self.per_graph else dataset.structure.components()
        held_out = False if self.per_graph else split.validation | split.test
        self.encoding = dataset.fit_encoding(self._around(split.train) & ~np.asarray(held_out))
        self.graph, self.units = dataset.graph(self.encoding), None
        if y.dtype.kind == "f":
            self.units = _standardisation(y[split.train], [each.name for each in dataset.target_columns], self.options)

    def _around(self, rows: np.ndarray) -> np.ndarray:
        """The nodes whose piece holds one of these rows."""
        return rows[self.piece] if self.per_graph else np.isin(self.piece, self.piece[rows])

    def _part(self, graph: Graph, y: np.ndarray, rows: np.ndarray) -> tuple[Graph, np.ndarray, np.ndarray]:
        nodes = self._around(rows) if graph.num_arcs or self.per_graph else rows
        kept = rows if self.per_graph else nodes
        return graph if nodes.all() else graph.subgraph(nodes), y[kept], rows[kept]

    def train(self, settings: Settings, running: fitting.Running, arcs: bool = True) -> Outcome:
        """Fit a new model. Without `arcs` it is the baseline, which sees only labels."""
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
        if self.units is not None:  # learn standardised targets
            y = (y - self.units[0]) / self.units[1]
        data = fitting.Data(*self._part(graph, y, split.train))
        if split.validation.any():
            checked, y_checked, rows = self._part(graph, y, split.validation)
            data = replace(data, validation=rows, validation_data=(checked, y_checked))
        else:
            settings = replace(settings, patience=None)
        trained: list[Snapshot] = []
        history = fitting.fit(Snapshot(options, encoding=self.encoding), data, settings, running, trained.append)
        model = trained[0] if self.units is None else _in_units(trained[0], *self.units)
        return Outcome(model, history, self._score(model, graph))

    def _score(self, model: Snapshot, graph: Graph) -> dict[str, float | None]:
        """From one cold start on the whole graph, exactly as `predict` runs."""
        head, outputs = passes.outputs(model, graph)
        predicted, scores = head.decode(outputs), {}
        for name, rows in asdict(self.split).items():
            if head.classes is None:
                scores[f"{name}_rmse"] = float(root_mean_square(predicted[rows] - self.y[rows])) if rows.any() else None
            else:
                scores[f"{name}_accuracy"] = float((predicted[rows] == self.y[rows]).mean()) if rows.any() else None
        rows = np.flatnonzero(self.split.train).astype(np.int32)
        return {"train_loss": loss_of(outputs, head.encode(Supervision(rows, self.y[rows]), "float64")), **scores}


def _in_units(model: Snapshot, shift: np.ndarray, scale: np.ndarray) -> Snapshot:
    """Fold the standardisation of the targets into the last layer."""
    weights, last = model.required_weights(), len(model.options.output_hidden)
    w, b = f"output.W{last}", f"output.b{last}"
    return model.with_weights({w: weights[w] * np.reshape(scale, (-1, 1)), b: weights[b] * scale + shift})
