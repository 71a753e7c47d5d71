"""The `@cuda.jit` kernel of each instruction: the CPU's per-tile arithmetic over CUDA's building blocks."""

import functools
from typing import Any

from gnn_numba.kernels import jit, objective, penalty, table, update
from gnn_numba.kernels.cpu import blocks as cpu_blocks
from gnn_numba.kernels.cpu import memory, simd
from gnn_numba.kernels.cuda import blocks

_TWINS = {
    id(getattr(module, name)): getattr(blocks, name)
    for module, names in (
        (memory, "view at strided get put"),
        (simd, "like fma tanh sign"),
        (cpu_blocks, "lanes matmul add_outer add_sums add_to_columns gather load_rows store_rows"),
    )
    for name in names.split()
}


def _translate(value: Any) -> Any:
    if id(value) in _TWINS:
        return _TWINS[id(value)]
    return _device_function(value) if jit.is_compiled(value) else value


@functools.cache
def _device_function(routine: Any) -> Any:
    if hasattr(routine, "rule"):
        return blocks.elementwise(_device_function(routine.rule))
    return blocks.device(jit.rebuild(routine, _translate))


KERNELS = {
    kernel: blocks.tiled(_device_function(kernel.body))
    for module in (table, penalty, objective, update)
    for kernel in vars(module).values()
    if jit.is_compiled(kernel) and hasattr(kernel, "body")
}
"""Each CPU kernel's CUDA twin."""
