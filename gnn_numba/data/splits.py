"""Divide the supervised rows into training, validation and test parts."""

from dataclasses import dataclass

import numpy as np

from gnn_numba.data.dataset import Dataset
from gnn_numba.errors import InputError

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.2
_WHOLE_GRAPHS_FROM = 10


@dataclass(frozen=True)
class Split:
    """Boolean masks over the rows of `y`."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


class Splitter:
    """Seeded and stratified. In a node task on ten or more graphs, each graph stays in one part."""

    def __init__(self, dataset: Dataset, y: np.ndarray, known: np.ndarray, seed: int) -> None:
        if not known.any():
            raise InputError(f"no row has a target: column {dataset.target_columns[0].name!r} is empty")
        self.dataset, self.known, self.seed = dataset, known, seed
        self.by_graph = not dataset.per_graph and len(np.unique(dataset.graph_index[known])) >= _WHOLE_GRAPHS_FROM
        self.group = dataset.graph_index if self.by_graph else np.arange(len(y))
        rank = np.zeros(len(y))
        rank[known] = np.unique(np.asarray(y)[known].reshape(known.sum(), -1)[:, 0], return_inverse=True)[1]
        if y.dtype.kind == "f":  # regression is stratified by tenths
            rank = np.floor(10 * rank / (rank.max() + 1))
        self.stratum = np.bincount(self.group, rank) / np.maximum(np.bincount(self.group, known), 1)

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        """The groups of these rows, in random order within each stratum."""
        groups = np.random.default_rng(self.seed).permutation(np.unique(self.group[rows]))
        return groups[np.argsort(self.stratum[groups], kind="stable")]

    def _carve(self, rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows that remain, and about `share` of them, evenly spaced over the strata."""
        groups = self._shuffled(rows)
        count = max(1, round(share * len(groups))) if len(groups) > 2 and share else 0
        taken = rows & np.isin(self.group, groups[((np.arange(count) + 0.5) * len(groups) / max(count, 1)).astype(int)])
        return rows & ~taken, taken

    def without_test(self, test: np.ndarray, share: float = VALIDATION_SHARE) -> Split:
        return Split(*self._carve(self.known & ~test, share), test)

    def single(self) -> Split:
        """The data's own split, or else a random one."""
        notes, parts = self.dataset.notes, self.dataset.split
        if parts is None or (parts < 0).all():
            notes.append(f"split: random and stratified{', by whole graphs' * self.by_graph}, with seed {self.seed}")
            return self.without_test(self._carve(self.known, TEST_SHARE)[1])
        train, validation, test = (self.known & (parts == k) for k in range(3))
        unassigned = self.known & (parts < 0)
        if not (parts == 0).any():
            train = unassigned
        elif unassigned.any():
            notes.warn(f"{unassigned.sum():,} rows have a target but no split, and are not used")
        if not train.any():
            raise InputError("no row of the training split has a target")
        notes.append(
            "split: the data's own" + ("" if validation.any() else ", with validation taken from its training part")
        )
        return (
            Split(train, validation, test) if validation.any() else Split(*self._carve(train, VALIDATION_SHARE), test)
        )

    def folds(self, count: int) -> list[Split]:
        groups = self._shuffled(self.known)
        if not 2 <= count <= len(groups):
            raise InputError(
                f"folds must be between 2 and {len(groups)}, the number of supervised rows or graphs; got {count}"
            )
        ignored = "; the data's own split is not used" * (self.dataset.split is not None)
        self.dataset.notes.append(
            f"split: {count} stratified folds{' of whole graphs' * self.by_graph}, with seed {self.seed}{ignored}"
        )
        return [self.without_test(self.known & np.isin(self.group, groups[k::count])) for k in range(count)]
