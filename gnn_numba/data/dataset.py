"""What a reader found: the graph, the columns that are labels, the targets and the split."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from gnn_numba import migrations
from gnn_numba._arrays import compact
from gnn_numba._display import Shown
from gnn_numba.data import conventions, labels
from gnn_numba.data.columns import MISSING, Column, Notes, among, key
from gnn_numba.data.encoding import Encoding
from gnn_numba.data.features import note_decades
from gnn_numba.data.hints import Hints
from gnn_numba.data.raw import Raw, missing_reverses, pair_keys
from gnn_numba.data.table import Table
from gnn_numba.errors import InputError, gathered, option
from gnn_numba.graph import Graph

_COLUMN_HINTS = ("categorical", "log", "ignore", "target", "keep")
_ENDS = ("source_column", "target_column")
_MOST_CLASSES = 20
"""Whole numbers with more values than this are as likely to be amounts."""


def _check_structure(raw: Raw) -> None:
    """Refuse data without nodes, or with an arc between two graphs."""
    if not len(raw.node_ids):
        raise InputError(f"{raw.nodes.source.name} has no nodes")
    if len(raw.graph_ids) <= 1:
        return
    sources, targets = raw.edge_index
    crossing = np.flatnonzero(raw.graph_index[sources] != raw.graph_index[targets])
    if len(crossing):
        arc = int(crossing[0])
        ends = [f"{raw.node_ids[n]!s} (graph {raw.graph_ids[raw.graph_index[n]]!s})" for n in raw.edge_index[:, arc]]
        raise InputError(
            f"{raw.arcs.source.where(arc)}: the arc joins {' and '.join(ends)}, but must stay within one graph"
        )


def _would_lose_spelling(column: Column) -> bool:
    """Whether a column of whole numbers has cells such as True, +1 or 007, which an integer would not keep."""
    if not column.is_text:
        return column.values.dtype == bool
    for text in column.values.tolist():
        leading_zero = text[:1] == "0" and text[1:2].isdigit()
        if leading_zero or text.startswith(("+", "T", "t", "F", "f")):
            return True
    return False


def _listed(columns: list[Column]) -> str:
    """The names of the first few columns."""
    names = ", ".join(repr(column.name) for column in columns[:8])
    return f"{names} and {len(columns) - 8:,} more" if len(columns) > 8 else names


class Dataset(Shown):
    """A graph or a set of graphs, with its targets and with columns that are not yet numeric labels.

    Make one with `gnn_numba.read`, not with the constructor. It has N nodes, E arcs and G graphs.

    Attributes:
        edge_index: The arcs as node numbers, with the added reverses, shape (2, E).
        node_ids: The user's id of each node, shape (N,).
        graph_ids: The user's id of each graph, shape (G,).
        graph_index: The graph that each node belongs to, shape (N,).
        per_graph: Whether the targets belong to graphs, and not to nodes.
        split_count: The number of the data's splits, of which `split_index` chooses one. It is at least 1.
        reading: How it was read: the options that were given, and the columns of the ends and the ids.
        notes: Every decision taken so far, as a list of sentences.

    Examples:
        >>> from gnn_numba import read
        >>> read("examples/rings")
        Dataset
          nodes    344, with 'colour', 'weight'
          arcs     688
          graphs   40
          targets  'y' of the nodes
          split    none
    """

    target_columns: list[Column]
    _continuous: bool

    def __init__(self, raw: Raw, notes: Notes, hints: Hints) -> None:
        _check_structure(raw)
        self.notes = notes
        self.reading = hints.to_remember() | raw.keys
        self._chose_ends = bool(hints.source_column or hints.target_column)
        self._has_classes = raw.classes
        self.node_ids = raw.node_ids
        self.graph_ids = raw.graph_ids
        self.graph_index = raw.graph_index
        self.undirected = hints.undirected
        self.decimal = hints.decimal
        self.tables = {"nodes": raw.nodes, "graphs": raw.graphs, "arcs": raw.arcs}

        conventions.take_gephi_directions(raw, notes)
        if hints.directed:
            raw.symmetric = False
            raw.both_ways = None
        self._add_reverses(raw)

        conventions.leave_out_drawing(raw.nodes, hints, notes)
        raw.targets = self._by_entry(raw.targets, (raw.nodes, raw.graphs))
        named: dict[str, Any] = {
            hint: self._by_entry(map(self._column_name, getattr(hints, hint)), self.tables.values())
            for hint in _COLUMN_HINTS
        }
        hints = replace(hints, **named)
        with gathered() as separately:
            for name in dict.fromkeys(chain(*named.values())):
                with separately():
                    self._apply_hints_to(name, hints)

        self._choose_targets(raw, hints.target)
        self._set_aside_other_targets(raw, hints.keep)
        if len(self.target_columns) == 1 and not (hints.target or raw.arrays or self.per_graph):
            conventions.check_default_target(self.target_columns[0], raw.nodes, notes)
        self.target_columns = [
            conventions.mark_unlabelled(column, hints, self._continuous, notes) for column in self.target_columns
        ]

        for table in self.tables.values():
            conventions.expand_vectors(table, notes)
        of_nodes, node_splits = labels.take_split(raw.nodes, hints, notes)
        of_graphs, graph_splits = labels.take_split(raw.graphs, hints, notes)
        self._split = of_nodes, of_graphs
        labels.check_split_index(hints, count := max(raw.split_count, node_splits, graph_splits))
        self.split_count = max(1, count)
        labels.set_aside_leaks(raw, (column.name for column in self.target_columns), hints, notes)

    def __setstate__(self, state: migrations.State) -> None:
        vars(self).update(migrations.restored(state, "Dataset"))

    def __setattr__(self, name: str, value: object) -> None:
        if name == "edge_index" and "arc_rows" in vars(self) and np.shape(np.asarray(value)) != self.edge_index.shape:
            raise InputError("a Dataset's arcs follow its table of arcs: to add or drop some, read a changed table")
        super().__setattr__(name, value)

    def _column_name(self, given: str) -> str:
        """The name of the column that the user means. If that column was set aside, it is brought back."""
        for table in self.tables.values():
            table.bring_back(given)
        if any(table.find(given) is not None for table in self.tables.values()):
            return given
        column = self.tables["nodes"].by_number(given)
        return given if column is None else column.name

    @staticmethod
    def _by_entry(names: Iterable[str], tables: Collection[Table]) -> tuple[str, ...]:
        """The names of some columns. That of a vector, such as y, becomes those of its entries: y_0, y_1, ..."""
        entries: list[str] = []
        for name in names:
            entries += [each.name for table in tables for each in table.columns if each.part_of == name] or [name]
        return tuple(entries)

    def _apply_hints_to(self, name: str, hints: Hints) -> None:
        """Do what the hints say about one column."""
        if name in hints.ignore and self.tables["nodes"].matrices.pop(name, None) is not None:
            return
        for table in self.tables.values():
            table.expand(name)
        for table, column in self._columns_named(name):
            column.categorical |= name in hints.categorical
            column.logarithmic |= name in hints.log
            if column.categorical and column.logarithmic:
                raise InputError(f"column {name!r} holds names, which have no logarithm")
            if name in hints.ignore:
                table.columns.remove(column)

    def _columns_named(self, name: str) -> list[tuple[Table, Column]]:
        """Each table that has a column of this name, with the column. It is an error if none has."""
        found = [(table, column) for table in self.tables.values() if (column := table.find(name)) is not None]
        if not found:
            known = [column.name for table in self.tables.values() for column in table.columns]
            listing = ", ".join(map(repr, known[:30])) or "no columns but ids"
            raise InputError(f"there is no column {name!r}; the data has {listing}")
        return found

    def _add_reverses(self, raw: Raw) -> None:
        """Set the arcs: those that the data lists, then the reverses that it declares or the user asks for."""
        self.edge_index = raw.edge_index
        self.arc_rows = np.arange(raw.arcs.rows, dtype=np.int32)  # each arc's row in the table of arcs
        if raw.both_ways is not None:
            sources, targets = raw.edge_index
            self._append_reverses_of(np.flatnonzero(raw.both_ways & (sources != targets)))
        if raw.symmetric or self.undirected:
            self._append_reverses_of(self._missing_reverses())

        declared = raw.symmetric or (raw.both_ways is not None and raw.both_ways.any())
        if declared or self.undirected:
            why = "as the data declares" if declared else "as asked"
            added = len(self.arc_rows) - raw.arcs.rows
            self.notes.append(f"direction: undirected, {why}; {added:,} reverse arcs were added")
        else:
            self.notes.append(
                "direction: each row is one arc, from source to target "
                f"({option('undirected', True)} adds the missing reverses)"
            )

    def _append_reverses_of(self, arcs: np.ndarray) -> None:
        edge_index = np.hstack([self.edge_index, self.edge_index[::-1, arcs]])
        vars(self)["edge_index"] = edge_index  # `__setattr__` would refuse the new shape
        self.arc_rows = np.concatenate([self.arc_rows, self.arc_rows[arcs]])

    def _choose_targets(self, raw: Raw, chosen: tuple[str, ...]) -> None:
        """Move the target columns out of their table: those that the user chose, or else the format's."""
        for name in chosen:
            if all(table is raw.arcs for table, _ in self._columns_named(name)):
                raise InputError(
                    f"{name!r} is a column of the arcs, but targets belong to nodes or graphs. If this is a table of "
                    f"nodes, read the table of arcs, and give this one with {option('nodes_file', 'FILE')}"
                )
        names = chosen or raw.targets
        self.per_graph = any(raw.graphs.find(name) is not None for name in names)
        table = raw.graphs if self.per_graph else raw.nodes
        found = [table.pop(name) for name in names]
        self.target_columns = [column for column in found if column is not None]
        if chosen and len(self.target_columns) < len(chosen):
            raise InputError("the target columns must be different ones, and all of the nodes or all of the graphs")
        any_continuous = any(column.name in raw.continuous or column.logarithmic for column in self.target_columns)
        self._continuous = len(names) > 1 or any_continuous

    def _set_aside_other_targets(self, raw: Raw, keep: tuple[str, ...]) -> None:
        """Keep the format's own targets from becoming labels when another column is the target."""
        for name in (*raw.targets, *raw.spare_targets):
            for table in (raw.nodes, raw.graphs):
                column = table.find(name)
                if column is None or name in keep:
                    continue
                if table is raw.nodes and not raw.arrays and conventions.is_y_coordinate(column, table):
                    continue
                table.set_aside(column, "it is a target, but not the chosen one", self.notes)

    @property
    def split(self) -> np.ndarray | None:
        """The data's own split, or None if it has none.

        For each row of the targets, it is 0 (train), 1 (validation), 2 (test) or -1 (none). Its shape is (G,) if the
        targets belong to graphs, and otherwise (N,).

        Examples:
            >>> import pandas as pd
            >>> from gnn_numba import read
            >>> nodes = pd.DataFrame({"id": [0, 1, 2], "split": ["train", "test", None]})
            >>> read(pd.DataFrame({"source": [0], "target": [1]}), nodes=nodes).split.tolist()
            [0, 2, -1]
        """
        of_nodes, of_graphs = self._split
        if self.per_graph and of_graphs is not None:
            return labels.parts_of_rows(of_graphs)
        if of_nodes is not None:
            return self._parts_of_graphs(of_nodes) if self.per_graph else labels.parts_of_rows(of_nodes)
        if of_graphs is not None:
            return labels.parts_of_rows(of_graphs)[self.graph_index]
        return None

    def _parts_of_graphs(self, of_nodes: Column) -> np.ndarray:
        """Each graph's part of the split, on which its nodes must agree."""
        parts = labels.parts_of_rows(of_nodes)
        by_graph = np.zeros(len(self.graph_ids), int)
        by_graph[self.graph_index] = parts
        disagreeing = np.flatnonzero(by_graph[self.graph_index] != parts)
        if len(disagreeing):
            problem = "the targets belong to graphs, so all nodes of a graph must be in one part"
            raise of_nodes.error(int(disagreeing[0]), problem)
        return by_graph

    def targets(self, task: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Get the targets in the form that `GNN.fit` takes.

        Args:
            task: "classification" or "regression". By default, names and up to 20 whole numbers are classes, and
                fractions or several columns make a regression.

        Returns:
            `y` and `known`, with a row for each graph if `per_graph`, and otherwise for each node. `y` holds classes or
            floats, with shape (rows,), or (rows, columns) for several targets. It is a masked array if any are empty.
            `known`, with shape (rows,), is a mask of the rows that have a target.

        Raises:
            InputError: If the data has no targets, or they do not suit the task.

        Examples:
            >>> from gnn_numba import read
            >>> y, known = read("examples/rings").targets()
            >>> y[:2].tolist(), known[:2].tolist()
            (['far', 'near'], [True, True])
        """
        self._check_task(task)
        y, known = self._targets(task)
        return y if known.all() or y.ndim > 1 else np.ma.masked_array(y, ~known), known

    def _targets(self, task: str | None) -> tuple[np.ndarray, np.ndarray]:
        column = self.target_columns[0]
        numeric = task == "regression" or self._continuous or column.is_numeric
        if not numeric or (task == "classification" and column.is_text):
            return self._named_classes(column)
        known = ~np.isnan(column.numbers)
        numbers = column.numbers[known]
        whole = (numbers % 1 == 0).all() and (np.abs(numbers) < 2**53).all()
        if task == "regression" or (task is None and (self._continuous or not whole)):
            return self._regression_targets()
        if not whole or _would_lose_spelling(column):
            return self._named_classes(column)
        if task is None and len(numbers) > _MOST_CLASSES and not self._has_classes:
            raise InputError(
                f"{column.source.name}, column {column.name!r}: the targets are {len(numbers):,} different whole "
                f"numbers, so they may be amounts or classes. Say which, with {option('task', 'regression')} or "
                f"{option('task', 'classification')}"
            )
        classes = np.nan_to_num(column.numbers).astype(np.int64)
        return classes[column.codes], known[column.codes]

    def _check_task(self, task: str | None) -> None:
        if not self.target_columns:
            candidates = self.tables["nodes"].columns
            example = f" (such as {option('target', candidates[-1].name)})" if candidates else ""
            raise InputError(
                "the data has no targets: add a column y to the nodes or the graphs, or name one with "
                f"{option('target', 'COLUMN')}{example}"
            )
        column = self.target_columns[0]
        if task == "classification" and column.logarithmic:
            raise InputError(f"{option('log', column.name)} makes {column.name!r} an amount, not a class")
        if task == "classification" and len(self.target_columns) > 1:
            raise InputError(f"classification takes one target column; choose it with {option('target', 'COLUMN')}")

    def _regression_targets(self) -> tuple[np.ndarray, np.ndarray]:
        y = np.stack([column.numbers[column.codes] for column in self.target_columns], axis=1)
        for column in self.target_columns:
            self._check_scale(column)
        gaps = np.isnan(y)
        known = ~gaps.all(axis=1)
        if len(self.target_columns) == 1:
            return y[:, 0], known
        return np.ma.masked_array(y, gaps) if gaps.any() else y, known

    def _named_classes(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        known = ~among(column.texts, MISSING)
        marked_missing = ~known & (column.texts != "")
        if marked_missing.any():
            row = column.first_row(marked_missing)
            self.notes.warn(
                f"{column.source.where(row)}: the target {column.text(row)!r} is read as empty, not as a class"
            )
        column.check_spelling(self.notes)
        names = column.values if column.values.dtype == bool else compact(column.texts.tolist())
        return names[column.codes], known[column.codes]

    def _check_scale(self, column: Column) -> None:
        """Suggest the logarithm of a target that spans many decades. If it was asked for, check that there is one."""
        if not column.logarithmic:
            known = ~np.isnan(column.numbers)
            note_decades(column, column.numbers[known], np.bincount(column.codes)[known], self.notes)
        elif (column.numbers <= 0).any():
            row = column.first_row(column.numbers <= 0)
            raise column.error(
                row, f"the target {column.text(row)} has no logarithm, which {option('log', column.name)} asks for"
            )

    def as_read(self) -> Raw:
        """The dataset as a reader would return it, with a row for every arc. `read` merges a list of those."""
        nodes = copy.copy(self.tables["nodes"])
        nodes.matrices = dict(nodes.matrices)
        graphs = copy.copy(self.tables["graphs"])
        nodes.columns = list(nodes.columns)
        graphs.columns = list(graphs.columns)
        with_targets = graphs if self.per_graph else nodes
        with_targets.columns += self.target_columns
        for table, split in zip((nodes, graphs), self._split, strict=True):
            table.columns += [] if split is None else [replace(split, name="split")]
        listed = self.tables["arcs"]
        arcs = Table(listed.source, len(self.arc_rows), [column.take(self.arc_rows) for column in listed.columns])
        raw = Raw(self.edge_index, self.node_ids, nodes, arcs, graphs, self.graph_ids, self.graph_index)
        raw.targets = tuple(column.name for column in self.target_columns)
        raw.continuous = raw.targets if self._continuous else ()
        raw.classes = self._has_classes
        return raw

    @property
    def structure(self) -> Graph:
        """The `Graph` without labels, which needs no encoding."""
        return Graph(self.edge_index, np.zeros((len(self.node_ids), 0)), None, self.graph_index, self.node_ids)

    def fit_encoding(self, nodes: np.ndarray | None = None, indicators: bool = True) -> Encoding:
        """Work out how the columns become labels: the means, deviations and categories.

        Args:
            nodes: A boolean mask of the nodes to learn from, shape (N,); by default all. Their graphs and the arcs into
                them are used too.
            indicators: Whether columns of zeros and ones stay as they are, and are not standardised.

        Returns:
            The encoding, to pass to `graph` of this or another dataset.
        """
        mask = np.ones(len(self.node_ids), bool) if nodes is None else np.asarray(nodes, bool)
        return Encoding.fit(self, mask, indicators)

    def graph(self, encoding: Encoding | None = None) -> Graph:
        """Make the graph with numeric labels.

        Args:
            encoding: How the columns become labels; by default it is fitted on all nodes. To predict with a trained
                model, pass its `encoding`.

        Returns:
            A `Graph` whose labels have the shapes (N, encoding.node_label_dim) and (E, encoding.arc_label_dim).

        Examples:
            >>> from gnn_numba import read
            >>> read("examples/rings").graph()
            Graph(nodes=344, arcs=688, graphs=40, node_label_dim=4, arc_label_dim=0)
        """
        encoding = encoding or self.fit_encoding()
        graph = Graph(self.edge_index, *encoding.apply(self), self.graph_index, self.node_ids)
        one_way = encoding.undirected and not self.undirected and len(self._missing_reverses()) > 0
        graph.encoding = replace(encoding, undirected=False) if one_way else encoding
        return graph

    def _missing_reverses(self) -> np.ndarray:
        return missing_reverses(self.edge_index, len(self.node_ids))

    def graph_as_trained(self, encoding: Encoding) -> Graph:
        """Make the graph as `gnn-numba predict` does: with the direction of the training data.

        Args:
            encoding: A trained model's `encoding`.

        Returns:
            A `Graph`, as from `graph`. The dataset keeps its own arcs.

        Examples:
            >>> import pandas as pd
            >>> from gnn_numba import read
            >>> edges = pd.DataFrame({"source": [0], "target": [1]})
            >>> encoding = read(edges, undirected=True).fit_encoding()
            >>> read(edges).graph_as_trained(encoding).edge_index.tolist()
            [[0, 1], [1, 0]]
        """
        dataset = copy.copy(self)
        if self._has_ends_reversed(encoding):
            dataset.edge_index = self.edge_index[::-1]
        if encoding.reading.get("directed") and not self.undirected:
            vars(dataset).update(edge_index=dataset.edge_index[:, : self.tables["arcs"].rows])
            dataset.arc_rows = self.arc_rows[: self.tables["arcs"].rows]
        if encoding.undirected and not self.undirected:
            dataset._append_reverses_of(dataset._missing_reverses())
            dataset.undirected = True
        return dataset.graph(encoding)

    def with_targets_as_trained(self, encoding: Encoding) -> "Dataset":
        """The dataset with its targets in a model's order, and without the values that meant none in its training.

        Raises:
            InputError: If the target is the default `y`, while the column that the model predicts is a label.
        """
        wanted = list(map(key, encoding.targets))
        own = {key(column.name): column for column in self.target_columns}
        others = {key(column.name) for kind in ("nodes", "graphs") for column in self.tables[kind].columns}
        if list(own) == ["y"] and wanted != ["y"] and others.intersection(wanted):
            given = option("target", encoding.targets[0] if len(wanted) == 1 else encoding.targets)
            raise InputError(f"the data's target is 'y', but the model predicts another column: read it with {given}")
        dataset = copy.copy(self)
        if sorted(own) == sorted(wanted):
            dataset.target_columns = [own[name] for name in wanted]
        if "unlabelled" in encoding.reading and "unlabelled" not in self.reading:
            hints = Hints(unlabelled=encoding.reading["unlabelled"])
            dataset.target_columns = [
                conventions.mark_unlabelled(each, hints, self._continuous, Notes()) for each in dataset.target_columns
            ]
        return dataset

    def _has_ends_reversed(self, encoding: Encoding) -> bool:
        """Whether a model's source column is the target here. Other ends or kinds of nodes than its are refused."""
        trained = [encoding.reading.get(name) for name in _ENDS]
        own = [self.reading.get(name) for name in _ENDS]
        if self._chose_ends or None in (*trained, *own):
            return False
        arcs = self.tables["arcs"]
        present = {*own, *(column.name for column in (*arcs.columns, *arcs.aside))}
        both_lack_headers = all(str(name).startswith("column_") for name in (*trained, *own))
        has_other_ends = set(trained) != set(own) and (set(trained) <= present or both_lack_headers)
        if has_other_ends or (encoding.reading.get("bipartite") and "bipartite" not in self.reading):
            given = [option(name, value) for name, value in encoding.reading.items() if name in (*_ENDS, "bipartite")]
            raise InputError(f"{arcs.source.name}: the model's data was read with {' and '.join(given)}: do the same")
        return trained == own[::-1]

    def _facts(self) -> dict[str, str]:
        sizes = {"nodes": len(self.node_ids), "arcs": len(self.arc_rows), "graphs": len(self.graph_ids)}
        facts = {name: f"{size:,}" for name, size in sizes.items()}
        for name, table in self.tables.items():
            if table.columns:
                facts[name] += f", with {_listed(table.columns)}"
        for name in self.tables["nodes"].matrices:
            facts["nodes"] += f", with the sparse {name!r}"
        owners = "graphs" if self.per_graph else "nodes"
        facts["targets"] = f"{_listed(self.target_columns)} of the {owners}" if self.target_columns else "none"
        facts["split"] = "none" if self._split == (None, None) else "the data's own"
        return facts

    def counts(self) -> dict[str, int]:
        """Count what `gnn-numba info` reports.

        Returns:
            The numbers of "nodes", "arcs", "graphs", "isolated_nodes", "self_loops" and "parallel_arcs", and the
            "max_in_degree". A parallel arc is one that repeats an earlier one.

        Examples:
            >>> import pandas as pd
            >>> from gnn_numba import read
            >>> counts = read(pd.DataFrame({"source": [0, 0, 1], "target": [1, 1, 1]})).counts()
            >>> counts["arcs"], counts["self_loops"], counts["parallel_arcs"]
            (3, 1, 1)
        """
        graph = self.structure
        keys = pair_keys(self.edge_index, len(self.node_ids))
        keys.sort()
        return {
            "nodes": graph.num_nodes,
            "arcs": graph.num_arcs,
            "graphs": graph.num_graphs,
            "isolated_nodes": int(((graph.in_degree == 0) & (graph.out_degree == 0)).sum()),
            "self_loops": int((self.edge_index[0] == self.edge_index[1]).sum()),
            "parallel_arcs": int((keys[1:] == keys[:-1]).sum()),
            "max_in_degree": int(graph.in_degree.max()),
        }
