"""The positional model without its empty slots. Nodes go in order of in-degree, so those of a tile fill about the
same slots, and the first layer stops after the last of these.

A is never stored: BP applies it, from the activations at the fixed point. A tile's results for its arcs go to the
rows from `starts[tile]` on, slot by slot.
"""

from gnn_numba.kernels.cpu.blocks import gather, lanes, store_rows
from gnn_numba.kernels.cpu.launches import TILE, tiled
from gnn_numba.kernels.cpu.memory import at, get, put, view
from gnn_numba.kernels.inputs import slot_column
from gnn_numba.kernels.jit import inline, routine
from gnn_numba.kernels.layout import Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.network import (
    backward_pass,
    depth,
    differentiate,
    forward_pass,
    input_gradient,
    last_tanh,
    layer,
    units,
)
from gnn_numba.kernels.panels import add_magnitude, copy, fill, look_up, panel


@inline
def _slots(tile: Tile, g: Arcs, nodes: Block) -> int:
    """The most slots that any of the tile's nodes fills: the in-degree of the last."""
    last = get(nodes, 0, tile.size - 1)
    return g.first_in[last + 1] - g.first_in[last]


@routine
def _occupied_inputs(tile: Tile, act: Block, g: Arcs, x: Array, nodes: Block) -> int:
    """Put [l_n, slots] into `act`, up to the last slot that one of the nodes fills. Returns how many slots."""
    s = x.shape[1]
    width = g.node_labels.shape[1]
    gather(tile, act, view(g.node_labels), width, nodes)
    arcs = at(tile.indices, 2, 0)
    slots = _slots(tile, g, nodes)
    for slot in range(slots):
        empty = 0
        for r in lanes(tile):
            a = g.first_in[get(nodes, 0, r)] + slot
            filled = a < g.first_in[get(nodes, 0, r) + 1]
            put(arcs, 0, r, a if filled else 0)
            empty += not filled
        out = at(act, slot_column(g, s, slot), 0)
        sources = look_up(tile, 1, g.source, arcs)
        gather(tile, out, view(x), s, sources)
        gather(tile, at(out, s, 0), view(g.node_labels), width, sources)
        gather(tile, at(out, s + width, 0), view(g.arc_labels), g.arc_labels.shape[1], arcs)
        if empty:
            for j in range(s + width + g.arc_labels.shape[1]):
                for r in range(empty):  # the nodes that leave this slot empty come first
                    put(out, j, r, 0.0)
    return slots


@inline
def _load_inputs(tile: Tile, g: Arcs, net: Net, x: Array, order: Array) -> tuple[Block, int, Net]:
    """Fill panel 0. Returns the tile's nodes, their slots, and the network that reads only those."""
    nodes = at(view(order), 0, tile.start)
    slots = _occupied_inputs(tile, panel(tile, 0), g, x, nodes)
    unread = (g.slots - slots) * (x.shape[1] + g.node_labels.shape[1] + g.arc_labels.shape[1])
    return nodes, slots, Net(net.layers, net.tanh_last, net.head, net.copies, net.width, unread)


@tiled(panels=1)
def transition(tile: Tile, g: Arcs, net: Net, x: Array, order: Array, out: Array) -> None:
    """Compute each node's next state f([l_n, slots]). `order` lists the nodes by in-degree."""
    nodes, _, net = _load_inputs(tile, g, net, x, order)
    result = forward_pass(tile, g, net, panel(tile, 0), depth(net))
    for r in lanes(tile):
        for j in range(x.shape[1]):
            put(view(out), get(nodes, 0, r), j, get(result, j, r))


@inline
def _activations(tile: Tile, net: Net, kept: Array) -> Block:
    """The tile's part of `kept`, as a panel `act` without its inputs."""
    return at(view(kept), tile.start // TILE * kept.shape[1] - units(net, 0), 0)


@inline
def _store_slot(tile: Tile, out: Array, starts: Array, slot: int, block: Block) -> None:
    """Store a panel with one slot's results in that slot's rows of `out`."""
    first = starts[tile.start // TILE] + slot * tile.size
    store_rows(tile, at(view(out), first - tile.start, 0), block, out.shape[1])


@tiled(panels=1)
def keep_activations(tile: Tile, g: Arcs, net: Net, x: Array, order: Array, kept: Array) -> None:
    """Run FP at the fixed point, and keep each tile's activations in `kept` for the BPs that follow."""
    _, _, net = _load_inputs(tile, g, net, x, order)
    forward_pass(tile, g, net, panel(tile, 0), last_tanh(net))
    found = layer(panel(tile, 0), net, 1)
    copy(tile, layer(_activations(tile, net, kept), net, 1), found, found, kept.shape[1])


@tiled(panels=2)
def adjoint(tile: Tile, g: Arcs, net: Net, order: Array, kept: Array, z: Array, starts: Array, out: Array) -> None:
    """Compute z_n A_a for each arc, by one BP for each node."""
    result = panel(tile, 0)
    delta = panel(tile, 1)
    nodes = at(view(order), 0, tile.start)
    s = z.shape[1]
    gather(tile, layer(delta, net, depth(net)), view(z), s, nodes)
    backward_pass(tile, net, _activations(tile, net, kept), delta, 0, s)
    for slot in range(_slots(tile, g, nodes)):
        input_gradient(tile, net, result, delta, (0, s), slot_column(g, s, slot), s)
        _store_slot(tile, out, starts, slot, result)


@tiled(panels=3)
def column_norms(tile: Tile, g: Arcs, net: Net, order: Array, kept: Array, starts: Array, out: Array) -> None:
    """Compute Σ_i |A_a[i, j]| for each arc, by s BPs for each node."""
    row = panel(tile, 0)
    delta = panel(tile, 1)
    sums = panel(tile, 2)
    s = out.shape[1]
    slots = _slots(tile, g, at(view(order), 0, tile.start))
    fill(tile, sums, 0.0, slots * s)
    for i in range(s):
        fill(tile, at(layer(delta, net, depth(net)), i, 0), 1.0, 1)
        backward_pass(tile, net, _activations(tile, net, kept), delta, i, 1)
        for slot in range(slots):
            input_gradient(tile, net, row, delta, (i, 1), slot_column(g, s, slot), s)
            add_magnitude(tile, at(sums, slot * s, 0), row, row, s)
    for slot in range(slots):
        _store_slot(tile, out, starts, slot, at(sums, slot * s, 0))


@tiled(panels=2)
def transition_weight_gradient(tile: Tile, g: Arcs, net: Net, x: Array, order: Array, z: Array, deltas: Array) -> None:
    """Add d = z ∂F/∂w to the gradient, by one BP for each node. The `deltas` follow `order`."""
    nodes, _, net = _load_inputs(tile, g, net, x, order)
    gather(tile, layer(panel(tile, 1), net, depth(net)), view(z), x.shape[1], nodes)
    differentiate(tile, g, net, panel(tile, 0), panel(tile, 1), deltas)
