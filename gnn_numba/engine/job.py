"""The sizes of a piece of work, from which its schedule, its memory and its exact cost follow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gnn_numba._arrays import is_sparse
from gnn_numba.engine.architecture import Architecture
from gnn_numba.engine.protocols import Share
from gnn_numba.graph import Graph
from gnn_numba.kernels.cpu.simd import HALF
from gnn_numba.kernels.cpu.tiling import MAX_CHUNKS
from gnn_numba.kernels.layout import SparseLabels
from gnn_numba.options import Options

WIDE = 64
FILLED = 0.05
"""Labels with at least WIDE entries, of which at most this share is set, are faster to read as sparse."""


class Nonzeros(NamedTuple):
    """The number of set entries in all nodes' labels, and in the labels at both ends of all arcs."""

    nodes: int
    arcs: int


def sparse_entries(graph: Graph) -> SparseLabels | None:
    """The node labels in CSR form, or None if they are too narrow or too full for that to pay."""
    labels, width = graph.node_labels, graph.node_label_dim
    if width < WIDE:
        return None
    filled = labels.nnz if is_sparse(labels) else np.count_nonzero(labels)
    if filled > min(FILLED * graph.num_nodes * width, 2**31 - 1):
        return None
    if is_sparse(labels):
        return SparseLabels(labels.indptr.astype(np.int32), labels.indices.astype(np.int32), labels.data)
    rows, columns = np.divmod(np.flatnonzero(labels), width)
    indptr = np.searchsorted(rows, np.arange(graph.num_nodes + 1))
    return SparseLabels(indptr.astype(np.int32), columns.astype(np.int32), labels[rows, columns])


def count_nonzeros(graph: Graph) -> Nonzeros | None:
    """The counts of `sparse_entries`, or None where the labels are read as dense."""
    labels = graph.derived(sparse_entries)
    if labels is None:
        return None
    counts = np.diff(labels.indptr).astype(np.int64)
    return Nonzeros(int(counts.sum()), int(counts @ graph.in_degree + counts @ graph.out_degree))


@dataclass(frozen=True)
class Job:
    """A model's architecture, and the sizes of the graph that it is to run on."""

    architecture: Architecture
    nodes: int
    arcs: int
    graphs: int
    training: bool = True
    """False where only FORWARD runs."""
    nonzeros: Nonzeros | None = None
    """Given if the kernels read the node labels as sparse."""
    whole: tuple[int, int] | None = None
    """The nodes and arcs of the whole graph, if this is one process's share of it."""
    forward_steps: int | None = None
    """it_f, if it is known to be below `max_iter`."""

    @classmethod
    def of(cls, architecture: Architecture, graph: Graph, training: bool = True, dense: bool = False) -> "Job":
        """The job on one graph. `dense` is for one that needs every entry of the labels, as their gradient does."""
        may_be_sparse = not dense and architecture.options.backend == "cpu" and architecture.label_runs
        nonzeros = graph.derived(count_nonzeros) if may_be_sparse else None
        whole = graph.whole if isinstance(graph, Share) else None
        return cls(architecture, graph.num_nodes, graph.num_arcs, graph.num_graphs, training, nonzeros, whole)

    @property
    def options(self) -> Options:
        return self.architecture.options

    @property
    def itemsize(self) -> int:
        """The bytes of one float."""
        return np.dtype(self.options.dtype).itemsize

    @property
    def labelled_arcs(self) -> int:
        """The number of arcs that have a label: all or none."""
        return self.arcs if self.architecture.arc_label_dim else 0

    @property
    def kept_states(self) -> int:
        """The copies of the states to make room for, for an unrolled BACKWARD: one for each step of FORWARD."""
        if not (self.training and self.options.is_unrolled):
            return 0
        return self.forward_steps or self.options.fixed_steps

    @property
    def panel_rows(self) -> int:
        """The rows that a kernel's scratch panel must have."""
        return self.architecture.panel_rows(self.nonzeros is not None)

    @property
    def most_chunks(self) -> int:
        """The most chunks that the rows may be cut into.

        Each chunk has its own copy of the gradient. With sparse labels, adding up many would outweigh the other work.
        """
        if self.nonzeros is None:
            return MAX_CHUNKS
        pairs = max(1, 2**18 // self.architecture.weight_count())
        return min(MAX_CHUNKS, 2 * pairs)


def lanes(options: Options) -> int:
    """The floats in one of the SIMD vectors that fused steps work with."""
    return HALF.single if options.dtype == "float32" else HALF.double


def padded(size: int, options: Options) -> int:
    """A row's size, rounded up to whole vectors."""
    return size + -size % lanes(options)
