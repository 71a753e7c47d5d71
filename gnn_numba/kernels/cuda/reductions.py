"""Sums, maxima and lists across rows. Blocks reduce in a fixed order, and nothing is atomic."""

import numpy as np
from numba import cuda

from gnn_numba.kernels import stopping
from gnn_numba.kernels._numba.gpu_range import short_range
from gnn_numba.kernels.cuda.blocks import cached, device, like
from gnn_numba.kernels.cuda.grid import COLUMNS, TEAM
from gnn_numba.kernels.cuda.instructions import device_function
from gnn_numba.kernels.layout import Array, Kernel, Segments

CELL_BYTES = 8 * TEAM
"""The dynamic shared memory of a block reduction."""
_SUM = np.dtype(np.float64)
_COUNT = np.dtype(np.int64)
_larger = device_function(stopping.larger)
_may_be_last = device_function(stopping.may_be_last)


@device
def _plus(a: float, b: float) -> float:
    return a + b


@device
def _own_groups(items: int, size: int) -> range:
    """This thread block's share of the groups of `size` items."""
    return short_range(cuda.blockIdx.x, (items + size - 1) // size, cuda.gridDim.x)


def _tree(combine: Kernel) -> Kernel:
    """Make a reduction over a thread block, which combines its values in pairs."""

    @device
    def reduce(cells: Array, value: float) -> float:
        """Combine the values of all threads of the block, and give each the result."""
        thread = cuda.threadIdx.x
        half = TEAM // 2
        cells[thread] = value
        cuda.syncthreads()
        while half > 0:
            if thread < half:
                cells[thread] = combine(cells[thread], cells[thread + half])
            cuda.syncthreads()
            half //= 2
        result = cells[0]
        cuda.syncthreads()
        return result

    return reduce


_block_sum = _tree(_plus)
_block_max = _tree(_larger)


@cached
@cuda.jit
def collect(partial: Array, sums: Array) -> None:
    """Set `sums` to the sum of the rows of `partial`, and clear those. A column's threads take the rows in turn."""
    cells = cuda.shared.array(0, _SUM)
    thread = cuda.threadIdx.x
    for group in _own_groups(len(sums), COLUMNS):
        column = group * COLUMNS + thread % COLUMNS
        total = np.float64(0)
        if column < len(sums):
            own_rows = short_range(thread // COLUMNS, len(partial), TEAM // COLUMNS)
            for row in own_rows:
                total += partial[row, column]
            for row in own_rows:  # in a loop of its own, so that the loads above can overlap
                partial[row, column] = 0
        cells[thread] = total
        cuda.syncthreads()
        if thread < COLUMNS and column < len(sums):
            for other in short_range(thread + COLUMNS, TEAM, COLUMNS):
                total += cells[other]
            sums[column] = total
        cuda.syncthreads()


@device
def _take_peaks(cells: Array, peaks: Array) -> tuple[float, float, float]:
    """The largest entry in each column of `peaks`, which is cleared."""
    change = size = pending = like(peaks[0, 0], 0)
    for chunk in short_range(cuda.threadIdx.x, len(peaks), TEAM):
        change = _larger(change, peaks[chunk, 0])
        size = _larger(size, peaks[chunk, 1])
        pending = _larger(pending, peaks[chunk, 2])
    found = _block_max(cells, change), _block_max(cells, size), _block_max(cells, pending)
    for k in short_range(cuda.threadIdx.x, peaks.size, TEAM):
        peaks.flat[k] = 0
    return found


@cached
@cuda.jit
def judge(halted: Array, peaks: Array, limits: tuple, log: Array, number: int, ends_queue: bool) -> None:
    """Move a step's `Residual` from `peaks` to its row of the log. One thread block does it.

    If that step may be the last, a 1 ends the row, and `halted` is set until the end of the queue.
    """
    halts = halted[0] != 0
    cuda.syncthreads()  # all have read it before it changes
    if not halts:
        change, size, pending = _take_peaks(cuda.shared.array(0, peaks.dtype), peaks)
        if cuda.threadIdx.x == 0:
            halts = _may_be_last(change, size, pending, limits)
            log[number, 0] = change
            log[number, 1] = size
            log[number, 2] = pending
            log[number, 3] = like(change, halts)
    if cuda.threadIdx.x == 0:
        halted[0] = halts and not ends_queue


@cached
@cuda.jit
def extremes(values: Array, peaks: Array) -> None:
    """Leave in `peaks` the size of each thread block's largest row, and 1 / that of its smallest non-zero one."""
    cells = cuda.shared.array(0, peaks.dtype)
    zero = like(values[0, 0], 0)
    most = zero
    inverse = zero
    for n in short_range(cuda.grid(1), len(values), cuda.gridsize(1)):
        size = zero
        for j in short_range(values.shape[1]):
            size = _larger(size, abs(values[n, j]))
        most = _larger(most, size)
        if size > zero:
            inverse = _larger(inverse, like(zero, 1) / size)
    most = _block_max(cells, most)
    inverse = _block_max(cells, inverse)
    if cuda.threadIdx.x == 0:
        peaks[cuda.blockIdx.x, 0] = most
        peaks[cuda.blockIdx.x, 1] = inverse


@device
def _own_nodes(nodes: int, share: int) -> tuple[int, int]:
    """The first node of this thread block's share, and the end of that share."""
    first = share * cuda.blockIdx.x
    return first, min(first + share, nodes)


@cached
@cuda.jit
def count_arcs(flags: Array, share: int, leaving: Segments, counts: Array) -> None:
    """Set `counts` to the number of arcs that leave the flagged nodes of each thread block."""
    cells = cuda.shared.array(0, _COUNT)
    first, last = _own_nodes(len(flags), share)
    count = 0
    for u in short_range(first + cuda.threadIdx.x, last, TEAM):
        if flags[u]:
            count += leaving.indptr[u + 1] - leaving.indptr[u]
    count = _block_sum(cells, count)
    if cuda.threadIdx.x == 0:
        counts[cuda.blockIdx.x] = count


@cached
@cuda.jit
def list_arcs(flags: Array, share: int, leaving: Segments, counts: Array, listed: Array, total: Array) -> None:
    """List the arcs that `count_arcs` counted, in order. All threads of a block copy each node's arcs together."""
    cells = cuda.shared.array(0, _COUNT)
    first, last = _own_nodes(len(flags), share)
    filled = 0
    for block in short_range(cuda.threadIdx.x, cuda.blockIdx.x, TEAM):
        filled += counts[block]
    filled = _block_sum(cells, filled)
    end = last if counts[cuda.blockIdx.x] else first  # most blocks have no flagged node
    for u in short_range(first, end):
        if flags[u]:
            degree = leaving.indptr[u + 1] - leaving.indptr[u]
            for k in short_range(cuda.threadIdx.x, degree, TEAM):
                listed[filled + k] = leaving.indices[leaving.indptr[u] + k]
            filled += degree
    if cuda.threadIdx.x == 0 and cuda.blockIdx.x == cuda.gridDim.x - 1:
        total[0] = filled


@cached
@cuda.jit
def clear(array: Array) -> None:
    """Fill an array with zeros."""
    for group in _own_groups(array.size, TEAM):
        k = group * TEAM + cuda.threadIdx.x
        if k < array.size:
            array.flat[k] = 0
