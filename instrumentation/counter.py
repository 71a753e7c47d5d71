"""Count the floating-point operations that a kernel executes, from the kernel's own code.

`counted(kernel)` rebuilds the kernel and everything it calls, serially. Once a function is lowered,
and before it is optimised, each basic block gains an increment by the float instructions in it. A
float instruction or a call that is not listed here is an error, never a zero.

This file rests on Numba's internals.
"""

import functools
import threading
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import BaseNativeLowering, NativeLowering

from gnn_numba.kernels import jit, linking
from gnn_numba.kernels.cpu.activation import LEAF
from gnn_numba.kernels.cpu.device import CpuDevice


class Count(NamedTuple):
    flops: int = 0
    activations: int = 0


class UncountableError(Exception):
    """A kernel holds an operation whose cost the counter does not know."""


_FLOP, _ACTIVATION, _FREE = Count(1, 0), Count(0, 1), Count()
_ARITHMETIC = {"fadd", "fsub", "fmul", "fdiv"}
_MOVES = {"load", "select", "phi", "fneg", "bitcast", "fpext", "fptrunc", "sitofp", "uitofp"}
_MOVES |= {"extractvalue", "extractelement", "insertelement", "shufflevector"}
_CALLS = {"fma": Count(2, 0), "fmuladd": Count(2, 0)} | dict.fromkeys(("tanh", "exp", "log", "sqrt"), _ACTIVATION)
_CALLS |= dict.fromkeys(("fabs", "copysign", "minnum", "maxnum", "prefetch", "memcpy", "memset", "assume"), _FREE)
_CALLS |= dict.fromkeys(("NRT_incref", "NRT_decref"), _FREE)

_SYMBOL = "gnn.tally"
_MARK = f"counted{jit.digest(Path(__file__))}"
_TALLY = np.zeros(2, np.int64)
_TALLY_LOCK = threading.RLock()
llvm.add_symbol(_SYMBOL, _TALLY.ctypes.data)  # by name, not by address, so that twins can be cached


def _lanes(kind: Any) -> int:
    """How many floats a value of this LLVM type holds."""
    if isinstance(kind, ir.VectorType):
        return kind.count * _lanes(kind.element)
    return int(isinstance(kind, ir.HalfType | ir.FloatType | ir.DoubleType))


def _is_negation(instruction: Any) -> bool:
    first = instruction.operands[0]
    return instruction.opname == "fsub" and isinstance(first, ir.Constant) and repr(first.constant) == "-0.0"


def _call_cost(name: str) -> Count | None:
    if _MARK in name:
        return _FREE  # a twin counts for itself
    if name.startswith(LEAF):
        return _ACTIVATION
    return _CALLS.get(
        name.split(".")[1] if name.startswith("llvm.") else name if name in _CALLS else name.removesuffix("f")
    )


def _made_of(kinds: Any, allowed: Any) -> bool:
    """Whether these Numba types, and all within the tuples among them, are `allowed`."""
    return all(
        _made_of(kind, allowed) if isinstance(kind, types.BaseTuple) else isinstance(kind, allowed) for kind in kinds
    )


class _CountingLower(Lower):
    def init(self) -> None:
        super().init()
        self._free_calls: set[int] = set()

    def _instructions(self) -> list[Any]:
        return [instruction for block in self.function.blocks for instruction in block.instructions]

    def lower_call(self, resty: Any, expr: Any) -> Any:
        """Note the calls that Numba's library makes for integer work and for min, max and abs of scalars."""
        args = getattr(self.fndesc.calltypes[expr], "args", ())
        compares = getattr(self.typeof(expr.func.name), "typing_key", None) in (min, max, abs)
        whole = types.Integer | types.Boolean | types.RangeType | types.NoneType
        if not _made_of((resty, *args), types.Number if compares else whole):
            return super().lower_call(resty, expr)
        before = set(map(id, self._instructions()))
        result = super().lower_call(resty, expr)
        self._free_calls |= {id(new) for new in self._instructions() if id(new) not in before and new.opname == "call"}
        return result

    def _cost(self, instruction: Any) -> Count:
        """The cost of one lane."""
        what = instruction.opname
        if what == "call":
            what = getattr(instruction.callee, "name", "an indirect call")
            cost = _FREE if id(instruction) in self._free_calls else _call_cost(what)
        elif what in _ARITHMETIC:
            cost = _FREE if _is_negation(instruction) else _FLOP
        else:
            cost = _FREE if what in _MOVES or not _lanes(instruction.type) else None
        if cost is None:
            raise UncountableError(
                f"{self.fndesc.qualname} uses {what[:80]}, whose cost the flop counter does not know"
            )
        return cost

    def lower_function_body(self) -> Any:
        entry = super().lower_function_body()
        word = ir.IntType(64)
        tally = ir.GlobalVariable(self.module, ir.ArrayType(word, 2), _SYMBOL)
        for block in self.function.blocks:
            costs = [(self._cost(instruction), _lanes(instruction.type)) for instruction in block.instructions]
            builder = ir.IRBuilder(block)
            if block.is_terminated:
                builder.position_before(block.terminator)
            for k in range(2):
                if amount := sum(cost[k] * lanes for cost, lanes in costs):
                    cell = builder.gep(tally, [word(0), word(k)])
                    builder.store(builder.add(builder.load(cell), word(amount)), cell)
        return entry


@register_pass(mutates_CFG=True, analysis_only=False)
class _CountingLowering(BaseNativeLowering):
    _name = "counting_lowering"
    lowering_class = _CountingLower


@functools.cache
def _counting(compiler: Any) -> type:
    class Counting(compiler):
        def define_pipelines(self) -> Any:
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [
                (_CountingLowering if step is NativeLowering else step, text) for step, text in pipeline.passes
            ]
            pipeline.finalize()
            return [pipeline]

    return Counting


def _rebuilt(compiled: Any) -> jit.Function:
    function = jit.rebuild(compiled, lambda value: _counted_routine(value) if jit.is_compiled(value) else value)
    function.__qualname__ += f"_{_MARK}"
    return function


@functools.cache
def _counted_routine(routine: Any) -> Any:
    inline = routine.targetoptions.get("forceinline", False)
    compiler = linking.InlineCompiler if inline else linking.RoutineCompiler
    return jit.routine(_rebuilt(routine), _counting(compiler), forceinline=inline)


@functools.cache
def counted(kernel: Any) -> Any:
    """A serial twin of the kernel that adds to the tally as it runs."""
    options = {
        "_nrt": kernel.targetoptions.get("_nrt", True),
        "cache": kernel.py_func.__module__.startswith("gnn_numba."),
    }
    return jit.kernel(_rebuilt(kernel), _counting(linking.KernelCompiler), **options)


def measure(function: jit.Function, *args: Any) -> tuple[Any, Count]:
    """The result of a call, and what the twins executed during it."""
    with _TALLY_LOCK:
        before = _TALLY.copy()
        result = function(*args)
        return result, Count(*(_TALLY - before).tolist())


class CountingDevice(CpuDevice):
    """The CPU, running every kernel's twin."""

    def call(self, kernel: Any, *args: object) -> int:
        return super().call(counted(kernel), *args)
