"""FP and BP through an MLP, for the rows of one tile. All three models are built from these.

Layer 0 is the input. Panel `act` holds every layer's activations, and panel `delta` the gradient
at every layer's pre-activations.
"""

from gnn_numba.kernels.blocks import add_outer, add_sums, at, matmul, store_rows, strided, view
from gnn_numba.kernels.jit import cached_routine, inline, routine
from gnn_numba.kernels.layout import ADD, BIAS, LABELLED, ZERO, Arcs, Array, Block, Net, Tile
from gnn_numba.kernels.panels import activate, through_tanh
from gnn_numba.kernels.sparse import add_sparse_outer, add_sparse_product


@inline
def depth(net: Net) -> int:
    """The number of layers with weights, which is also the number of the last layer."""
    return net.layers.shape[0] - 1


@inline
def last_tanh(net: Net) -> int:
    """The last layer with a tanh. A derivative needs no activation beyond it."""
    return depth(net) if net.tanh_last else depth(net) - 1


@inline
def units(net: Net, k: int) -> int:
    """The size of layer k."""
    return net.layers[k, 0]


@inline
def layer(block: Block, net: Net, k: int) -> Block:
    """The rows of layer k in a panel."""
    return at(block, net.layers[k, 1], 0)


@inline
def matrix(vector: Block, net: Net, k: int) -> Block:
    """The weights into layer k, within the weight vector or the gradient."""
    sparse_inputs = net.copies * net.width if k == 1 else 0
    return strided(at(vector, 0, net.layers[k, 2]), units(net, k - 1) + sparse_inputs)


@inline
def arc_label_matrix(vector: Block, net: Net, arc_label_size: int) -> Block:
    """W_a, the last columns of h's first layer, within the weight vector or the gradient."""
    return at(matrix(vector, net, 1), 0, units(net, 0) + 2 * net.width - arc_label_size)


@inline
def bias(vector: Block, net: Net, k: int) -> Block:
    """The biases of layer k, as a column."""
    return strided(at(matrix(vector, net, k), units(net, k), 0), 1)


@inline
def _shape(net: Net, k: int) -> tuple[int, int]:
    """The outputs of layer k, and the inputs that it reads from a panel."""
    return units(net, k), units(net, k - 1) - (net.unread if k == 1 else 0)


@cached_routine
def forward_pass(tile: Tile, g: Arcs, net: Net, act: Block, last: int) -> Block:
    """FP: fill the layers 1 .. last of `act` from layer 0, and return the last."""
    for k in range(1, last + 1):
        out = layer(act, net, k)
        shape = _shape(net, k)
        w = matrix(tile.weights, net, k)
        b = bias(tile.weights, net, k)
        if k == 1 and net.copies:  # dense inputs, then sparse labels, then dense inputs again
            matmul(tile, out, w, False, act, (shape[0], net.head), b, BIAS)
            for copy in range(net.copies):
                nodes = at(tile.indices, LABELLED + copy, 0)
                add_sparse_product(tile, out, at(w, 0, net.head + copy * net.width), g.sparse, nodes, shape[0])
            tail = at(w, 0, net.head + net.copies * net.width)
            matmul(tile, out, tail, False, at(act, net.head, 0), (shape[0], shape[1] - net.head), out, ADD)
        else:
            matmul(tile, out, w, False, layer(act, net, k - 1), shape, b, BIAS)
        if k <= last_tanh(net):
            activate(tile, out, out, out, units(net, k))
    return layer(act, net, last)


@routine
def pull_back(tile: Tile, net: Net, k: int, delta: Block, first: int, count: int) -> None:
    """One layer of BP: set layer k - 1 of `delta` to W_kᵀ times the units first .. first + count - 1 of layer k."""
    out = layer(delta, net, k - 1)
    w = at(matrix(tile.weights, net, k), first, 0)
    matmul(tile, out, w, True, at(layer(delta, net, k), first, 0), (units(net, k - 1), count), out, ZERO)


@routine
def backward_pass(tile: Tile, net: Net, act: Block, delta: Block, first: int, count: int) -> None:
    """BP: carry the gradient at the outputs first .. first + count - 1 back to layer 1."""
    for k in range(depth(net), 0, -1):
        here = at(layer(delta, net, k), first, 0)
        if k <= last_tanh(net):
            through_tanh(tile, here, here, at(layer(act, net, k), first, 0), count)
        if k > 1:
            pull_back(tile, net, k, delta, first, count)
            first, count = 0, units(net, k - 1)


@routine
def input_gradient(
    tile: Tile, net: Net, out: Block, delta: Block, outputs: tuple[int, int], column: int, width: int
) -> None:
    """Finish a BP from `outputs` (first, count): out = the gradient at `width` inputs, from `column` on."""
    first, count = outputs if depth(net) == 1 else (0, units(net, 1))
    w = at(matrix(tile.weights, net, 1), first, column)
    matmul(tile, out, w, True, at(layer(delta, net, 1), first, 0), (width, count), out, ZERO)


@routine
def add_weight_gradient(tile: Tile, g: Arcs, net: Net, act: Block, delta: Block, last: int) -> None:
    """Finish a BP: add the tile's part of the gradient of the layers 1 .. last."""
    for k in range(1, last + 1):
        here = layer(delta, net, k)
        shape = _shape(net, k)
        sums = matrix(tile.gradient, net, k)
        if k == 1 and net.copies:  # dense inputs, then sparse labels, then dense inputs again
            add_outer(tile, sums, here, act, (shape[0], net.head))
            for copy in range(net.copies):
                nodes = at(tile.indices, LABELLED + copy, 0)
                add_sparse_outer(tile, at(sums, 0, net.head + copy * net.width), here, g.sparse, nodes, shape[0])
            tail = at(sums, 0, net.head + net.copies * net.width)
            add_outer(tile, tail, here, at(act, net.head, 0), (shape[0], shape[1] - net.head))
        else:
            add_outer(tile, sums, here, layer(act, net, k - 1), shape)
        add_sums(tile, bias(tile.gradient, net, k), here, units(net, k))


@routine
def keep_deltas(tile: Tile, deltas: Array, first_layer: Block) -> None:
    """Store the gradient at the first layer, from which that of the labels follows, unless `deltas` is empty."""
    if len(deltas):
        store_rows(tile, view(deltas), first_layer, deltas.shape[1])


@routine
def differentiate(tile: Tile, g: Arcs, net: Net, act: Block, delta: Block, deltas: Array) -> None:
    """FP and BP: given the inputs in `act` and the gradient at the outputs in `delta`, add the weight gradient."""
    forward_pass(tile, g, net, act, last_tanh(net))
    backward_pass(tile, net, act, delta, 0, units(net, depth(net)))
    add_weight_gradient(tile, g, net, act, delta, depth(net))
    keep_deltas(tile, deltas, layer(delta, net, 1))
