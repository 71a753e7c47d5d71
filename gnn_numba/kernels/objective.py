"""The instructions of Table 5.2 that involve the output function G and the loss."""

import math

from gnn_numba.kernels.blocks import add_sums, at, get, lanes, like, load_rows, put, store_rows, strided, tiled, view
from gnn_numba.kernels.inputs import node_inputs
from gnn_numba.kernels.jit import Function, inline, named
from gnn_numba.kernels.layout import LOSS, Arcs, Array, Block, Kernel, Net, Tile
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
from gnn_numba.kernels.sources import digest_of_file


@tiled(panels=1)
def output(tile: Tile, g: Arcs, net: Net, x: Array, o: Array) -> None:
    """Compute each node's output o_n = g([x_n, l_n])."""
    act = panel(tile, 0)
    node_inputs(tile, act, g, x)
    store_rows(tile, view(o), forward_pass(tile, g, net, act, depth(net)), o.shape[1])


@tiled(panels=0)
def activate(tile: Tile, sigmoid: bool, o: Array) -> None:
    """Replace o with sigmoid(o) if `sigmoid`, and else with tanh(o)."""
    for r in lanes(tile):
        for j in range(o.shape[1]):
            value = get(view(o), tile.start + r, j)
            one = like(value, 1)
            activated = one / (one + like(one, math.exp(-value))) if sigmoid else math.tanh(value)
            put(view(o), tile.start + r, j, activated)


@tiled(panels=0)
def through_activation(tile: Tile, sigmoid: bool, o: Array, slope: Array) -> None:
    """BP through `activate`: multiply `slope` by the activation's derivative, given the activated outputs o."""
    for r in lanes(tile):
        for j in range(o.shape[1]):
            value = get(view(o), tile.start + r, j)
            factor = value * (like(value, 1) - value) if sigmoid else like(value, 1) - value * value
            put(view(slope), tile.start + r, j, get(view(slope), tile.start + r, j) * factor)


@inline
def _is_hit(o: Block, width: int, wanted: int) -> bool:
    """Whether the column o predicts the class `wanted`. A single output predicts class 1 where it is positive."""
    best = 1 if width == 1 and get(o, 0, 0) > like(get(o, 0, 0), 0) else 0
    for k in range(1, width):
        if get(o, k, 0) > get(o, best, 0):
            best = k
    return best == wanted


def row_loss(function: Function) -> Kernel:
    """Make the `loss_gradient` kernel of a loss that is a sum over rows.

    `function(o, y, slope, width)` returns one row's loss, and puts its derivative in `slope`. Its first three
    arguments are columns: entry k is `get(o, k, 0)`.
    """
    name = f"{function.__name__}_{digest_of_file(function)}"  # so that the cache sees an edit
    rule = inline(named(name)(function))

    @tiled(panels=2)
    @named(f"loss_gradient_{name}")
    def loss_gradient(
        tile: Tile,
        o: Array,
        rows: Array,
        y: Array,
        codes: Array,
        weights: Array,
        off: float,
        scored: bool,
        de_do: Array,
    ) -> None:
        """Set ∂e/∂o and add up e over the supervised rows; if `scored`, also the right classes or squared errors.

        Targets are the rows of y, or class `codes`: a 1 at the class's output and `off` at the others. A single
        output stands for class 1. A NaN in y is a target that is not known, and takes the output's own value.
        `weights` has a factor for each class, or is empty.
        """
        losses = panel(tile, 0)
        targets = panel(tile, 1)
        width = o.shape[1]
        for r in lanes(tile):
            k = tile.start + r
            found = strided(at(view(o), rows[k], 0), 1)
            slope = strided(at(view(de_do), rows[k], 0), 1)
            is_hit = scored and len(codes) > 0 and _is_hit(found, width, codes[k])
            score = like(off, is_hit)
            for j in range(width):
                if len(codes):
                    class_of_output = j if width > 1 else 1
                    put(targets, j, r, like(off, 1) if codes[k] == class_of_output else off)
                else:
                    wanted = get(view(y), k, j)
                    is_known = wanted == wanted  # false for NaN
                    put(targets, j, r, wanted if is_known else get(found, j, 0))
                    if scored:
                        error = get(found, j, 0) - get(targets, j, r)
                        score += error * error
            put(losses, 0, r, rule(found, at(targets, 0, r), slope, width))
            put(losses, 1, r, score)
            if len(weights):
                put(losses, 0, r, get(losses, 0, r) * weights[codes[k]])
                for j in range(width):
                    put(slope, j, 0, get(slope, j, 0) * weights[codes[k]])
        add_sums(tile, strided(at(tile.totals, 0, LOSS), 1), losses, 2)

    return loss_gradient


@tiled(panels=2)
def output_state_gradient(tile: Tile, g: Arcs, net: Net, x: Array, de_do: Array, b: Array) -> None:
    """Compute b = ∂e/∂o ∂G/∂x, by one BP for each node."""
    act = panel(tile, 0)
    delta = panel(tile, 1)
    s = x.shape[1]
    width = de_do.shape[1]
    node_inputs(tile, act, g, x)
    load_rows(tile, layer(delta, net, depth(net)), view(de_do), width)
    forward_pass(tile, g, net, act, last_tanh(net))
    backward_pass(tile, net, act, delta, 0, width)
    input_gradient(tile, net, delta, delta, (0, width), 0, s)
    store_rows(tile, view(b), delta, s)


@tiled(panels=2)
def output_weight_gradient(tile: Tile, g: Arcs, net: Net, x: Array, de_do: Array, deltas: Array) -> None:
    """Add c = ∂e/∂o ∂G/∂w to the gradient, by one BP for each node."""
    act, delta = panel(tile, 0), panel(tile, 1)
    node_inputs(tile, act, g, x)
    load_rows(tile, layer(delta, net, depth(net)), view(de_do), de_do.shape[1])
    differentiate(tile, g, net, act, delta, deltas)
