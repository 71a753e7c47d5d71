"""CUDA's version of each building block in `kernels/blocks.py`, and the grid-stride loop around every kernel.

A thread block works on one tile. Along its x axis are the tile's rows, which are the panels' columns, so neighbouring
threads touch neighbouring addresses. Along its y axis the threads share the features of an operation on whole panels.
Such an operation starts and ends with a barrier. A block here is (array, offset, row stride).

The simulator swaps the name `cuda` only in a kernel's own module, so the kernel and all that it
reaches `cuda` through live in this file.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from gnn_numba.kernels import jit, progress
from gnn_numba.kernels._numba import host, patches
from gnn_numba.kernels._numba.gpu_range import ONCE, short_range
from gnn_numba.kernels.cuda.grid import SIMULATED, STRIDE, TEAM, THREADS, WARP
from gnn_numba.kernels.jit import Function
from gnn_numba.kernels.layout import ADD, BIAS, INDEX_ROWS, PANELS, TOTALS, Array, Block, Kernel, Lanes, Tile, Work

INDICES = INDEX_ROWS * THREADS
_INDEX = np.dtype(np.int32)


def device(function: Function) -> Kernel:
    """Compile a device function. The simulator runs it as plain Python."""
    return function if SIMULATED else cuda.jit(device=True, forceinline=True)(function)


def cached(kernel: Kernel) -> Kernel:
    """Give a `@cuda.jit` kernel a disk cache. One that is damaged, or cannot be written, only costs time."""
    if not SIMULATED:
        patches.cache_cuda_kernel(kernel, jit.SOURCES)
        patches.wrap_compilation(kernel, host.interrupts_between_passes())
        patches.wrap_compilation(kernel, progress.clock_stopped())
        patches.wrap_compilation(kernel, progress.erasing())
    return kernel


@device
def _short(index: Any) -> Any:
    """An index, which the compiler is told has 32 bits. It can then multiply two in one instruction, and not three."""
    return np.int64(np.uint32(index))


@device
def view(array: Array) -> Block:
    """An array as a block. Leading axes are merged, and a vector is a row that repeats."""
    stride = 0 if array.ndim == 1 else array.shape[array.ndim - 1]
    return array, 0, stride


@device
def at(block: Block, i: int, j: int) -> Block:
    """The block that starts at row i and column j: block[i:, j:]."""
    return block[0], block[1] + _short(i) * _short(block[2]) + j, block[2]


@device
def strided(block: Block, stride: int) -> Block:
    """The same corner with another row stride. Adding 0 gives every stride one integer type."""
    return block[0], block[1], stride + 0


@device
def get(block: Block, i: int, j: int) -> Lanes:
    """Read block[i, j]."""
    return block[0].flat[at(block, i, j)[1]]


@device
def put(block: Block, i: int, j: int, value: Lanes) -> None:
    """Set block[i, j] to `value`."""
    block[0].flat[at(block, i, j)[1]] = value


@device
def like(model: Lanes, value: Lanes) -> Lanes:
    """`value` in the precision of `model`."""
    return type(model)(value)


@device
def fma(a: float, b: float, c: float) -> float:
    """a * b + c, which the compiler fuses."""
    return a * b + c


@device
def tanh(x: float) -> float:
    """The hyperbolic tangent."""
    return math.tanh(x)


@device
def sign(x: float) -> float:
    """-1, 0 or 1. NaN stays NaN."""
    if x > like(x, 0):
        return like(x, 1)
    if x < like(x, 0):
        return like(x, -1)
    return x


@device
def _own_row(tile: Tile) -> range:
    """The row of the tile at this thread's x: one, or none beyond the tile's end."""
    return short_range(cuda.threadIdx.x, tile.size, ONCE)


@device
def _own_features(count: int) -> range:
    """The run of `count` features that falls to this thread's y."""
    each, _ = divide(count + cuda.blockDim.y - 1, cuda.blockDim.y)
    first = cuda.threadIdx.y * each
    return short_range(first, min(np.int32(first + each), np.int32(count)))


@device
def lanes(tile: Tile) -> range:
    """The rows of the tile that this thread owns. Each row belongs to the first of its threads."""
    return short_range(cuda.threadIdx.x, tile.size if cuda.threadIdx.y == 0 else 0, ONCE)


@device
def together(count: int) -> range:
    """This thread's share of `count` items that the block works on together. Each warp has a run of them."""
    threads = cuda.blockDim.x * cuda.blockDim.y
    thread = _short(cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x)
    each, _ = divide(count + threads - 1, threads)
    lane = thread % WARP
    first = (thread - lane) * each
    return short_range(first + lane, min(np.int32(first + WARP * each), np.int32(count)), WARP)


@device
def barrier() -> None:
    """Wait for the block's other threads, and see what they have written."""
    cuda.syncthreads()


@device
def divide(k: int, n: int) -> tuple[int, int]:
    """The quotient and the remainder, by a reciprocal in fixed point, which the compiler takes out of a loop."""
    reciprocal = _short(np.uint32(2**32 - 1) // max(np.uint32(n), np.uint32(1)))
    quotient = _short(_short(k) * reciprocal >> 32)  # right, or 1 too small
    remainder = _short(k - quotient * n)
    too_small = remainder >= _short(n)
    return _short(quotient + too_small), _short(remainder - n if too_small else remainder)


def elementwise(rule: Kernel) -> Kernel:
    """Make `apply(tile, out, a, b, features)`, which sets out = rule(out, a, b) in so many rows of the panels."""

    @device
    def apply(tile: Tile, out: Block, a: Block, b: Block, features: int) -> None:
        cuda.syncthreads()
        if out[2]:
            for r in _own_row(tile):
                for i in _own_features(features):
                    put(out, i, r, rule(get(out, i, r), get(a, i, r), get(b, i, r)))
        else:  # all features go into one row of `out`, so one thread takes them in turn
            for r in lanes(tile):
                value = get(out, 0, r)
                for i in short_range(features):
                    value = rule(value, get(a, i, r), get(b, i, r))
                put(out, 0, r, value)
        cuda.syncthreads()

    return apply


@device
def _initial(start: Block, mode: int, i: int, r: int) -> float:
    """What `matmul` adds its product to, for output i of row r."""
    if mode == ADD:
        return get(start, i, r)
    return get(start, 0, i) if mode == BIAS else like(get(start, 0, r), 0)


@device
def matmul(
    tile: Tile, out: Block, w: Block, flip: bool, x: Block, shape: tuple[int, int], start: Block, mode: int
) -> None:
    """Set the panel `out` to W x plus what `mode` selects, as `cpu.blocks.matmul` does.

    Four outputs share each load of an input. All threads read the same weight, which is a broadcast.
    """
    outputs, inputs = shape
    down, across = (1, w[2]) if flip else (w[2], 1)
    grouped = outputs - outputs % 4
    cuda.syncthreads()
    for r in _own_row(tile):
        for i in short_range(4 * cuda.threadIdx.y, grouped, 4 * cuda.blockDim.y):
            c0 = _initial(start, mode, i, r)
            c1 = _initial(start, mode, i + 1, r)
            c2 = _initial(start, mode, i + 2, r)
            c3 = _initial(start, mode, i + 3, r)
            for p in short_range(inputs):
                v = get(x, p, r)
                k = i * down + p * across
                c0 = c0 + get(w, 0, k) * v
                c1 = c1 + get(w, 0, k + down) * v
                c2 = c2 + get(w, 0, k + 2 * down) * v
                c3 = c3 + get(w, 0, k + 3 * down) * v
            put(out, i, r, c0)
            put(out, i + 1, r, c1)
            put(out, i + 2, r, c2)
            put(out, i + 3, r, c3)
        for i in short_range(grouped + cuda.threadIdx.y, outputs, cuda.blockDim.y):
            c0 = _initial(start, mode, i, r)
            for p in short_range(inputs):
                c0 += get(w, 0, i * down + p * across) * get(x, p, r)
            put(out, i, r, c0)
    cuda.syncthreads()


@device
def add_outer(tile: Tile, sums: Block, a: Block, b: Block, shape: tuple[int, int]) -> None:
    """sums[i, j] += Σ_r a[i, r] b[j, r]. Each entry has one thread, which sums in order: no atomics."""
    height, width = shape
    cuda.syncthreads()
    for k in together(height * width):
        i, j = divide(k, width)
        so_far = get(sums, i, j)  # loaded first, so that it arrives during the loop
        c = get(a, i, 0) * get(b, j, 0)
        for r in short_range(1, tile.size):
            c += get(a, i, r) * get(b, j, r)
        put(sums, i, j, so_far + c)
    cuda.syncthreads()


@device
def add_sums(tile: Tile, sums: Block, a: Block, height: int) -> None:
    """sums[i, 0] += Σ_r a[i, r]. Each entry has one thread."""
    cuda.syncthreads()
    for i in together(height):
        so_far = get(sums, i, 0)
        c = get(a, i, 0)
        for r in short_range(1, tile.size):
            c += get(a, i, r)
        put(sums, i, 0, so_far + c)
    cuda.syncthreads()


@device
def add_to_columns(tile: Tile, sums: Block, columns: Block, a: Block, height: int) -> None:
    """sums[i, columns[r]] += a[i, r]. Each row i has one thread."""
    cuda.syncthreads()
    for i in together(height):
        for r in short_range(tile.size):
            put(sums, i, get(columns, 0, r), get(sums, i, get(columns, 0, r)) + get(a, i, r))
    cuda.syncthreads()


@device
def gather(tile: Tile, out: Block, table: Block, width: int, rows: Block) -> None:
    """Copy the listed rows of a table into a panel: out[j, r] = table[rows[r], j]. Threads read a row together."""
    cuda.syncthreads()
    for k in together(tile.size * width):
        r, j = divide(k, width)
        put(out, j, r, get(table, get(rows, 0, r), j))
    cuda.syncthreads()


@device
def load_rows(tile: Tile, out: Block, table: Block, width: int) -> None:
    """Copy the tile's rows of a table into a panel. The threads read them together, as one contiguous run."""
    cuda.syncthreads()
    for k in together(tile.size * width):
        r, j = divide(k, width)
        put(out, j, r, get(table, tile.start + r, j))
    cuda.syncthreads()


@device
def store_rows(tile: Tile, table: Block, a: Block, width: int) -> None:
    """Copy a panel into the tile's rows of a table. The threads write them together, as one contiguous run."""
    cuda.syncthreads()
    for k in together(tile.size * width):
        r, j = divide(k, width)
        put(table, tile.start + r, j, get(a, j, r))
    cuda.syncthreads()


class InShared(NamedTuple):
    """What a kernel keeps in shared memory. It is compiled for that, so that its loads need not find it out."""

    panels: bool
    weights: bool


def tiled(body: Kernel, in_shared: InShared, teams: int) -> Kernel:
    """The `@cuda.jit` kernel that runs `body(tile, *args)` over all tiles.

    There are as many rows as `planned`, unless the GPU has `counted` them. The kernel does nothing while `halted[0]` is
    set, which is how the GPU skips the rest of a queue of steps.

    Its registers are limited, so that `teams` blocks of `TEAM` threads fit on a multiprocessor at once.

    Shared memory holds the indices, and then any weights and panels. All of it is dynamic: the simulator allocates
    static shared arrays without a lock, so that a thread can end up with a copy of its own.
    """
    shares_panels, shares_weights = in_shared

    def run(halted: Array, planned: int, counted: Array, work: Work, sizes: tuple[int, int], args: tuple) -> None:
        panel_rows, weights_read = sizes
        if halted[0]:
            return
        rows = counted[0] if len(counted) else planned
        shared = cuda.shared.array(0, work.weights.dtype)
        indices = strided(view(cuda.shared.array(0, _INDEX)), THREADS)
        chunk = cuda.blockIdx.x + 0
        weights = view(work.weights)
        scratch = at(view(work.scratch), 0, chunk * PANELS * panel_rows * STRIDE)
        if shares_weights:
            for k in together(weights_read):
                put(view(shared), 0, INDICES + k, get(weights, 0, k))
            cuda.syncthreads()
            weights = at(view(shared), 0, INDICES)
        if shares_panels:
            scratch = at(view(shared), 0, INDICES + weights_read if shares_weights else INDICES)
        gradient = at(view(work.partial), chunk, 0)
        totals = at(gradient, 0, work.partial.shape[1] - TOTALS)
        odd_stride = cuda.blockDim.x + 1  # which spreads a panel's column over the banks of shared memory
        scratch = strided(scratch, odd_stride)
        start = chunk * cuda.blockDim.x
        while start < rows:
            size = min(cuda.blockDim.x, rows - start)
            body(Tile(chunk, start, size, weights, gradient, totals, scratch, panel_rows, indices), *args)
            cuda.syncthreads()
            start += cuda.gridDim.x * cuda.blockDim.x

    run.__name__ = body.__name__
    run.__qualname__ = f"{body.__name__}_kernel_{shares_panels:d}{shares_weights:d}"
    bounds = {} if SIMULATED else {"launch_bounds": (TEAM, teams)}
    return cached(cuda.jit(run, **bounds))
