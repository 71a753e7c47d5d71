"""The rows that a model was trained, validated and tested on, so that later scores can leave out the first two."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gnn_numba.data.labels import NO_PART
from gnn_numba.data.splits import row_hashes
from gnn_numba.graph import Graph

_HALF = np.uint64(32)


def keys_of(graph: Graph, per_graph: bool, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A 64-bit key for each of the `rows`. Its high half hashes the id, and its low half the labels and y."""
    names = np.arange(graph.num_nodes) if graph.node_ids is None else graph.node_ids
    hashes = np.stack([_of_texts(names), row_hashes(graph.node_labels)], axis=1)
    if per_graph:
        hashes, of_nodes = np.zeros((graph.num_graphs, 2), np.uint64), hashes
        np.add.at(hashes, graph.graph_index, of_nodes)
    ids, labels = hashes[rows].T
    if y.dtype.kind == "f":
        targets = row_hashes(np.nan_to_num(np.ma.filled(y, np.nan)).reshape(len(y), math.prod(y.shape[1:])))
    else:
        targets = _of_texts(np.asarray(y))
    return ids << _HALF | (labels + 3 * targets) >> _HALF


def _of_texts(values: np.ndarray) -> np.ndarray:
    """Hashes in which 7 and "7" are the same."""
    return pd.util.hash_array(np.array(list(map(str, values.ravel().tolist())), object), categorize=False)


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
        the share that agrees is nearer to all than to that chance.
        """
        keys = keys_of(graph, per_graph, known, y[known])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        agrees = self.keys[places] == keys
        _, counts = np.unique(self.keys << _HALF, return_counts=True)
        chance = (counts * (counts - 1.0)).sum() / max(len(self.keys) * (len(self.keys) - 1), 1)
        is_same_data = agrees.sum() >= (1 + chance) / 2 * np.isin(keys >> _HALF, self.keys >> _HALF).sum()
        parts = np.full(len(known), NO_PART)
        parts[known] = np.where(agrees & is_same_data, self.parts[places], NO_PART)
        return parts
