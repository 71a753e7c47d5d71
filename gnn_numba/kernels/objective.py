"""The instructions of Table 5.2 that involve the output function G and the loss."""

import math

from gnn_numba.kernels.cpu.blocks import add_sums, lanes, load_rows, store_rows
from gnn_numba.kernels.cpu.memory import at, get, put, strided, view
from gnn_numba.kernels.cpu.simd import like
from gnn_numba.kernels.cpu.tiling import tiled
from gnn_numba.kernels.inputs import node_inputs
from gnn_numba.kernels.jit import inline
from gnn_numba.kernels.layout import LOSS, Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.network import (
    backward_pass,
    depth,
    differentiate,
    forward_pass,
    input_gradient,
    last_tanh,
    layer,
)
from gnn_numba.kernels.panels import panel


@tiled(panels=1)
def output(tile: Tile, g: Arcs, net: Net, x: Array, o: Array) -> None:
    """o_n = g([x_n, l_n])"""
    act = panel(tile, 0)
    node_inputs(tile, act, g, x)
    store_rows(tile, view(o), forward_pass(tile, net, act, depth(net)), o.shape[1])


@inline
def _squared(o: Block, y: Block, slope: Block, width: int) -> float:
    loss = like(get(o, 0, 0), 0)
    for k in range(width):
        error = get(o, 0, k) - get(y, 0, k)
        loss += error * error
        put(slope, 0, k, error + error)
    return loss


@inline
def _cross_entropy(o: Block, y: Block, slope: Block, width: int) -> float:
    """Softmax over the outputs. A single output is the logit of class 1 against a fixed 0."""
    top = like(get(o, 0, 0), 0) if width == 1 else get(o, 0, 0)
    for k in range(width):
        if get(o, 0, k) > top:
            top = get(o, 0, k)
    mass = like(top, math.exp(-top)) if width == 1 else like(top, 0)
    loss = top
    for k in range(width):
        put(slope, 0, k, math.exp(get(o, 0, k) - top))
        mass += get(slope, 0, k)
        loss -= get(y, 0, k) * get(o, 0, k)
    for k in range(width):
        put(slope, 0, k, get(slope, 0, k) / mass - get(y, 0, k))
    return loss + math.log(mass)


@inline
def _is_hit(o: Block, y: Block, width: int) -> bool:
    zero, best = like(get(o, 0, 0), 0), 0
    for k in range(1, width):
        if get(o, 0, k) > get(o, 0, best):
            best = k
    return (get(y, 0, best) > zero) == (width > 1 or get(o, 0, 0) > zero)


@tiled(panels=1)
def loss_gradient(tile: Tile, o: Array, rows: Array, y: Array, softmax: bool, de_do: Array) -> None:
    """Set ∂e/∂o, and add up the loss e and the correct classes, over the supervised rows."""
    losses, width = panel(tile, 0), o.shape[1]
    for r in lanes(tile):
        row = rows[tile.start + r]
        found, wanted, slope = at(view(o), row, 0), at(view(y), tile.start + r, 0), at(view(de_do), row, 0)
        loss = _cross_entropy(found, wanted, slope, width) if softmax else _squared(found, wanted, slope, width)
        put(losses, 0, r, loss)
        put(losses, 1, r, _is_hit(found, wanted, width))
    add_sums(tile, strided(at(tile.totals, 0, LOSS), 1), losses, 2)


@tiled(panels=2)
def output_state_gradient(tile: Tile, g: Arcs, net: Net, x: Array, de_do: Array, b: Array) -> None:
    """b = ∂e/∂o ∂G/∂x"""
    act, delta, s, width = panel(tile, 0), panel(tile, 1), x.shape[1], de_do.shape[1]
    node_inputs(tile, act, g, x)
    load_rows(tile, layer(delta, net, depth(net)), view(de_do), width)
    forward_pass(tile, net, act, last_tanh(net))
    backward_pass(tile, net, act, delta, 0, width)
    input_gradient(tile, net, delta, delta, (0, width), 0, s)
    store_rows(tile, view(b), delta, s)


@tiled(panels=2)
def output_weight_gradient(tile: Tile, g: Arcs, net: Net, x: Array, de_do: Array) -> None:
    """c = ∂e/∂o ∂G/∂w"""
    act, delta = panel(tile, 0), panel(tile, 1)
    node_inputs(tile, act, g, x)
    load_rows(tile, layer(delta, net, depth(net)), view(de_do), de_do.shape[1])
    differentiate(tile, net, act, delta)
