"""The rows that a model was trained, validated and tested on, so that later scores can leave out the first two."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array

from gnn_numba.data.labels import NO_PART
from gnn_numba.data.splits import projected, row_hashes
from gnn_numba.graph import Graph

_HALF = np.uint64(32)
_LABEL_STEP = 0.01
_TARGET_BITS = 8


def keys_of(graph: Graph, per_graph: bool, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A 64-bit key for each of the `rows`. Its high half hashes the id, and its low half the labels and y.

    Numbers are rounded first, so that most rows keep their keys when a table is saved with fewer digits.
    """
    ids = _of_texts(np.arange(graph.num_nodes) if graph.node_ids is None else graph.node_ids)
    labels = projected(graph.node_labels)
    if per_graph:
        ids, of_nodes = np.zeros(graph.num_graphs, np.uint64), ids
        np.add.at(ids, graph.graph_index, of_nodes)
        labels = np.bincount(graph.graph_index, labels, graph.num_graphs)
    if y.dtype.kind == "f":
        cells = np.nan_to_num(np.ma.filled(y, np.nan)).reshape(len(y), math.prod(y.shape[1:]))
        targets = row_hashes(cells, _TARGET_BITS)
    else:
        targets = _of_texts(np.asarray(y))
    labels = hash_array(np.round(labels[rows] / _LABEL_STEP) + 0.0)  # the sum makes 0 of -0
    return ids[rows] << _HALF | (labels + 3 * targets) >> _HALF


def _of_texts(values: np.ndarray) -> np.ndarray:
    """Hashes in which 7 and "7" are the same."""
    return hash_array(np.array(list(map(str, values.ravel().tolist())), object), categorize=False)


class Seen(NamedTuple):
    """Sorted `keys` of rows, and the index in `PARTS` of each."""

    keys: np.ndarray
    parts: np.ndarray

    @classmethod
    def of(cls, keys_by_part: Sequence[np.ndarray], earlier: "Seen | None" = None) -> "Seen":
        """The rows of each part, with any `earlier` ones. A row that was ever trained on stays in that part."""
        pieces = [cls(keys, np.full(len(keys), part, np.int8)) for part, keys in enumerate(keys_by_part)]
        keys, parts = map(np.concatenate, zip(*pieces, *filter(None, [earlier]), strict=True))
        order = np.argsort(parts, kind="stable")
        keys, first = np.unique(keys[order], return_index=True)
        return cls(keys, parts[order][first])

    def parts_of_rows(self, graph: Graph, per_graph: bool, y: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The part in which each row of some data was, or `NO_PART`. Only the `known` rows have a target.

        Other data often has the same ids, and some of its rows then agree by chance. So rows count as seen only if
        the share that agrees is nearer to all than to that chance. An edited row is then known by its id alone.
        """
        keys = keys_of(graph, per_graph, known, y[known])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        agrees = self.keys[places] == keys
        _, counts = np.unique(self.keys << _HALF, return_counts=True)
        chance = (counts * (counts - 1.0)).sum() / max(len(self.keys) * (len(self.keys) - 1), 1)
        ids = pd.Series(keys >> _HALF)
        by_id = ids.map(pd.Series(self.parts).groupby(self.keys >> _HALF).min())
        parts = np.full(len(known), NO_PART)
        if agrees.sum() >= (1 + chance) / 2 * by_id.count():
            by_id = by_id.mask(ids.duplicated(keep=False)).fillna(NO_PART)
            parts[known] = np.where(agrees, self.parts[places], by_id)
        return parts
