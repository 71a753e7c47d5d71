"""A Numba target on which everything counts: a user's function, its callees, and Numba's own NumPy and math.

It has contexts of its own, so nothing that was compiled for the CPU is reused, and counted code never leaks into
ordinary kernels.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba.core import compiler, sigutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import CPUDispatcher, CPUTarget, cpu_target
from numba.core.target_extension import CPU, dispatcher_registry, jit_registry, target_registry
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc

from gnn_numba.kernels import jit
from gnn_numba.kernels._numba import host
from gnn_numba.kernels.layout import Kernel
from gnn_numba.kernels.sources import digest_of_packages

from ..blocks import NoTwinError
from ..cost import UncountableError
from ..declarations import BY_ADDRESS, BY_FUNCTION
from . import contexts, frozen, lowering, stencils
from .instrument import MARK

_VERSION = digest_of_packages("gnn_numba.instrumentation.counter")
_numbers = itertools.count(1)


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    try:
        with host.interrupts_between_passes(), global_compiler_lock:
            yield
    except UncountableError:
        raise
    except Exception as error:
        raise NoTwinError from error


def _has_no_sites(kernel: Kernel) -> bool:
    """Whether a kernel, and each that it closes over, is library code.

    A user's lines, as in a loss, are counted at addresses that hold in this process alone.
    """
    function = kernel.py_func
    inner = (cell.cell_contents for cell in function.__closure__ or ())
    callees = filter(jit.is_compiled, inner)
    return lowering.is_library(function.__code__.co_filename) and all(map(_has_no_sites, callees))


class Twin(Dispatcher):
    """A jitted function on a counting target. Each target has a subclass."""

    original: Kernel | None = None
    """None for the twin of an overload or of a ufunc's core."""

    def __init__(self, *args: object, pipeline_class: type = compiler.Compiler, **keywords: object) -> None:
        super().__init__(*args, pipeline_class=lowering.counting_pipeline(pipeline_class), **keywords)
        self._counterparts: list[compiler.CompileResult] = []

    def is_outdated(self) -> bool:
        """Whether the original has been compiled again since, as by its `recompile`."""
        overloads = self.original.overloads if self.original else {}
        return any(overloads.get(each.signature.args) is not each for each in self._counterparts)

    def _compile_for_args(self, *args: object, **keywords: object) -> object:
        with _compiling():
            return super()._compile_for_args(*args, **keywords)

    def compile(self, signature: Any) -> object:
        arguments, _ = sigutils.normalize_signature(signature)
        if tuple(arguments) not in self.overloads and not lowering.is_library(self.py_func.__code__.co_filename):
            for original in [self.original] if self.original else _ordinary_overloads(self.py_func):
                if compiled := original.overloads.get(tuple(arguments)):
                    frozen.check(self.py_func, compiled, functools.partial(_compiled_again, original, compiled))
                    self._counterparts.append(compiled)
                elif values := frozen.values_of(self.py_func):
                    self.targetdescr.target_context.owner.frozen_early[self.py_func] = values
        return super().compile(signature)

    def enable_caching(self) -> None:
        """Do nothing. An overload can ask for Numba's disk cache, in which a twin would pass for the original."""


def _ordinary_overloads(function: Callable) -> list[Kernel]:
    """What the CPU's target has compiled of a function that `register_jitable` has made known to Numba."""
    kind = cpu_target.typing_context._get_global_type(function)
    entries = (
        each for template in getattr(kind, "templates", ()) for each in getattr(template, "_impl_cache", {}).values()
    )
    return [kernel for kernel, _ in entries if isinstance(kernel, CPUDispatcher)]


def _compiled_again(kernel: Kernel, compiled: compiler.CompileResult) -> compiler.CompileResult:
    again = CPUDispatcher(
        kernel.py_func, kernel.locals, kernel.targetoptions, pipeline_class=kernel._compiler.pipeline_class
    )
    again.compile(compiled.signature)
    return again.overloads[compiled.signature.args]


class Target:
    """A counting target, and the twins that have been compiled for it.

    Args:
        traced: whether its code feeds the simulated cache.
        declared: the functions whose calls take their cost from `declare`.
        declared_addresses: whether calls of C functions ask Python for a declared cost.
    """

    compiling = staticmethod(_compiling)
    """A context manager for the compilation of a twin. Any error in it becomes a `NoTwinError`."""

    def __init__(self, traced: bool, declared: frozenset[object], declared_addresses: bool) -> None:
        self.traced = traced
        self.declared_addresses = declared_addresses
        self._declared = declared
        self._has_declarations = bool(declared or declared_addresses)
        self.name = MARK + ("_traced" if traced else "") + (f"_{next(_numbers)}" if self._has_declarations else "")
        self.tag = self.name + _VERSION
        """Part of the name of each function that is compiled for it."""
        self.ufuncs_called: set[DUFunc | GUFunc] = set()
        """Those that its compiled code refers to."""
        self.kept: dict[object, Any] = {}
        """The twins, by what they are twins of, and whatever else compiled code needs to stay alive."""
        self.frozen_early: dict[Callable, object] = {}
        """What each twin has frozen that was compiled before its original. That may yet freeze other values."""

        hardware = type(self.name, (CPU,), {})
        target_registry[self.name] = hardware
        self.typing_context = contexts.Typing(hardware, self)
        self.context = contexts.Context(self.typing_context, self.name)
        self.context.owner = self
        descriptor = CPUTarget(self.name)
        descriptor._toplevel_typing_context = self.typing_context
        descriptor._toplevel_target_context = self.context
        self.twin_class = type("Twin", (Twin,), {"targetdescr": descriptor})
        dispatcher_registry[hardware] = self.twin_class
        jit_registry[hardware] = functools.partial(numba.jit, _target=self.name)

    @functools.cached_property
    def declared_by_type(self) -> dict[types.Type, object]:
        """The declared functions, by their types in compiled code."""
        return {self.typing_context.resolve_value_type(function): function for function in self._declared}

    def twin(self, value: Any) -> Any:
        """The twin of a jitted function, of a tuple of them, or of a stencil. Any other value is returned as it is."""
        if type(value) is tuple and value and isinstance(value[0], CPUDispatcher):
            return tuple(map(self.twin, value))
        if not isinstance(value, CPUDispatcher | StencilFunc):
            return value
        if isinstance(self.kept.get(value), Twin) and self.kept[value].is_outdated():
            self.retire(value)
        if value not in self.kept:
            with _compiling():
                self.kept[value] = stencils.twin(self, value) if isinstance(value, StencilFunc) else self._twin(value)
        return self.kept[value]

    def retire(self, kernel: Kernel) -> None:
        """Give a function a new twin at its next call. The old one stays alive, as other code may still call it."""
        self.kept[object()] = self.kept.pop(kernel)

    def _twin(self, kernel: Kernel) -> Kernel:
        """It runs on one thread and holds the GIL, since nothing else guards the simulated cache."""
        options = kernel.targetoptions | {"parallel": False, "nogil": False, "_target": self.name}
        options["pipeline_class"] = kernel._compiler.pipeline_class
        if not options.pop("nopython", False):
            raise NotImplementedError("object mode runs in the interpreter")
        if jit.is_ours(kernel):
            twin = self._twin_of_our_own(kernel, options)
        else:
            twin = numba.njit(locals=kernel.locals, **options)(kernel.py_func)
        twin.original = kernel
        if not kernel._can_compile:  # it was given its signatures, and converts other arguments to them
            self.kept[kernel] = twin  # for a function that calls itself
            try:
                for signature in kernel.nopython_signatures:
                    twin.compile(signature)
            finally:
                del self.kept[kernel]
            twin.disable_compile()
        return twin

    def _twin_of_our_own(self, kernel: Kernel, options: dict[str, Any]) -> Kernel:
        """The model's kernels are compiled in parts, and their twins are kept on disk under names of their own."""
        function = jit.rebuild(kernel, lambda value: value)
        function.__qualname__ += f"_{self.tag}"
        if options.get("no_cpython_wrapper"):
            return jit.routine(function, **options)
        cache = _has_no_sites(kernel) and not self._has_declarations
        return jit.kernel(function, cache=cache, **options)

    def core_of(self, ufunc: DUFunc | GUFunc, signature: types.Type) -> compiler.CompileResult:
        """The twin of the function that a ufunc applies to each element, compiled for a signature."""
        if ufunc not in self.kept:
            given = ufunc.targetoptions if isinstance(ufunc, DUFunc) else ufunc.gufunc_builder.targetoptions
            options = {name: given[name] for name in ("fastmath", "boundscheck") if name in given}
            decorate: Callable = numba.njit(_target=self.name, error_model="numpy", no_cpython_wrapper=True, **options)
            self.kept[ufunc] = decorate(ufunc._dispatcher.py_func)
        ordinary = ufunc._dispatcher.overloads.get(signature)
        if ordinary and signature.args not in self.kept[ufunc].overloads:
            frozen.check(ufunc._dispatcher.py_func, ordinary, None)
        self.kept[ufunc].compile(signature)
        return self.kept[ufunc].overloads[signature.args]


_targets: dict[tuple[bool, frozenset[object], bool], Target] = {}


def forget_stale_twins() -> None:
    """Drop the twins of users' functions if any has frozen a value that has changed since, as it is in its callers."""
    for target in _targets.values():
        if any(frozen.values_of(function) != values for function, values in target.frozen_early.items()):
            target.frozen_early.clear()
            for kernel in [each for each in target.kept if isinstance(each, CPUDispatcher) and not jit.is_ours(each)]:
                target.retire(kernel)


def current(traced: bool, with_declarations: bool) -> Target:
    """The target for a call. A new declaration needs a new one, as it changes the code of the function's callers."""
    key = (traced, frozenset(BY_FUNCTION), bool(BY_ADDRESS)) if with_declarations else (traced, frozenset(), False)
    if key not in _targets:
        with global_compiler_lock:
            _targets[key] = Target(*key)
    return _targets[key]
