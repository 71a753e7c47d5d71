"""Divide the supervised rows into training, validation and test parts, with copies of a graph in one part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.util import hash_array

from gnn_numba._arrays import Matrix
from gnn_numba.data.dataset import Dataset
from gnn_numba.errors import InputError
from gnn_numba.graph import Graph

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.2
_WHOLE_GRAPHS_FROM = 10
_MOST_ROUNDS = 64  # of the Weisfeiler-Leman test


def projected(table: Matrix) -> np.ndarray:
    """One number for each row of numbers, which other rows are unlikely to have."""
    return table @ np.cos(np.arange(1.0, 1 + table.shape[1]) ** 2)


def row_hashes(table: Matrix, bits: int = 24) -> np.ndarray:
    """A hash of each row of numbers, to so many significant bits: by default those of single precision."""
    mantissa, exponent = np.frexp(projected(table))
    return hash_array(np.ldexp(np.round(np.ldexp(mantissa, bits)), exponent - bits) + 0.0)


def copies(graph: Graph) -> np.ndarray:
    """For each graph, a number that only those share which the Weisfeiler-Leman test cannot tell from it."""
    sources, targets = graph.edge_index
    colours, of_arcs = row_hashes(graph.node_labels), row_hashes(graph.arc_labels)
    count = 0
    for _ in range(_MOST_ROUNDS):
        received = 5 * colours
        np.add.at(received, targets, hash_array(3 * colours[sources] + of_arcs))
        colours = hash_array(received)
        sums = np.zeros(graph.num_graphs, np.uint64)
        np.add.at(sums, graph.graph_index, colours)
        numbers, distinct = pd.factorize(sums)
        count, before = len(pd.unique(colours)), count
        if len(distinct) == graph.num_graphs or count == before:
            break
    return numbers


@dataclass(frozen=True)
class Split:
    """Boolean masks over the rows of `y`."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def nodes_to_learn_from(self, dataset: Dataset) -> np.ndarray:
        """A mask of the nodes that an encoding may be fitted on: those around training rows, unless held out."""
        if dataset.per_graph:
            return self.train[dataset.graph_index]
        component = dataset.structure.components()
        return np.isin(component, component[self.train]) & ~(self.validation | self.test)


class Splitter:
    """Makes seeded, stratified splits of the rows that have a target.

    What is dealt out is a group: one row, or in a node task on ten or more graphs a whole graph. Copies of a graph are
    one group. The groups are ordered by the mean rank of their targets, and each part takes evenly spaced ones.
    """

    def __init__(self, dataset: Dataset, y: np.ndarray, known: np.ndarray, seed: int, join_copies: bool = True) -> None:
        if not known.any():
            raise InputError(f"no row has a target: column {dataset.target_columns[0].name!r} is empty")
        self.dataset, self.y, self.known, self.seed = dataset, np.asarray(y), known, seed
        self.by_graph = not dataset.per_graph and len(np.unique(dataset.graph_index[known])) >= _WHOLE_GRAPHS_FROM
        self._join_copies = join_copies and (dataset.per_graph or self.by_graph)

    @cached_property
    def group(self) -> np.ndarray:
        """The group of each row."""
        rows = self.dataset.graph_index if self.by_graph else np.arange(len(self.y))
        if not self._join_copies:
            return rows
        numbers = copies(self.dataset.graph())
        repeats, distinct = len(numbers) - numbers.max() - 1, len(np.unique(numbers[rows[self.known]]))
        if repeats and distinct < _WHOLE_GRAPHS_FROM:
            self.dataset.notes.warn(
                f"the data has only {distinct} different graph(s), so the held-out ones are copies of training graphs"
            )
            return rows
        if repeats:
            self.dataset.notes.append(f"{repeats:,} graph(s) are copies of others, and stay in one part with those")
        return numbers[rows]

    @cached_property
    def stratum(self) -> np.ndarray:
        """For each group, the mean rank of its targets."""
        rank, known = np.zeros(len(self.y)), self.known
        rank[known] = np.unique(self.y[known].reshape(known.sum(), -1)[:, 0], return_inverse=True)[1]
        if self.y.dtype.kind == "f":  # regression is stratified by tenths
            rank = np.floor(10 * rank / (rank.max() + 1))
        return np.bincount(self.group, rank) / np.maximum(np.bincount(self.group, known), 1)

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        """The groups of these rows, in random order within each stratum."""
        groups = np.random.default_rng(self.seed).permutation(np.unique(self.group[rows]))
        return groups[np.argsort(self.stratum[groups], kind="stable")]

    def _hold_out(self, rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Take about `share` of a mask of rows, evenly over the strata. Returns the rest and what was taken."""
        if not share:
            return rows, np.zeros_like(rows)
        groups = self._shuffled(rows)
        count = max(1, round(share * len(groups))) if len(groups) > 2 else 0
        positions = (np.arange(count) + 0.5) * len(groups) / max(count, 1)
        taken = rows & np.isin(self.group, groups[positions.astype(int)])
        return rows & ~taken, taken

    def without_test(self, test: np.ndarray, share: float = VALIDATION_SHARE) -> Split:
        """The split with this test part, in which `share` of the other rows are for validation."""
        train, validation = self._hold_out(self.known & ~test, share)
        return Split(train, validation, test)

    def single(self) -> Split:
        """The data's own split, or else a random one."""
        notes = self.dataset.notes
        parts = self.dataset.split
        if parts is None or (parts < 0).all():
            unit = ", by whole graphs" if self.by_graph else ""
            notes.append(f"split: random and stratified{unit}, with seed {self.seed}")
            _, test = self._hold_out(self.known, TEST_SHARE)
            return self.without_test(test)
        train, validation, test = (self.known & (parts == k) for k in range(3))
        unassigned = self.known & (parts < 0)
        if not (parts == 0).any():
            train = unassigned
        elif unassigned.any():
            notes.warn(f"{unassigned.sum():,} rows have a target but no split, and are not used")
        if not train.any():
            raise InputError("no row of the training split has a target")
        if validation.any():
            notes.append("split: the data's own")
        else:
            notes.append("split: the data's own, with validation taken from its training part")
            train, validation = self._hold_out(train, VALIDATION_SHARE)
        return Split(train, validation, test)

    def folds(self, count: int) -> list[Split]:
        """The splits of a cross-validation, in which each group is tested once."""
        groups = self._shuffled(self.known)
        if not 2 <= count <= len(groups):
            raise InputError(
                f"folds must be between 2 and {len(groups)}, the number of supervised rows or graphs; got {count}"
            )
        unit = " of whole graphs" if self.by_graph else ""
        ignored = "" if self.dataset.split is None else "; the data's own split is not used"
        self.dataset.notes.append(f"split: {count} stratified folds{unit}, with seed {self.seed}{ignored}")
        return [self.without_test(self.known & np.isin(self.group, groups[k::count])) for k in range(count)]
