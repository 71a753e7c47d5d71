"""The twins of `@stencil` functions."""

import copy
import functools
from typing import Any

from numba.core import compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.stencils.stencil import StencilFunc, StencilFuncLowerer

from .lowering import counting_pipeline

_CALL = StencilFunc.__call__
_COMPILE_IR = compiler.compile_ir


def _compile_ir(typing_context: object, context: object, *args: object, **keywords: object) -> object:
    """Numba's `compile_ir`, through the counting pipeline if the context is that of a counting target."""
    if hasattr(context, "owner"):
        keywords["pipeline_class"] = counting_pipeline(compiler.Compiler)
    return _COMPILE_IR(typing_context, context, *args, **keywords)


def _compile_loops(stencil: StencilFunc, *args: object) -> object:
    """Have Numba write a stencil's loops and compile them. It offers no choice of pipeline, so we stand in between."""
    with global_compiler_lock:
        before = compiler.compile_ir
        compiler.compile_ir = _compile_ir
        try:
            return StencilFunc._stencil_wrapper(stencil, *args)
        finally:
            compiler.compile_ir = before


def twin(target: Any, stencil: StencilFunc) -> StencilFunc:
    """A copy of a stencil that compiles for a `Target`."""
    if stencil._targetctx is target.context:
        return stencil
    counted = copy.copy(stencil)
    counted._typingctx = target.typing_context
    counted._targetctx = target.context
    counted._type_cache = {}
    counted._lower_me = StencilFuncLowerer(counted)
    counted._stencil_wrapper = functools.partial(_compile_loops, counted)
    counted._install_type(target.typing_context)
    return counted


def call(target: Any, stencil: StencilFunc, args: tuple, keywords: dict[str, object]) -> object:
    """Call a stencil's twin from Python. Like the stencil, it is compiled for each call."""
    counted = copy.copy(target.twin(stencil))
    counted.get_return_type = target.compiling()(counted.get_return_type)
    counted._stencil_wrapper = target.compiling()(counted._stencil_wrapper)
    target.context.refresh()
    return _CALL(counted, *args, **keywords)
