"""The interface between the shared kernels and a backend.

The kernels in this folder are written against these names alone. They are bound to the CPU's versions, and
another backend rebuilds each kernel over its own (see `cuda/instructions.py`), so it must define every one.
"""

from gnn_numba.kernels.cpu.blocks import (
    add_outer,
    add_sums,
    add_to_columns,
    barrier,
    divide,
    elementwise,
    gather,
    lanes,
    load_rows,
    matmul,
    store_rows,
    together,
)
from gnn_numba.kernels.cpu.launches import tiled
from gnn_numba.kernels.cpu.memory import at, get, put, strided, view
from gnn_numba.kernels.cpu.simd import fma, like, sign, tanh

__all__ = [
    # Addressing: a block is a corner of a matrix.
    "view", "at", "strided", "get", "put",
    # Arithmetic on the lanes that a thread owns.
    "lanes", "like", "fma", "tanh", "sign",
    # Work that a tile's threads share, whichever rows it is for.
    "together", "barrier", "divide",
    # Whole panels.
    "matmul", "add_outer", "add_sums", "add_to_columns", "gather", "load_rows", "store_rows",
    # Decorators that make a panel operation, and a kernel.
    "elementwise", "tiled",
]  # fmt: skip
