"""The `@cuda.jit` kernel of each instruction: the shared per-tile arithmetic over CUDA's building blocks."""

import functools

from gnn_numba.kernels import blocks as interface
from gnn_numba.kernels import jit, table
from gnn_numba.kernels.cuda import blocks
from gnn_numba.kernels.layout import Array, Block, Kernel, Tile

_TWINS = {id(getattr(interface, name)): getattr(blocks, name) for name in interface.__all__}


_blocks = table._blocks


@jit.routine
def _stored_blocks(tile: Tile, A: Array, room: Block) -> Block:
    """A GPU always stores A as panels. Its blocks carry their array's type, so one result cannot be either kind."""
    return _blocks(A, tile.start)


def _translate(value: object) -> object:
    if value is table._own_blocks:
        return _device_function(_stored_blocks)
    if id(value) in _TWINS:
        return _TWINS[id(value)]
    return _device_function(value) if jit.is_compiled(value) else value


@functools.cache
def _device_function(routine: Kernel) -> Kernel:
    if hasattr(routine, "rule"):
        return blocks.elementwise(_device_function(routine.rule))
    return blocks.device(jit.rebuild(routine, _translate))


@functools.cache
def twin(kernel: Kernel) -> Kernel:
    """The CUDA kernel that does the work of a shared `@tiled` kernel."""
    return blocks.tiled(_device_function(kernel.body))
