"""How a dataset's columns become labels. A model file keeps this."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gnn_numba import migrations
from gnn_numba._arrays import Matrix
from gnn_numba._memory import check_room
from gnn_numba.data.columns import Column
from gnn_numba.data.features import Feature, GraphSize
from gnn_numba.errors import InputError, gathered, option
from gnn_numba.storage import Json

if TYPE_CHECKING:
    from gnn_numba.data.dataset import Dataset

_FALLBACK = "the nodes have no labels; as a fallback each gets the constant label 1"
# Node labels with at least this many entries, of which at most this share is not zero, are made as a sparse matrix.
_SPARSE_FROM = 2**24
_MAX_DENSITY = 0.25


class _Cells(NamedTuple):
    """An encoded column: row r has the label, or the number of the category, `translation[codes[r]]`."""

    codes: np.ndarray
    translation: np.ndarray


@dataclass(frozen=True)
class Encoding:
    """How a dataset's columns become labels. Get one from `Dataset.fit_encoding` or `GNN.encoding`.

    Numbers are standardised, and text is one-hot. A node's labels are its own columns, then its graph's. With neither,
    every node has the label 1.

    Attributes:
        features: The encoding of each column that is used.
        undirected: Whether the training data was read with `undirected=True`.
        decimal: The decimal mark that the training data was read with, if one was given.
        targets: The names of the target columns.
        logged_targets: The indices in `targets` of those whose logarithm is to be learned.
        reading: How the training data was read: the options that were given, and the columns of its ends and ids.
        graph_size: If set, the size of a node's graph is its last label, as `gnn-numba train` has it.

    Examples:
        >>> from gnn_numba import read
        >>> encoding = read("examples/rings").fit_encoding()
        >>> print(encoding.features[0])
        'colour' of the nodes: one-hot over 3 (blue, green, red)
    """

    features: list[Feature]
    undirected: bool
    decimal: str | None
    targets: list[str] = field(default_factory=list, compare=False)
    logged_targets: list[int] = field(default_factory=list, compare=False)
    reading: Json = field(default_factory=dict, compare=False)
    graph_size: GraphSize | None = None

    @classmethod
    def fit(cls, dataset: Dataset, nodes: np.ndarray, indicators: bool = True) -> Encoding:
        """Fit an encoding on a mask of a dataset's nodes. `Dataset.fit_encoding` is the usual way to call this."""
        if nodes.shape != (len(dataset.node_ids),):
            raise InputError(f"nodes must be a mask with one entry for each of the {len(dataset.node_ids)} nodes")
        rows = _training_rows(dataset, nodes)
        fitted: list[Feature | None] = []
        with gathered() as separately:
            for name, table in dataset.tables.items():
                for title, matrix in table.matrices.items():
                    fitted.append(Feature.fit_matrix(name, title, matrix[rows[name]]))
                if name == "graphs" and table.rows <= 1:
                    continue  # what describes the only graph says nothing about its nodes
                for column in table.columns:
                    with separately():
                        fitted.append(Feature.fit(name, column, rows[name], dataset.notes, indicators))
        encoding = cls(
            features=[feature for feature in fitted if feature is not None],
            undirected=dataset.undirected,
            decimal=dataset.decimal,
            targets=[column.name for column in dataset.target_columns],
            logged_targets=[k for k, column in enumerate(dataset.target_columns) if column.logarithmic],
            reading=dataset.reading,
        )
        if not encoding._has_node_features and _FALLBACK not in dataset.notes:
            dataset.notes.append(_FALLBACK)
        return encoding

    @property
    def _has_node_features(self) -> bool:
        return any(feature.table != "arcs" for feature in self.features)

    @property
    def node_label_dim(self) -> int:
        """The length of a node's label, which is at least 1."""
        of_columns = sum(feature.width for feature in self.features if feature.table != "arcs")
        return max(1, of_columns) + (self.graph_size is not None)

    @property
    def arc_label_dim(self) -> int:
        """The length of an arc's label."""
        return sum(feature.width for feature in self.features if feature.table == "arcs")

    def difference(self, other: object) -> str | None:
        """The first way in which another encoding would make other labels or arcs than this one, if there is any."""
        if other is self or not isinstance(other, Encoding):
            return None
        for mine, theirs in zip_longest(self.features, other.features):
            if mine != theirs and str(mine) == str(theirs):
                return f"it was fitted on other rows, for {mine}"
            if mine != theirs:
                return f"it has {theirs or 'no column'}, where the model has {mine or 'none'}"
        if other.graph_size not in (None, self.graph_size):
            return "it has the graphs' sizes as labels, in other units than the model's"
        return "the model's data was read as undirected" if self.undirected and not other.undirected else None

    def check(self, dataset: Dataset) -> list[_Cells | Matrix]:
        """Encode each feature's column, without building the labels. An `InputError` names all that cannot be."""
        columns = {("nodes", column.name): column for column in dataset.target_columns}  # y may be a coordinate
        for name, table in dataset.tables.items():
            columns |= {(name, column.name): column for column in (*table.aside, *table.columns)}
        encoded = []
        with gathered() as separately:
            for feature in self.features:
                with separately():
                    column = columns.get((feature.table, feature.name))
                    if column is not None and self.decimal and not (column.source.decimal or column.source.marks):
                        column = replace(column, source=replace(column.source, decimal=self.decimal))
                    encoded.append(_encode(feature, column, dataset))
        return encoded

    def apply(self, dataset: Dataset) -> tuple[Matrix, np.ndarray]:
        """A dataset's node labels and arc labels. The first are sparse if they came so, or are many and mostly 0."""
        encoded = list(zip(self.features, self.check(dataset), strict=True))
        of_nodes = [(feature, cells) for feature, cells in encoded if feature.table != "arcs"]
        of_arcs = [(feature, cells) for feature, cells in encoded if feature.table == "arcs"]
        node_shape = (len(dataset.node_ids), self.node_label_dim - (self.graph_size is not None))
        arc_shape = (len(dataset.arc_rows), self.arc_label_dim)

        sparse = any(feature.columns for feature in self.features)
        if not sparse and math.prod(node_shape) >= _SPARSE_FROM:
            nonzeros = sum(len(_entries(feature, cells)[0]) for feature, cells in _by_row(of_nodes, dataset))
            sparse = 0 < nonzeros <= _MAX_DENSITY * math.prod(node_shape)
        dense_entries = math.prod(arc_shape)
        if not sparse:
            dense_entries += math.prod(node_shape)
        widest = max(self.features, key=lambda feature: feature.width, default=None)
        hint = f" Leave out wide columns, as with {option('ignore', widest.name)}" if widest else ""
        check_room(17 * dense_entries, "the encoded labels", hint)

        build = _sparse_labels if sparse else _dense_labels
        node_labels = build(_by_row(of_nodes, dataset), node_shape)
        if not self._has_node_features:
            node_labels[:] = 1
        if self.graph_size:
            node_labels = self.graph_size.added_to(node_labels, dataset.graph_index)
        return node_labels, _dense_labels(_by_row(of_arcs, dataset), arc_shape)

    def __getstate__(self) -> migrations.State:
        return migrations.stamped(self.to_json())

    def __setstate__(self, state: migrations.State) -> None:
        vars(self).update(vars(Encoding.from_json(migrations.restored(state, "Encoding"))))

    def to_json(self) -> Json:
        """The encoding as plain data, which `json.dumps` accepts."""
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Json) -> Encoding:
        """The encoding of a result of `to_json`."""
        others = {name: value for name, value in fields.items() if name != "features"}
        if others.get("graph_size"):
            others["graph_size"] = GraphSize(**others["graph_size"])
        return cls([Feature(**feature) for feature in fields["features"]], **others)


def _training_rows(dataset: Dataset, nodes: np.ndarray) -> dict[str, np.ndarray]:
    """A mask of rows for each table: these nodes, their graphs, and the arcs into them."""
    graphs = np.zeros(dataset.tables["graphs"].rows, bool)
    graphs[dataset.graph_index[nodes]] = True
    arcs = np.zeros(dataset.tables["arcs"].rows, bool)
    if dataset.tables["arcs"].columns:
        incoming = nodes[dataset.edge_index[1]]
        arcs[dataset.arc_rows[incoming]] = True
    return {"nodes": nodes, "graphs": graphs, "arcs": arcs}


def _encode(feature: Feature, column: Column | None, dataset: Dataset) -> _Cells | Matrix:
    """Encode a feature's matrix or column. `column` is the one with exactly the feature's name, if there is one."""
    table = dataset.tables[feature.table]
    if feature.columns:
        return table.matrix(feature.name, feature.columns) / feature.scale
    column = column or table.find(feature.name)
    if column is not None:
        return _Cells(column.codes, feature.translate(column, dataset.notes))
    if table.rows:
        raise InputError(
            f"{table.source.name}: the {feature.table} lack the column {feature.name!r}, which the model was trained on"
        )
    return _Cells(np.zeros(0, int), np.zeros(0, int))


def _by_row(encoded: list[tuple[Feature, Matrix]], dataset: Dataset) -> Iterator[tuple[Feature, Matrix]]:
    """Yield each feature with an entry for every node or arc. Only one is expanded at a time, to save memory."""
    rows: dict[str, slice | np.ndarray] = {
        "nodes": slice(None),
        "graphs": dataset.graph_index,
        "arcs": dataset.arc_rows,
    }
    for feature, cells in encoded:
        if feature.columns:
            yield feature, cells
        else:
            yield feature, cells.translation[cells.codes[rows[feature.table]]]


def _entries(feature: Feature, cells: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of one feature's labels that are not zero."""
    if feature.columns:
        entries = cells.tocoo()
        return entries.row, entries.col, entries.data
    if feature.categories is None:
        rows = np.flatnonzero(cells)
        return rows, np.zeros(len(rows), np.int32), cells[rows]
    rows = np.flatnonzero(cells >= 0)
    return rows, cells[rows], np.ones(len(rows))


def _sparse_labels(parts: Iterator[tuple[Feature, Matrix]], shape: tuple[int, int]) -> Matrix:
    from scipy.sparse import csr_array

    pieces = []
    filled = 0
    for feature, cells in parts:
        rows, columns, values = _entries(feature, cells)
        pieces.append((rows, columns + filled, values))
        filled += feature.width
    rows, columns, values = (np.concatenate(each) for each in zip(*pieces, strict=True))
    return csr_array((values, (rows, columns)), shape)


def _dense_labels(parts: Iterator[tuple[Feature, np.ndarray]], shape: tuple[int, int]) -> np.ndarray:
    labels = np.zeros(shape)
    filled = 0
    for feature, cells in parts:
        if feature.categories is None:
            labels[:, filled] = cells
        else:
            labels[cells >= 0, filled + cells[cells >= 0]] = 1
        filled += feature.width
    return labels
