"""Numba's helpers for emitting LLVM code. Its guide to extensions uses them, but `numba.extending` lacks them."""

from typing import Any, TypeAlias

from numba.core import cgutils
from numba.core.imputils import lower_constant

Context: TypeAlias = Any
"""Numba's target context, which maps its types to LLVM's."""
Signature: TypeAlias = Any
"""The Numba types of a call's result and arguments."""

__all__ = ["Context", "Signature", "cgutils", "lower_constant"]
