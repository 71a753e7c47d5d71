"""Count the flops, activations, bytes and cache misses of compiled Numba code. docs/counting.md has the conventions.

programs.py       `counting` and `count`
hooks.py          catch each call from Python into compiled code, and run a twin in its place
side_doors.py     notices work that gets past those hooks
compiler/         compiles the twins: the same functions, with counting added to their LLVM code
tally.py          the memory that the twins count in
blocks.py         hands each call's counts to the `with` blocks that own it
cost.py           the result
declaring.py      `declare`, which keeps costs in `declarations.py` for code that the counter cannot see
cache/            the simulated caches
device.py         runs the model's own kernels under the counter
"""

from .cache import Cache
from .cost import Cost, Count, UncountableError
from .declaring import declare
from .device import CountingDevice
from .programs import count, counting

__all__ = ["Cache", "Cost", "Count", "CountingDevice", "UncountableError", "count", "counting", "declare"]
