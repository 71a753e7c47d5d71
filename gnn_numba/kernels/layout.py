"""The records that kernels receive."""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A C-contiguous array in the memory of the backend."""
Block: TypeAlias = Any
"""A corner of a matrix: an address and a row stride, without a shape or bounds checks."""
Lanes: TypeAlias = Any
"""One value for each of several rows: a SIMD vector on the CPU, a thread's scalar on the GPU."""

Kernel: TypeAlias = Any
"""A function that Numba compiles."""
Plan: TypeAlias = Any
"""How a backend shares out a kernel's rows. On the CPU it is `launches.Chunks`."""

PANELS = 5
"""The number of scratch panels that a tile has."""
INDEX_ROWS = 5
"""The number of rows in a tile's scratch block of integers, `Tile.indices`."""
LABELLED = 3
"""With sparse labels, this index row and the next hold the nodes whose labels are among a network's inputs."""
# The gradient vector ends in these sums, so that one reduction serves them all.
LOSS = 0
SCORE = 1
PENALTY = 2
OFFENDERS = 3
TOTALS = 4
# What `matmul` adds its product to.
ZERO = 0
BIAS = 1
ADD = 2


class SparseLabels(NamedTuple):
    """Node labels in CSR form: the entries indptr[n] .. indptr[n + 1] - 1 are the non-zero ones of node n."""

    indptr: Array  # empty if the labels are dense
    indices: Array  # each entry's column
    data: Array


class Arcs(NamedTuple):
    """The graph, with its arcs sorted by target."""

    source: Array
    target: Array
    first_in: Array  # the arcs into n are first_in[n] .. first_in[n + 1] - 1
    node_labels: Array  # without columns, if they are sparse
    arc_labels: Array
    scale: Array  # per node: 1 / in-degree (mean), mu / (s * out-degree) (linear model), else empty
    slots: int  # M in the positional model, else 0
    sparse: SparseLabels


class Net(NamedTuple):
    """Where an MLP lies in the weight vector and in a scratch panel."""

    layers: Array  # row l: units of layer l (0 is the input), their first panel row, offset of W_l
    tanh_last: bool
    # Sparse labels are not among the inputs in a panel. They stand in W_1 after `head` columns, `copies` times `width`.
    head: int = 0
    copies: int = 0
    width: int = 0
    unread: int = 0  # inputs at the end that are zero for a whole tile


class Segments(NamedTuple):
    """Groups of rows to add up: row n of a result sums the rows indices[indptr[n] : indptr[n + 1]] of a table."""

    indptr: Array
    indices: Array  # empty: the positions themselves
    scale: Array  # a factor for each result row, or empty


class Work(NamedTuple):
    """The memory that every tiled kernel shares."""

    weights: Array
    partial: Array  # float64, (chunks, weights + TOTALS): each chunk's part of the gradient
    scratch: Array  # the panels of every thread


class Residual(NamedTuple):
    """How far one step moved an iterate v. Sizes are largest magnitudes, and NaN is kept."""

    change: float
    """The largest change of any entry."""
    size: float
    """The largest entry of the new iterate."""
    pending: float
    """0 once every node has settled. Otherwise the largest change of an unsettled node, in units of the tolerance.

    A node is unsettled while its change ÷ the tolerance (which is its change × `gain`) exceeds both its own size and
    the `floor`, a size below which no node is held to a relative precision.
    """


class Tile(NamedTuple):
    """A run of consecutive rows (arcs, nodes or weights) and the memory to work on them."""

    chunk: int  # the number of the chunk that the tile is part of
    start: int  # its first row
    size: int  # its number of rows
    weights: Block
    gradient: Block  # this chunk's row of Work.partial
    totals: Block  # the end of that row
    scratch: Block  # panels of shape (features, rows), one below the other
    panel_rows: int  # the features that one panel has room for
    indices: Block  # INDEX_ROWS rows of integers
