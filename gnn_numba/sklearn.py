"""scikit-learn estimators with one target for each graph. They need the sklearn extra."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba import migrations
from gnn_numba._arrays import as_array
from gnn_numba.data.conventions import is_y_coordinate
from gnn_numba.data.dataset import Dataset
from gnn_numba.data.readers import read
from gnn_numba.data.splits import Splitter
from gnn_numba.errors import InputError, TargetWarning, missing_extra, non_negative
from gnn_numba.model import GNN, model_of
from gnn_numba.options import NAMES, Options
from gnn_numba.training.evaluation import Experiment
from gnn_numba.training.targets import ClassWeight, Supervision
from gnn_numba.training.trainer import Settings

with missing_extra("gnn_numba.sklearn", "sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_is_fitted

__all__ = ["GNNClassifier", "GNNRegressor"]


@dataclass(eq=False, repr=False, kw_only=True)
class _Estimator(BaseEstimator):
    """What the classifier and the regressor share: their parameters, and `fit`."""

    _task: ClassVar[str]

    kind: str = Options.kind
    state_dim: int = Options.state_dim
    hidden: int | Sequence[int] = Options.hidden
    output_hidden: int | Sequence[int] = Options.output_hidden
    state_activation: str = Options.state_activation
    output_activation: str = Options.output_activation
    aggregation: str = Options.aggregation
    mu: float = Options.mu
    penalty_weight: float = Options.penalty_weight
    max_neighbours: int | None = Options.max_neighbours
    readout: str = "mean"
    tol: float = Options.tol
    max_iter: int | None = Options.max_iter
    dtype: str = Options.dtype
    schedule: str = Options.schedule
    solver: str = Options.solver
    backend: str = Options.backend
    seed: int = Options.seed
    loss: str | None = Options.loss
    dropout: float = Options.dropout
    backward: str = Options.backward
    backward_steps: int | None = Options.backward_steps
    epochs: int = 300
    optimizer: str | None = None
    learning_rate: float | None = None
    weight_decay: float = 0.1
    batch_size: int | None = None
    validation_fraction: float = 0.0
    patience: int | None = None
    undirected: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # X is a list of graphs
        tags.target_tags.multi_output = self._task == "regression"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return migrations.stamped(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrations.restored(state, type(self).__name__))

    def _read(self, X: Any) -> Dataset:
        is_one_graph = isinstance(X, str) or hasattr(X, "is_multigraph") or not hasattr(X, "__len__")
        with warnings.catch_warnings(action="ignore", category=TargetWarning):
            dataset = read([X] if is_one_graph else list(X), undirected=self.undirected)
        nodes = dataset.tables["nodes"]
        if not dataset.per_graph:
            nodes.columns += [column for column in dataset.target_columns if is_y_coordinate(column, nodes)]
        dataset.target_columns = []
        dataset.per_graph = True
        return dataset

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Train a new model.

        Args:
            X: a list of graphs, each in any form that `gnn_numba.read` takes. A target within them is left out.
            y: a target for each graph.
        """
        options = GNN(task=self._task, **{name: value for name, value in vars(self).items() if name in NAMES}).options
        steps = self.epochs, self.optimizer, self.learning_rate, self.weight_decay, self.patience
        settings = Settings(*steps, batch_size=self.batch_size, class_weight=getattr(self, "class_weight", None))
        if non_negative("validation_fraction", self.validation_fraction) >= 1:
            raise InputError(f"validation_fraction must be below 1; got {self.validation_fraction}")
        if self.patience is not None and not self.validation_fraction:
            raise InputError("patience needs a validation_fraction to watch")
        if options.readout is None or y is None:
            raise InputError("the estimators learn one target for each graph, so they need y and a readout")
        dataset = self._read(X)
        checked = Supervision.of(dataset.structure, y, range(len(dataset.graph_ids)), "y", options)
        targets = self._targets(checked.values)
        everything = np.ones(len(targets), bool)
        split = Splitter(dataset, targets, everything, options.seed).without_test(~everything, self.validation_fraction)
        outcome = Experiment(dataset, targets, split, options).train(settings)
        self.model_, self.history_ = model_of(outcome.model), outcome.history
        return self

    def _targets(self, values: np.ndarray) -> np.ndarray:
        """y as training takes it."""
        values = as_array("y", values).astype(float)
        return np.ma.masked_invalid(values) if np.isnan(values).any() else values


@dataclass(eq=False, repr=False, kw_only=True)
class GNNClassifier(ClassifierMixin, _Estimator):
    """Classifies graphs. The arguments are those of `GNN` and `GNN.fit`, with these:

    Args:
        validation_fraction: the share of the graphs that is held out to choose the best epoch.
        undirected: add the missing reverse of each arc.

    After `fit`, `model_` is the `GNN`, and `history_` its history.

    Examples:
        >>> import networkx as nx
        >>> def ring(size, charge):
        ...     graph = nx.cycle_graph(size)
        ...     nx.set_node_attributes(graph, charge, "charge")
        ...     return graph
        >>> graphs = [ring(size, charge) for size in range(4, 14) for charge in (-1.5, 1.5)]
        >>> classifier = GNNClassifier(epochs=20).fit(graphs, ["anion", "cation"] * 10)
        >>> classifier.predict([ring(6, 1.2), ring(9, -1.2)]).tolist()
        ['cation', 'anion']
    """

    _task = "classification"
    class_weight: ClassWeight = None

    def _targets(self, values: np.ndarray) -> np.ndarray:
        if values.size != len(values) or (values.dtype.kind == "f" and (values % 1).any()):
            raise InputError("y must be one class for each graph; for amounts, use GNNRegressor")
        self.classes_ = np.unique(values)
        return values.ravel()

    def predict(self, X: Any) -> np.ndarray:
        """The class of each graph in a list."""
        check_is_fitted(self, "model_")
        return self.model_.predict(self._read(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, with a row for each graph and a column for each of `classes_`."""
        check_is_fitted(self, "model_")
        return self.model_.predict_proba(self._read(X))


class GNNRegressor(RegressorMixin, _Estimator):
    """Predicts one or more amounts for each graph. The arguments are those of `GNNClassifier`, but `class_weight`.

    It trains on standardised amounts, so `history_` is in those units.

    Examples:
        >>> import networkx as nx
        >>> graphs = [nx.star_graph(size) for size in range(2, 8)]
        >>> GNNRegressor(epochs=10).fit(graphs, range(2, 8)).predict(graphs).shape
        (6,)
    """

    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """The amounts of each graph in a list: shape (graphs,) or, for several targets, (graphs, targets)."""
        check_is_fitted(self, "model_")
        return self.model_.predict(self._read(X))
