"""The `@cuda.jit` kernel of each instruction: the shared per-tile arithmetic over CUDA's building blocks."""

import functools

from gnn_numba.kernels import blocks as interface
from gnn_numba.kernels import jit
from gnn_numba.kernels._numba.gpu_range import short_range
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
    function = jit.rebuild(routine, _translate)
    # Its ranges become short ones. They need another name, as Numba lets "range" stand for nothing else.
    names = tuple("short_range" if name == "range" else name for name in function.__code__.co_names)
    function.__code__ = function.__code__.replace(co_names=names)
    function.__globals__["short_range"] = short_range
    return blocks.device(function)


@functools.cache
def twin(kernel: Kernel, in_shared: blocks.InShared) -> Kernel:
    """The CUDA kernel that does the work of a shared `@tiled` kernel."""
    teams = 6 if kernel.by_entry else 4 if kernel.panels <= 2 else 2  # as many as their panels tend to leave room for
    return blocks.tiled(device_function(kernel.body), in_shared, teams)
