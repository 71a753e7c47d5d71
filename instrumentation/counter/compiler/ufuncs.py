"""The twins of `@vectorize` and `@guvectorize` functions that Python calls: NumPy ufuncs with counting loops.

The ordinary function decides which loops there are, so the twin converts its arguments exactly as that would.
"""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler import CompileResult
from numba.np.ufunc import _internal, ufuncbuilder
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from ..blocks import Entry
from . import elements
from .instrument import MARK, Origin, add_counting, call_simulator
from .prices import WORD


def source_of(function: DUFunc | GUFunc) -> Callable:
    """The Python function that a ufunc was made from."""
    return function._dispatcher.py_func


def call(target: Any, function: DUFunc | GUFunc, method: str, args: tuple, keywords: dict[str, object]) -> object:
    """Call a method of a ufunc's twin on a `Target`."""
    try:
        return getattr(_twin(target, function), method)(*args, **keywords)
    except TypeError:  # no loop fits. A `@vectorize` function without signatures then compiles one
        if not isinstance(function, DUFunc) or function._frozen or method != "__call__":
            raise
    with target.compiling():
        function._compile_for_args(*args, **keywords)
    return _twin(target, function)(*args, **keywords)


def _twin(target: Any, function: DUFunc | GUFunc) -> Any:
    """A ufunc with twins of the loops that the function has now."""
    is_generalized = isinstance(function, GUFunc)
    loops = (vars(function)["ufunc"] if is_generalized else function.ufunc).ntypes
    if (function, loops) not in target.kept:
        with target.compiling():
            cores = _cores(target, function, loops)
            target.kept[function, loops] = (_generalized if is_generalized else _elementwise)(function, cores)
    return target.kept[function, loops]


def _cores(target: Any, function: DUFunc | GUFunc, loops: int) -> list[CompileResult]:
    ordinary = list(function._dispatcher.overloads.values())[:loops]
    if any(compiled.objectmode for compiled in ordinary):
        raise NotImplementedError("object mode runs in the interpreter")
    origin = Origin(Entry.of(source_of(function)).site)
    return [_with_counting_loop(target.core_of(function, compiled.signature), origin) for compiled in ordinary]


def _elementwise(function: DUFunc, cores: list[CompileResult]) -> _internal._DUFunc:
    identity = "reorderable" if function.reorderable and function.identity is None else function.identity
    twin = _internal._DUFunc(function._dispatcher, identity=ufuncbuilder.parse_identity(identity))
    for core in cores:
        dtypes, address, environment = ufuncbuilder._build_element_wise_ufunc_wrapper(core, core.signature)
        twin._add_loop(int(address), dtypes)
        twin._keepalive.append((core.library, environment))
    twin._frozen = True
    return twin


def _generalized(function: GUFunc, cores: list[CompileResult]) -> np.ufunc:
    builder = copy.copy(function.gufunc_builder)
    builder.cache = False
    builder._sigs = [core.signature for core in cores]
    builder._cres = {core.signature: core for core in cores}
    return builder.build_ufunc()


def _with_counting_loop(core: CompileResult, origin: Origin) -> CompileResult:
    """A compiled core, such that the loop which Numba builds around it counts its loads and stores."""
    context = core.target_context
    operands = len(core.signature.args) + (core.signature.return_type.name != "none")

    def create_library(name: str) -> object:
        library = context.codegen().create_library(name)
        add_module = library.add_ir_module

        def add_counted_module(module: ir.Module) -> None:
            for loop in module.functions:
                if MARK in loop.name and not loop.is_declaration:
                    _prepare(loop, origin, operands, context.owner.traced)
            add_counting(module, context)
            add_module(module)

        library.add_ir_module = add_counted_module
        return library

    loops_context = copy.copy(context)
    loops_context.codegen = lambda: SimpleNamespace(create_library=create_library)
    return core._replace(target_context=loops_context)


def _prepare(loop: ir.Function, origin: Origin, operands: int, traced: bool) -> None:
    """Give a loop's instructions their origin, and say which pointers lead to array elements.

    NumPy passes a loop the address of each operand, the length of the loop, and each operand's stride.
    """
    addresses, lengths, strides, _ = loop.args
    for block in loop.blocks:
        for instruction in block.instructions:
            is_call = isinstance(instruction, ir.CallInstr)
            raises_exception = is_call and MARK not in instruction.callee.name
            instruction.origin = origin._replace(muted=raises_exception)
            if isinstance(instruction, ir.LoadInstr) and getattr(instruction.operands[0], "pointer", None) is addresses:
                elements.mark(instruction)
    if not traced:
        return
    builder = ir.IRBuilder()
    builder.position_at_start(loop.entry_basic_block)
    steps = builder.sub(builder.load(lengths), WORD(1))
    for operand in map(cgutils.int32_t, range(operands)):
        first = builder.ptrtoint(builder.load(builder.gep(addresses, [operand])), WORD)
        last = builder.add(first, builder.mul(steps, builder.load(builder.gep(strides, [operand]))))
        ascends = builder.icmp_signed("<", first, last)
        end = builder.add(builder.select(ascends, last, first), WORD(1))
        call_simulator(builder, "come_upon", builder.select(ascends, first, last), end)
