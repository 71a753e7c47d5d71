"""A graph on a device, with the buffers that every schedule needs. This is data: the instructions are elsewhere.

A `Job` is its sizes alone, from which its schedule, its memory and its exact cost follow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gnn_numba._arrays import dense, is_sparse
from gnn_numba.engine.architecture import Architecture
from gnn_numba.engine.ordering import sorted_arcs
from gnn_numba.engine.parameters import Parameters
from gnn_numba.engine.protocols import Device, Share
from gnn_numba.graph import Graph
from gnn_numba.kernels.cpu.launches import MAX_CHUNKS
from gnn_numba.kernels.cpu.simd import HALF
from gnn_numba.kernels.layout import Arcs, Array, Kernel, Plan, Segments, SparseLabels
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


Allocate = Callable[[tuple[int, ...]], Array]
"""Makes an array of zeros. The memory estimate passes one that only adds up the sizes."""
_NO_INDICES = np.zeros(0, np.int32)


@dataclass
class Iterate:
    """The unknown of a fixed-point equation, with a row for each node, and room for its next value."""

    value: Array
    spare: Array


class Buffers:
    """The paper's variables, each with a row for each node. Those of BACKWARD exist only in training."""

    def __init__(self, job: Job, zeros: Allocate) -> None:
        states = job.nodes, job.options.state_dim
        outputs = job.nodes, job.architecture.outputs
        pooled = (job.graphs if job.options.readout else 0), job.architecture.outputs
        self.x = Iterate(zeros(states), zeros(states))
        self.o = zeros(outputs)
        self.de_do = zeros(outputs)
        self.pooled = zeros(pooled)
        """Under a readout, the outputs of each graph."""
        self.de_dpooled = zeros(pooled)
        if job.training:
            self.z = Iterate(zeros(states), zeros(states))
            self.b = zeros(states)
            self.norms = zeros(states)
            """c_uj, the norm of column j of node u in A."""


class Deltas:
    """The gradients at the networks' first layers, from which those at the labels follow. Kernels skip an empty one."""

    def __init__(self, job: Job, by_ends: bool, zeros: Allocate) -> None:
        """`by_ends`: whether h's first layer is applied to each end of the arcs apart."""
        sizes = job.architecture.sizes
        units = sizes["transition"][1]
        runs = job.nodes if job.architecture.slots else job.arcs
        self.output = zeros((job.nodes, sizes["output"][1]))
        self.transition = zeros((0 if by_ends else runs, units))
        self.forcing = zeros((job.nodes, sizes["forcing"][1]) if "forcing" in sizes else (0, 1))
        self.by_target = zeros((job.nodes if by_ends else 0, units))
        self.by_source = zeros((job.nodes if by_ends else 0, units))
        self.by_arc = zeros((job.labelled_arcs if by_ends else 0, units))


class SegmentSum(NamedTuple):
    """A sum of a table's rows in groups, such as of the arcs into each node, ready to run."""

    plan: Plan
    segments: Segments


class BoundGraph:
    """One graph on the device of some `Parameters`, with its buffers and the means to launch kernels on it."""

    def __init__(self, job: Job, graph: Graph, parameters: Parameters, zeros: Allocate | None = None) -> None:
        device = parameters.device
        self.zeros = zeros or device.zeros
        """Where its buffers come from."""
        self.job = job
        self.options = job.options
        self.graph = graph
        self.parameters = parameters
        self.device = device
        self.real = device.dtype.type
        """The type of a float, in which kernels must be given their scalars."""
        self.halo = graph.halo if isinstance(graph, Share) else None
        self.networks = parameters.networks(sparse=job.nonzeros is not None)
        parameters.reserve(max(job.nodes, job.arcs), job.panel_rows)
        self.sorted_arcs = sorted_arcs(graph)
        self.g = self._upload_graph()
        """The graph as kernels read it."""
        self.each_node = device.plan(job.nodes)
        self.each_arc = device.plan(job.arcs)
        self.buffers = Buffers(job, self.zeros)
        self.nothing = self.zeros((0, 1))
        """What a kernel gets in place of an optional table."""
        self.deltas = Deltas(job, False, lambda shape: self.nothing)

    @cached_property
    def by_target(self) -> SegmentSum:
        """The sum over the arcs into each node."""
        return self.segment_sum(self.sorted_arcs.first_in)

    @cached_property
    def by_source(self) -> SegmentSum:
        """The sum over the arcs that leave each node."""
        return self.segment_sum(self.sorted_arcs.first_out, self.sorted_arcs.leaving)

    def _upload_graph(self) -> Arcs:
        graph, arcs = self.graph, self.sorted_arcs
        upload = self.device.array
        entries = graph.derived(sparse_entries) if self.job.nonzeros else None
        if entries is None:
            node_labels = dense("node_labels", graph.node_labels.astype(self.real, copy=False))
            entries = SparseLabels(_NO_INDICES, _NO_INDICES, np.zeros(0))
        else:
            node_labels = np.zeros((graph.num_nodes, 0), self.real)
        scale = self.job.architecture.kind.arc_scale(graph, self.options)
        return Arcs(
            upload(arcs.source),
            upload(arcs.target),
            upload(arcs.first_in),
            upload(node_labels),
            upload(arcs.arc_labels.astype(self.real, copy=False)),
            upload(scale.astype(self.real)),
            self.job.architecture.slots,
            SparseLabels(
                upload(entries.indptr), upload(entries.indices), upload(entries.data.astype(self.real, copy=False))
            ),
        )

    def run(self, kernel: Kernel, plan: Plan, *args: object) -> None:
        """Launch a `@tiled` kernel over the rows of a plan."""
        self.device.run(kernel, plan, self.parameters.work, *args)

    def segment_sum(self, indptr: np.ndarray, indices: np.ndarray = _NO_INDICES, scale: ArrayLike = ()) -> SegmentSum:
        """Prepare the sum that `kernels.layout.Segments` describes."""
        arrays = indptr, indices, np.asarray(scale, self.real)
        return SegmentSum(self.device.balanced_plan(indptr), Segments(*map(self.device.array, arrays)))

    def add_up(self, groups: SegmentSum, table: Array, out: Array, start: Array = None) -> None:
        """out[k] = start[k] + the sum of the table's rows in group k, times the group's scale if it has one."""
        start = self.nothing if start is None else start
        self.device.segment_sum(groups.plan, self.parameters.work, groups.segments, table, start, out)


_ALIGNMENT = 16  # floats: each array starts on a cache line


class Arena:
    """Memory for the buffers of one mini-batch after another. The system takes longer to hand out fresh pages.

    It is one block, which grows to the most that any batch has asked for.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._block: np.ndarray = device.zeros((0,))
        self._asked = 0

    def start_again(self) -> None:
        """Take back all arrays. They must be out of use."""
        if self._asked > len(self._block):
            del self._block  # before its successor takes memory
            self._block = self._device.zeros((self._asked,))
        else:
            self._device.clear(self._block[: self._asked])
        self._asked = 0

    def zeros(self, shape: tuple[int, ...]) -> Array:
        """An array of zeros, from the block as long as that has room."""
        size = math.prod(shape)
        start = self._asked
        self._asked += size + -size % _ALIGNMENT
        if self._asked > len(self._block):
            return self._device.zeros(shape)
        return self._block[start : start + size].reshape(shape)
