"""The `@cuda.jit` kernel of each instruction: the shared per-tile arithmetic over CUDA's building blocks."""

import functools

from gnn_numba.kernels import blocks as interface
from gnn_numba.kernels import jit
from gnn_numba.kernels.cuda import blocks
from gnn_numba.kernels.layout import Kernel

_TWINS = {id(getattr(interface, name)): getattr(blocks, name) for name in interface.__all__}


def _translate(value: object) -> object:
    """What a name in a shared kernel stands for on the GPU."""
    if id(value) in _TWINS:
        return _TWINS[id(value)]
    return device_function(value) if jit.is_compiled(value) else value


@functools.cache
def device_function(routine: Kernel) -> Kernel:
    """A routine, rebuilt from its source as a device function."""
    if hasattr(routine, "rule"):
        return blocks.elementwise(device_function(routine.rule))
    return blocks.device(jit.rebuild(routine, _translate))


@functools.cache
def twin(kernel: Kernel, in_shared: blocks.InShared) -> Kernel:
    """The CUDA kernel that does the work of a shared `@tiled` kernel."""
    return blocks.tiled(device_function(kernel.body), in_shared, kernel.by_entry)
