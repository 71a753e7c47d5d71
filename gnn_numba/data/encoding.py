"""How columns become labels: numbers are standardised and text is one-hot. A model file keeps this."""

from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Protocol

import numpy as np

from gnn_numba._memory import check_room
from gnn_numba.data.columns import Column, Notes, Table
from gnn_numba.data.storage import Json
from gnn_numba.errors import InputError

MAX_CATEGORIES = 256
_FALLBACK = "the nodes have no labels; as a fallback each gets the constant label 1"


class Tables(Protocol):
    """What an encoding reads of a `Dataset`."""

    tables: dict[str, Table]
    notes: Notes
    node_ids: np.ndarray
    graph_index: np.ndarray
    edge_index: np.ndarray
    arc_rows: np.ndarray  # each arc's row in the table of arcs
    undirected: bool
    decimal: str | None


@dataclass(frozen=True)
class Feature:
    """One column's encoding."""

    table: str  # nodes, graphs or arcs
    name: str
    categories: list[str] | None = None
    mean: float = 0.0
    scale: float = 1.0

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories)

    def __str__(self) -> str:
        if self.categories is None:
            return (
                f"{self.name!r} of the {self.table}: numeric, standardised (mean {self.mean:.4g}, deviation "
                f"{self.scale:.4g})"
            )
        return (
            f"{self.name!r} of the {self.table}: one-hot over {self.width} "
            f"({', '.join(self.categories[:6])}{', ...' * (self.width > 6)})"
        )

    @classmethod
    def fit(cls, table: str, column: Column, rows: np.ndarray, notes: Notes) -> "Feature | None":
        """None for a column that is left out."""
        where, counts = (
            f"{column.source.name}, column {column.name!r}",
            np.bincount(column.codes[rows], minlength=len(column.values)),
        )
        if column.is_numeric:
            known = ~np.isnan(column.numbers) & (counts > 0)
            if known.any():
                numbers, peak = column.numbers[known], max(np.abs(column.numbers[known]).max(), 1e-300)
                mean = np.average(numbers / peak, weights=counts[known])  # in units of the peak, against overflow
                deviation = np.sqrt(np.average((numbers / peak - mean) ** 2, weights=counts[known]))
                return cls(
                    table, column.name, None, float(mean * peak), float(deviation * peak) if deviation > 1e-14 else 1.0
                )
        else:
            filled = column.texts != ""
            if not column.categorical and filled.sum() == filled[column.codes].sum() > max(1, len(column) / 2):
                notes.warn(f"{where} has a different text in every row, and is left out")
                return None
            seen = np.flatnonzero(filled & (counts > 0))
            if len(seen) > MAX_CATEGORIES:
                notes.warn(f"{where} has {filled.sum():,} categories; the {MAX_CATEGORIES} commonest are encoded")
                seen = seen[np.argsort(-counts[seen], kind="stable")[:MAX_CATEGORIES]]
            if len(seen):
                column.check_spelling(notes)
                return cls(table, column.name, sorted(column.texts[seen].tolist()))
        notes.warn(f"{where} has no values{' in the training part' * (not rows.all())}, and is left out")
        return None

    def translate(self, column: Column, notes: Notes) -> np.ndarray:
        """For each distinct value of the column, its standardised number, or its category (-1 for none)."""

        def report(cells: np.ndarray, what: str) -> None:
            if cells.any():
                row, count = column.first_row(cells), int(cells[column.codes].sum())
                first = column.source.place(row) + (f", {column.text(row)!r}" if column.text(row) else "")
                notes.warn(f"{column.source.name}, column {column.name!r}: {count:,} {what} (first at {first})")

        if self.categories is None:
            empty = np.isnan(column.numbers)
            report(empty, "empty cell(s) get the training mean")
            scaled = np.where(empty, 0, (column.numbers - self.mean) / self.scale)
            if (huge := np.abs(scaled) > 1e30).any():
                raise column.error(
                    column.first_row(huge), "the value is far outside the range that the model was trained on"
                )
            return scaled
        index = {name: k for k, name in enumerate(self.categories)}
        places, empty = np.array([index.get(text, -1) for text in column.texts.tolist()], np.int32), column.texts == ""
        report(empty, "empty cell(s) get no category")
        report((places < 0) & ~empty, "cell(s) of a category unseen in training get no category")
        return places


@dataclass(frozen=True)
class Encoding:
    """How a dataset's columns become labels. Get one from `Dataset.fit_encoding` or `GNN.encoding`.

    A node's labels are its own columns, then its graph's. With neither, every node has the label 1.
    """

    features: list[Feature]
    undirected: bool  # this and `decimal` say how the training data was read
    decimal: str | None

    @classmethod
    def fit(cls, dataset: Tables, nodes: np.ndarray) -> "Encoding":
        if nodes.shape != (len(dataset.node_ids),):
            raise InputError(f"nodes must be a mask with one entry for each of the {len(dataset.node_ids)} nodes")
        rows = {name: np.zeros(table.rows, bool) for name, table in dataset.tables.items()} | {"nodes": nodes}
        rows["graphs"][dataset.graph_index[nodes]] = True
        rows["arcs"][dataset.arc_rows[nodes[dataset.edge_index[1]]]] = True
        fitted = (
            Feature.fit(name, column, rows[name], dataset.notes)
            for name, table in dataset.tables.items()
            for column in table.columns
            if name != "graphs" or table.rows > 1  # what describes the only graph says nothing about its nodes
        )
        encoding = cls([feature for feature in fitted if feature is not None], dataset.undirected, dataset.decimal)
        if all(feature.table == "arcs" for feature in encoding.features):
            dataset.notes.extend({_FALLBACK} - set(dataset.notes))
        return encoding

    @property
    def node_label_dim(self) -> int:
        return max(1, sum(feature.width for feature in self.features if feature.table != "arcs"))

    @property
    def arc_label_dim(self) -> int:
        return sum(feature.width for feature in self.features if feature.table == "arcs")

    def difference(self, other: object) -> str | None:
        """The first way in which another encoding makes other labels or arcs, if it is one and does."""
        if other is self or not isinstance(other, Encoding):
            return None
        for mine, theirs in zip_longest(self.features, other.features):
            if mine != theirs:
                return f"it has {theirs or 'no column'}, where the model has {mine or 'none'}"
        return "the model's data was read as undirected" if self.undirected and not other.undirected else None

    def check(self, dataset: Tables) -> list[tuple[np.ndarray, np.ndarray]]:
        """Find and translate every feature's column, with warnings. Returns its codes and their translations."""
        found = []
        for feature in self.features:
            table = dataset.tables[feature.table]
            column = table.find(feature.name)
            if column is None and table.rows:
                raise InputError(
                    f"{table.source.name}: the {feature.table} lack the column {feature.name!r}, which the model was "
                    "trained on"
                )
            found.append(
                (np.zeros(0, int),) * 2 if column is None else (column.codes, feature.translate(column, dataset.notes))
            )
        return found

    def apply(self, dataset: Tables) -> tuple[np.ndarray, np.ndarray]:
        """The node labels and the arc labels."""
        shapes = (len(dataset.node_ids), self.node_label_dim), (len(dataset.arc_rows), self.arc_label_dim)
        widest = max(self.features, key=lambda feature: feature.width, default=None)
        hint = f" Leave out wide columns, as with --ignore {widest.name}" if widest else ""
        check_room(17 * sum(rows * width for rows, width in shapes), "the encoded labels", hint)
        labels, filled = [np.zeros(shape) for shape in shapes], [0, 0]
        rows: dict[str, slice | np.ndarray] = {
            "nodes": slice(None),
            "graphs": dataset.graph_index,
            "arcs": dataset.arc_rows,
        }
        for feature, (codes, translation) in zip(self.features, self.check(dataset), strict=True):
            k, cells = int(feature.table == "arcs"), translation[codes[rows[feature.table]]]
            if feature.categories is None:
                labels[k][:, filled[k]] = cells
            else:
                labels[k][cells >= 0, filled[k] + cells[cells >= 0]] = 1
            filled[k] += feature.width
        if not filled[0]:
            labels[0][:] = 1
        return labels[0], labels[1]

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Json) -> "Encoding":
        return cls([Feature(**feature) for feature in fields["features"]], fields["undirected"], fields["decimal"])
