"""Lower Numba's statements to LLVM as usual, noting the site of each instruction and what has a declared cost."""

import functools
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, cpu, pythonapi, types
from numba.core import ir as numba_ir
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import BaseNativeLowering, NativeLowering, NativeParforLowering
from numba.core.utils import OPERATORS_TO_BUILTINS
from numba.np import arrayobj

import gnn_numba

from .. import tally
from ..declarations import BEHIND_TRIPWIRE, BY_ADDRESS, BY_FUNCTION
from ..tally import Site
from . import loops
from .instrument import Builder, Origin, call_simulator, symbol
from .prices import WORD, Price


def _folder(path: Any) -> str:
    return f"{Path(path).parent.as_posix()}/"


_NUMBA = _folder(numba.__file__)
_LIBRARIES = (_NUMBA, _folder(np.__file__), _folder(gnn_numba.__file__))
_BOOKKEEPING = (f"{_NUMBA}np/ufunc/parallel.py", f"{_NUMBA}np/random/")
"""Where Numba calls C through pointers that do no arithmetic: to its pool of threads, and for random bits."""
_ON_SHAPES = ("normalize_reshape_value", "_broadcast_onto")
"""Functions of Numba's whose arrays and loops are those of a shape."""
_C_FUNCTIONS = (types.ExternalFunctionPointer, types.FunctionType)
_ERRORS_AND_PRINTING = (numba_ir.Print, numba_ir.DynamicRaise, numba_ir.DynamicTryRaise)


def is_library(file: str) -> bool:
    """Whether a source file is Numba's, NumPy's or this package's, whose work is charged to the line that calls it."""
    return Path(file).as_posix().startswith(_LIBRARIES)


class _Lower(Lower):
    builder: Builder

    def setup_function(self, fndesc: object) -> None:
        super().setup_function(fndesc)
        self.builder = Builder(self.entry_block)
        self.function.site = self._own_site()
        self._works_on_shapes = self.func_ir.func_id.func_name in _ON_SHAPES
        self._loop_of_body = {} if self._works_on_shapes else loops.bodies(self.blocks)

    def _own_site(self) -> Site | None:
        """That of the function's first line, unless it is a library's or one that Numba has made up."""
        function = self.func_ir.func_id
        is_users = not (is_library(function.filename) or function.func_name.startswith("__numba"))
        name = function.func_qualname.rpartition("<locals>.")[2]  # with the class of a method
        return Site(function.filename, function.firstlineno, name) if is_users else None

    def pre_block(self, block: numba_ir.Block) -> None:
        super().pre_block(block)
        if block in self._loop_of_body:
            self.builder.origin = Origin(self._site(self._loop_of_body[block], ""))
            self.builder.charge(Price(iterations=1))

    def lower_inst(self, statement: numba_ir.Stmt) -> None:
        operation = self._operation(statement)
        self.builder.origin = Origin(
            site=self._site(statement.loc, operation),
            is_subtraction=operation in ("-", "-="),
            muted=isinstance(statement, _ERRORS_AND_PRINTING) or self._works_on_shapes,
            loops_count=not (statement.is_terminator or self._involves_a_set(statement)),
            pointers_are_free=Path(statement.loc.filename).as_posix().startswith(_BOOKKEEPING),
        )
        super().lower_inst(statement)

    def _involves_a_set(self, statement: numba_ir.Stmt) -> bool:
        """A search of a set follows hashes, and those of text differ in each process."""
        kinds = [self.fndesc.typemap.get(variable.name) for variable in statement.list_vars()]
        return any(isinstance(getattr(kind, "this", kind), types.Set) for kind in kinds)

    def _site(self, place: numba_ir.Loc, operation: str) -> Site | None:
        """The site of a statement, or None if it is charged to the function's caller."""
        function = self.func_ir.func_id.func_name
        is_stencil_loop = function.startswith("__numba_stencil") and place.filename == "<string>"
        if function.startswith("__numba_array_expr") or is_stencil_loop:
            return None
        if not is_library(place.filename):
            return Site(place.filename, place.line, operation)
        is_inlined = not is_library(self.func_ir.loc.filename)
        return self.builder.origin.site if is_inlined else None

    def _operation(self, statement: object) -> str:
        """The function or the binary operator that a statement applies, as the source has it."""
        value: numba_ir.Expr = getattr(statement, "value", None)
        if not isinstance(value, numba_ir.Expr):
            return ""
        if value.op == "call":
            is_objmode = isinstance(self.typeof(value.func.name), types.ObjModeDispatcher)
            return "an objmode block" if is_objmode else self._name(value.func)
        return OPERATORS_TO_BUILTINS.get(value.fn, "") if value.op in ("binop", "inplace_binop") else ""

    def _name(self, variable: numba_ir.Var) -> str:
        """A called function as the source names it."""
        try:
            found = self.func_ir.get_definition(variable)
        except KeyError:
            return variable.unversioned_name
        if isinstance(found, numba_ir.Expr):
            return f"{self._name(found.value)}.{found.attr}" if found.op == "getattr" else "(…)"
        return getattr(found, "name", variable.unversioned_name)

    def storevar(self, value: ir.Value, name: str, *more: object, **keywords: object) -> None:
        """The simulated cache learns of each array when it is put in a variable."""
        kind = self.typeof(name)
        if self.context.owner.traced and isinstance(kind, types.Array) and isinstance(self.builder, Builder):
            with self.builder.muted():
                array = self.context.make_array(kind)(self.context, self.builder, value)
                shape = cgutils.unpack_tuple(self.builder, array.shape, kind.ndim)
                strides = cgutils.unpack_tuple(self.builder, array.strides, kind.ndim)
                ends = arrayobj.get_array_memory_extents(
                    self.context, self.builder, kind, array, shape, strides, array.data
                )
                call_simulator(self.builder, "come_upon", *ends)
        super().storevar(value, name, *more, **keywords)

    def lower_call(self, result_type: types.Type, call: numba_ir.Expr) -> ir.Value:
        callee = self.typeof(call.func.name)
        target = self.context.owner
        if isinstance(callee, types.RecursiveCall):
            self.builder.charge(Price(iterations=1))
        if isinstance(callee, types.ObjModeDispatcher):
            return self._lower_objmode(result_type, call)
        if callee in target.declared_by_type:
            keywords = tuple(name for name, _ in call.kws)
            charge = functools.partial(_charge_function, target.declared_by_type[callee], keywords)
            self._call_python(charge, call)
        elif (
            target.declared_addresses and isinstance(callee, _C_FUNCTIONS) and not self.builder.origin.pointers_are_free
        ):
            self._call_python(_charge_address, call, self._address_of(call.func))
        elif isinstance(callee, types.FunctionType):
            return self._lower_first_class_call(result_type, call)
        else:
            return super().lower_call(result_type, call)
        with self.builder.muted():
            return super().lower_call(result_type, call)

    def _lower_objmode(self, result_type: types.Type, call: numba_ir.Expr) -> ir.Value:
        """A block's cost is that of the declared functions that it calls. If it calls none, it is unknown."""
        builder = self.builder
        declared_calls = symbol(self.module, tally.DECLARED_PYTHON_CALLS, WORD)
        before = builder.load(declared_calls)
        builder.lend_row()
        with builder.muted():
            result = super().lower_call(result_type, call)
        called_none = builder.icmp_signed("==", before, builder.load(declared_calls))
        builder.charge(Price(unknown=builder.zext(called_none, WORD)))
        return result

    def _lower_first_class_call(self, result_type: types.Type, call: numba_ir.Expr) -> ir.Value:
        """A function that is known only as the code runs counts for itself if it is a twin, and is a gap if not."""
        builder = self.builder
        function = self.context.make_helper(builder, self.typeof(call.func.name), self.loadvar(call.func.name))
        with builder.muted():
            python = self.context.get_python_api(builder)
            its_class = builder.ptrtoint(python.get_type(builder.bitcast(function.py_addr, python.pyobj)), WORD)
        is_other = builder.icmp_unsigned("!=", its_class, WORD(id(self.context.owner.twin_class)))
        builder.charge(Price(unknown=builder.zext(is_other, WORD)))
        builder.lend_row()
        with builder.muted():
            return super().lower_call(result_type, call)

    def _address_of(self, function: numba_ir.Var) -> ir.Value:
        kind = self.typeof(function.name)
        value = self.loadvar(function.name)
        if isinstance(kind, types.FunctionType):
            return self.context.make_helper(self.builder, kind, value).c_addr
        return value

    def _call_python(self, function: Any, call: numba_ir.Expr, address: ir.Value | None = None) -> None:
        """Emit function(address, starred, *arguments), with the call's arguments. Its exceptions pass through."""
        builder = self.builder
        self.context.owner.kept[function] = function
        builder.lend_row()
        with builder.muted():
            python = self.context.get_python_api(builder)
            lock = python.gil_ensure()
            objects = [
                python.make_none() if address is None else self._pointer_as_int(python, address),
                python.make_none() if call.vararg is None else self._as_object(python, call.vararg),
                *(self._as_object(python, variable) for variable in call.args),
                *(self._as_object(python, variable) for _, variable in call.kws),
            ]
            result = python.call_function_objargs(WORD(id(function)).inttoptr(python.pyobj), objects)
            for each in (*objects, result):
                python.decref(each)
            python.gil_release(lock)
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
                self.call_conv.return_exc(builder)

    def _pointer_as_int(self, python: pythonapi.PythonAPI, pointer: ir.Value) -> ir.Value:
        return python.long_from_ulonglong(self.builder.ptrtoint(pointer, WORD))

    def _as_object(self, python: pythonapi.PythonAPI, variable: numba_ir.Var) -> ir.Value:
        """Emit a variable's value as a Python object: a pointer as its address, and None where Numba has no object."""
        kind = types.unliteral(self.typeof(variable.name))
        if isinstance(kind, types.ArrayCTypes):
            return self._pointer_as_int(python, self._cast_var(variable, types.voidptr))
        if isinstance(kind, types.CPointer):
            return self._pointer_as_int(python, self.loadvar(variable.name))
        if pythonapi._boxers.lookup(type(kind)) is None:
            return python.make_none()
        value = self._cast_var(variable, kind)
        self.incref(kind, value)
        return python.from_native_value(kind, value, self.context.get_env_manager(self.builder))


def _charge_function(
    function: object, keywords: tuple[str, ...], _: None, starred: tuple | None, *values: object
) -> None:
    """Charge a declared function's cost. The last of `values` are those of the `keywords`."""
    positional = len(values) - len(keywords)
    args = (*values[:positional], *(starred or ()))
    BY_FUNCTION[function].charge(args, dict(zip(keywords, values[positional:], strict=True)))


def _charge_address(address: int, starred: tuple | None, *args: object) -> None:
    """Charge the declared cost of the C function at an address, or note that its cost is unknown."""
    declaration = BY_ADDRESS.get(BEHIND_TRIPWIRE.get(address, address))
    tally.charge(tally.ONE_UNKNOWN if declaration is None else declaration.row((*args, *(starred or ()))))


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(BaseNativeLowering):
    _name = "counting_lowering"
    lowering_class = _Lower


@functools.cache
def counting_pipeline(pipeline: type) -> type:
    """A compiler pipeline like the given one, which lowers with `_Lower` and makes no loop parallel."""

    class Counting(pipeline):
        def define_pipelines(self) -> list[PassManager]:
            self.state.flags.auto_parallel = cpu.ParallelOptions(False)
            managers = super().define_pipelines()
            for manager in managers:
                ordinary = (NativeLowering, NativeParforLowering)
                manager.passes = [(_Lowering if step in ordinary else step, text) for step, text in manager.passes]
                manager.finalize()
            return managers

    return Counting
