"""The kernels: all the arithmetic of the model, compiled by Numba.

A kernel works on rows, which are nodes, arcs or weights. Its source describes one *tile*, a short run of consecutive
rows, and `@tiled` adds the loop over all tiles. A thread takes a *chunk* of tiles. Within a tile, values lie in
scratch *panels* of shape (features, rows), and are reached through *blocks*: a bare address and a row stride.

The modules at this level serve both backends. From an instruction of Table 5.2 down to the arithmetic:

    table.py, objective.py, penalty.py, update.py   the instructions, such as `table.transition`
    inputs.py                                       gathers a network's inputs into a panel
    network.py                                      FP and BP through an MLP
    panels.py                                       operations on each entry of a panel
    blocks.py                                       `matmul` and the like, from `cpu/blocks.py` or `cuda/blocks.py`

`layout.py` has the records that kernels receive, and `jit.py` the decorators that compile them. The default model
takes a shorter way on the CPU: `factored.py` has its equations, and `cpu/__init__.py` a map of its code. The GPU's
steps for it are in `arcwise.py`, over the sums of `segments.py`.
"""
