"""The typing and the code generation of a counting target."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import compiler, cpu, targetconfig, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing import Signature
from numba.experimental.jitclass.base import ClassBuilder
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from gnn_numba.kernels import jit

from . import elements, prices
from .instrument import MARK, Builder, add_counting
from .isolation import IsolatedTyping
from .lowering import counting_pipeline

_POWERS = (operator.pow, operator.ipow, pow)
_DIVISIONS = (operator.mod, operator.imod, operator.floordiv, operator.ifloordiv, divmod)
Emitter = Callable[..., ir.Value]
"""Emits the code of an operation, given a builder and the operands."""


class Typing(IsolatedTyping):
    """Types each compiled function that counted code refers to as its twin."""

    def __init__(self, hardware: type, owner: Any) -> None:
        self.owner = owner
        super().__init__(hardware)

    def resolve_value_type(self, value: object) -> types.Type:
        """Ufuncs and jitclasses make themselves known to the CPU's contexts alone."""
        if isinstance(value, DUFunc | GUFunc) and value not in self.owner.ufuncs_called:
            self.owner.ufuncs_called.add(value)
            value._install_cg(self.owner.context)
        try:
            return super().resolve_value_type(self.owner.twin(value))
        except ValueError:
            return cpu_target.typing_context.resolve_value_type(value)


class Context(cpu.CPUContext):
    """Generates code as the CPU's context does, and then adds the counting."""

    owner: Any
    """Its `Target`."""

    def init(self) -> None:
        super().init()
        self._internal_codegen = cpu_target.target_context.codegen()

    def load_additional_registries(self) -> None:
        super().load_additional_registries()
        self.install_registry(ClassBuilder.class_impl_registry)

    def mangler(self, name: str, kinds: tuple, *, abi_tags: tuple = (), uid: int | None = None) -> str:
        return super().mangler(name, kinds, abi_tags=(*abi_tags, self.owner.tag), uid=uid)

    def post_lowering(self, module: ir.Module, library: object) -> None:
        if any(MARK in function.name for function in module.functions):  # else Python code, as in an objmode block
            self._call_twins_of_ufuncs(module)
            add_counting(module, self)
        super().post_lowering(module, library)

    def _call_twins_of_ufuncs(self, module: ir.Module) -> None:
        """A ufunc's loop has been generated with calls of its ordinary core. Point them at the core's twin."""
        for ufunc in list(self.owner.ufuncs_called):
            for compiled in ufunc._dispatcher.overloads.values():
                ordinary = module.globals.get(compiled.fndesc.llvm_func_name)
                if ordinary is not None:
                    twin = self.owner.core_of(ufunc, compiled.signature)
                    self.add_linking_libs([twin.library])
                    _redirect_calls(module, ordinary, self.declare_function(module, twin.fndesc))

    def unpack_value(
        self, builder: ir.IRBuilder, kind: types.Type, pointer: ir.Value, align: int | None = None
    ) -> object:
        elements.mark(pointer)
        return super().unpack_value(builder, kind, pointer, align)

    def pack_value(
        self, builder: ir.IRBuilder, kind: types.Type, value: ir.Value, pointer: ir.Value, align: int | None = None
    ) -> None:
        elements.mark(pointer)
        super().pack_value(builder, kind, value, pointer, align)

    def _compile_subroutine_no_cache(
        self,
        builder: ir.IRBuilder,
        impl: jit.Function,
        sig: Signature,
        locals: dict | None = None,
        flags: compiler.Flags = None,
    ) -> compiler.CompileResult:
        """As Numba's, through the counting pipeline."""
        options = flags or compiler.Flags()
        callers = targetconfig.ConfigStack()
        if flags is None and callers and callers.top().is_set("nrt"):
            options.nrt = callers.top().nrt
        options.no_compile = True
        options.no_cpython_wrapper = True
        options.no_cfunc_wrapper = True
        with global_compiler_lock:
            library = self.codegen().create_library(impl.__name__)
            pipeline = counting_pipeline(compiler.Compiler)
            job = pipeline(self.typing_context, self, library, sig.args, sig.return_type, options, locals or {})
            result = job.compile_extra(impl)
        self.add_linking_libs([result.library])
        return result

    def get_function(self, fn: object, sig: Signature, _firstcall: bool = True) -> Emitter:
        if isinstance(fn, types.Dispatcher) and isinstance(fn.dispatcher, CPUDispatcher):  # as a jitclass's method
            twin = self.owner.twin(fn.dispatcher)
            twin.compile(sig.as_function().args)
            fn = types.Dispatcher(twin)
        emit = super().get_function(fn, sig, _firstcall)
        if not (_firstcall and len(sig.args) == 2 and isinstance(sig.return_type, types.Float | types.UniTuple)):
            return emit
        operation = getattr(fn, "typing_key", fn)
        left, right = map(types.unliteral, sig.args)
        if operation in _POWERS and isinstance(right, types.Integer):
            return _priced(emit, lambda builder, args: self._price_of_power(builder, args[1], sig.args[1]))
        if operation in _DIVISIONS and isinstance(left, types.Float):
            return _priced(emit, lambda builder, args: prices.FLOP)
        return emit

    def _price_of_power(self, builder: ir.IRBuilder, exponent: ir.Value, kind: types.Type) -> prices.Price:
        if isinstance(kind, types.IntegerLiteral):
            return prices.of_power(builder, prices.WORD(kind.literal_value))
        return prices.of_power(builder, self.cast(builder, exponent, kind, types.int64))


def _priced(emit: Emitter, price: Callable[[ir.IRBuilder, list[ir.Value]], prices.Price]) -> Emitter:
    """One price for an operation that Numba spells out with steps that the source does not have."""

    def priced(builder: ir.IRBuilder, args: list[ir.Value], *more: object, **keywords: object) -> ir.Value:
        if not isinstance(builder, Builder):
            return emit(builder, args, *more, **keywords)
        with builder.muted():
            result = emit(builder, args, *more, **keywords)
        builder.charge(price(builder, args))
        return result

    return priced


def _redirect_calls(module: ir.Module, old: ir.Function, new: ir.Function) -> None:
    for function in module.functions:
        for block in function.blocks:
            for instruction in block.instructions:
                if getattr(instruction, "callee", None) is old:
                    instruction.replace_callee(new)
