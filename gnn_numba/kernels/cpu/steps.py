"""One step of each fused loop: FORWARD on the left, and BACKWARD on the right. `loops.py` repeats them.

factored   x_n = W1 Σ_{a→n} T_a + indegree(n) b1                P_n = W_x x_n + U_n
           z_u = W_xᵀ Σ_{a leaving u} (1 − T_a²) V_n + b_u      V_u = W1ᵀ z_u
streamed   x_n = Σ_{a→n} A_a x_u + ρ_n                          z_u = Σ_{a leaving u} z_n A_a + b_u
"""

from typing import NamedTuple

from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.loops import (
    LoopRecord,
    NodeUpdate,
    StepArguments,
    list_awake,
    looped,
    per_node,
    update_nodes,
)
from gnn_numba.kernels.cpu.memory import at, get, prefetch, put, strided, view
from gnn_numba.kernels.cpu.products import count_up, multiply
from gnn_numba.kernels.cpu.rows import (
    AHEAD,
    RUN,
    Adjacency,
    Terms,
    arcs_at,
    exponentiate_rows,
    sum_activations,
    sum_deltas,
)
from gnn_numba.kernels.cpu.simd import FOUR, HALF, fma, lane_count, like, load, store, totals
from gnn_numba.kernels.jit import inline
from gnn_numba.kernels.layout import Array, Block, Lanes, Tile
from gnn_numba.kernels.panels import panel

WIDEST = 8
"""The most rows of a streamed block. They are taken in fours, so a step reads a little past the last block."""


class Layers(NamedTuple):
    """The two matrices of a factored step: one turns a node's sum into its value, the other that into its projection.

    The projection is what the node's neighbours read: P in FORWARD, and V in BACKWARD.
    """

    into: Array  # (hi, padded s): W1ᵀ in FORWARD, and W_x in BACKWARD
    onto: Array  # (s, padded hi): W_xᵀ in FORWARD, and W1 in BACKWARD
    offset: Array  # of the projection: U, or one row of zeros
    zeros: Array  # one padded row


@tiled(panels=5)
def factored_step(
    tile: Tile, adjacency: Adjacency, model: tuple, update: NodeUpdate, record: LoopRecord, step: StepArguments
) -> None:
    """One step of FORWARD or BACKWARD for the tile's awake nodes. `model` is the `Terms` and the `Layers`."""
    terms, layers = model
    count = list_awake(tile, adjacency, record, step.number)
    if not count:
        return
    places = tile.indices
    nodes = at(tile.indices, 1, 0)
    in_order = count_up(tile)
    sums = strided(tile.scratch, step.spare.shape[1])
    values = strided(panel(tile, 3), step.new.shape[1])

    # 1. Sum over each node's arcs. The table holds the neighbours' P in FORWARD, and their V in BACKWARD.
    other = terms.other if update.backward else step.table
    terms = Terms(terms.own, other, terms.R, terms.slopes, step.table, terms.exponential)
    if update.backward:
        sum_deltas(sums, in_order, adjacency, terms, places, count)
    else:
        sum_activations(sums, sums, in_order, adjacency, terms, places, count)

    # 2. Apply W1 (or W_xᵀ), add the constant term, and store x (or z).
    multiply(values, strided(view(layers.zeros), 0), in_order, sums, layers.into, count)
    update_nodes(tile, values, update, record, step, count)

    # 3. Project the new values, for the neighbours to read in the next step.
    multiply(view(step.spare), per_node(layers.offset), nodes, values, layers.onto, count)
    if terms.exponential and not update.backward:
        exponentiate_rows(view(step.spare), nodes, count, step.spare.shape[1])


factored_loop = looped(factored_step)  # which `FusedEquation.launch` calls


@tiled(panels=1)
def project(tile: Tile, model: tuple, update: NodeUpdate, values: Array, out: Array) -> None:
    """Compute the projection of every node's value, as a factored step leaves it. A loop starts from this."""
    terms, layers = model
    in_order = count_up(tile)
    x = at(view(values), tile.start, 0)
    s = len(layers.onto)
    if update.backward and len(update.scale):
        for i in range(tile.size):
            for j in range(s):
                put(tile.scratch, 0, i * s + j, get(x, i, j) * update.scale[tile.start + i])
        x = strided(tile.scratch, s)
    start = at(per_node(layers.offset), tile.start, 0)
    multiply(at(view(out), tile.start, 0), start, in_order, x, layers.onto, tile.size)
    if terms.exponential and not update.backward:
        exponentiate_rows(at(view(out), tile.start, 0), in_order, tile.size, out.shape[1])


@inline
def _row_of(operands: tuple, k: int, j: int) -> Block:
    """The table's row for the neighbour on the adjacency's arc k. Column j of a later row is prefetched."""
    adjacency, _, table, _ = operands
    prefetch(view(table), get(view(adjacency.neighbour), 0, k + AHEAD), j)
    return at(view(table), get(view(adjacency.neighbour), 0, k), 0)


@inline
def _block(operands: tuple, a: int, j: int) -> Block:
    """Block number a of A, as an s × s matrix from its column j on."""
    _, A, _, s = operands
    return strided(at(strided(view(A), s * s), a, j), s)


@inline
def _times_vector(block: Block, x: Lanes, sums: tuple) -> tuple:
    """Four sums, each with a row of the block times x."""
    c0 = fma(load(HALF, block, 0, 0), x, sums[0])
    c1 = fma(load(HALF, block, 1, 0), x, sums[1])
    return c0, c1, fma(load(HALF, block, 2, 0), x, sums[2]), fma(load(HALF, block, 3, 0), x, sums[3])


@inline
def _add_totals(out: Block, sums: tuple) -> None:
    """Add the total of each of four vectors to one of four entries of `out`."""
    c0, c1, c2, c3 = sums
    store(out, 0, 0, load(FOUR, out, 0, 0) + totals(c0, c1, c2, c3))


@inline
def _add_blocks_times_rows(out: Block, operands: tuple, start: int, end: int, j: int) -> None:
    """out += Σ A_a x_u over a vector of columns. Lanes beyond a row of A_a meet the zeros that pad x."""
    zero = like(load(HALF, out, 0, 0), 0)
    adjacency = operands[0]
    s = operands[3]
    upper = lower = zero, zero, zero, zero
    while start < end:
        block = _block(operands, get(view(adjacency.arc), 0, start), j)
        x = load(HALF, _row_of(operands, start, j), 0, j)
        upper = _times_vector(block, x, upper)
        if s > 4:
            lower = _times_vector(at(block, 4, 0), x, lower)
        start += 1
    _add_totals(out, upper)
    if s > 4:
        _add_totals(at(out, 0, 4), lower)


@inline
def _four_rows(z: Block, block: Block, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Add four rows of the block, each times its entry of z, to the sums a and b in turn."""
    a = fma(like(a, get(z, 0, 0)), load(HALF, block, 0, 0), a)
    b = fma(like(a, get(z, 0, 1)), load(HALF, block, 1, 0), b)
    a = fma(like(a, get(z, 0, 2)), load(HALF, block, 2, 0), a)
    b = fma(like(a, get(z, 0, 3)), load(HALF, block, 3, 0), b)
    return a, b


@inline
def _add_rows_times_blocks(out: Block, operands: tuple, start: int, end: int, j: int) -> None:
    """out += Σ z_n A_a in a vector of columns. Rows beyond A_a meet the zeros that pad z."""
    s = operands[3]
    zero = like(load(HALF, out, 0, 0), 0)
    c0 = zero
    c1 = zero
    c2 = zero
    c3 = zero
    while start < end:
        block = _block(operands, start, j)
        z = _row_of(operands, start, j)
        c0, c1 = _four_rows(z, block, c0, c1)
        if s > 4:
            c2, c3 = _four_rows(at(z, 0, 4), at(block, 4, 0), c2, c3)
        start += 1
    store(out, 0, j, load(HALF, out, 0, j) + ((c0 + c1) + (c2 + c3)))


@tiled(panels=5)
def streamed_step(
    tile: Tile, adjacency: Adjacency, model: tuple, update: NodeUpdate, record: LoopRecord, step: StepArguments
) -> None:
    """One step of the linear model's FORWARD or BACKWARD for the tile's awake nodes. `model` is A and s.

    A is stored block by block: by arc for FORWARD, and in the order of the adjacency for BACKWARD.
    """
    A, s = model
    count = list_awake(tile, adjacency, record, step.number)
    padded = step.table.shape[1]
    lanes = lane_count(HALF, tile.scratch)
    values = strided(panel(tile, 3), padded)
    operands = (adjacency, A, step.table, s)
    for k in range(0, count * padded, lanes):
        store(values, 0, k, like(load(HALF, values, 0, 0), 0))
    for j in range(0, padded, lanes):
        for i in range(count):
            start, end = arcs_at(adjacency, get(tile.indices, 0, i))
            more = True
            while more:  # once, except for a hub
                if update.backward:
                    _add_rows_times_blocks(at(values, i, 0), operands, start, min(start + RUN, end), j)
                else:
                    _add_blocks_times_rows(at(values, i, 0), operands, start, min(start + RUN, end), j)
                start += RUN
                more = start < end
    for j in range(s, padded):  # the padding has picked up parts of other blocks
        for i in range(count):
            put(values, i, j, 0)
    if count:
        update_nodes(tile, values, update, record, step, count)
    for j in range(0, padded, lanes):
        for i in range(count):
            store(view(step.spare), get(tile.indices, 1, i), j, load(HALF, values, i, j))


streamed_loop = looped(streamed_step)


@tiled(panels=0)
def follow_blocks(tile: Tile, adjacency: Adjacency, A: Array, out: Array) -> None:
    """Copy the blocks of A into the order of the adjacency, so that each step can stream them."""
    size = A.shape[1]
    lanes = lane_count(HALF, view(A))
    arcs = view(adjacency.arc)
    blocks = strided(view(A), size)
    copies = strided(view(out), size)
    whole = size - size % lanes
    for k in range(tile.start, tile.start + tile.size):
        a = get(arcs, 0, k)
        ahead = get(arcs, 0, min(k + AHEAD, len(adjacency.arc) - 1))
        for j in range(0, whole, lanes):
            prefetch(blocks, ahead, j)
            store(copies, k, j, load(HALF, blocks, a, j))
        for j in range(whole, size):
            put(copies, k, j, get(blocks, a, j))
