"""A Numba target on which everything counts: a user's function, its callees, and Numba's own NumPy and math.

It has contexts of its own, so nothing that was compiled for the CPU is reused, and counted code never leaks into
ordinary kernels.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import CPUDispatcher, CPUTarget
from numba.core.target_extension import CPU, dispatcher_registry, jit_registry, target_registry
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc

from gnn_numba.kernels import jit
from gnn_numba.kernels._numba.support import require_attributes, require_methods
from gnn_numba.kernels.layout import Kernel

from ..blocks import NoTwinError
from ..declarations import BY_ADDRESS, BY_FUNCTION
from . import contexts, lowering, stencils
from .instrument import MARK

_VERSION = jit.digest(*sorted(Path(__file__).parent.parent.rglob("*.py")))
_numbers = itertools.count(1)


def check() -> None:
    """Raise unless Numba has the private names that the compiler of twins uses."""
    require_attributes(CPUTarget, "_toplevel_target_context", "_toplevel_typing_context")
    require_methods(Dispatcher, _compile_for_args=2)
    contexts.check()
    lowering.check()


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    try:
        with global_compiler_lock:
            yield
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

    original: Kernel

    def __init__(self, *args: object, pipeline_class: type = compiler.Compiler, **keywords: object) -> None:
        super().__init__(*args, pipeline_class=lowering.counting_pipeline(pipeline_class), **keywords)

    def _compile_for_args(self, *args: object, **keywords: object) -> object:
        with _compiling():
            return super()._compile_for_args(*args, **keywords)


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
        if value not in self.kept:
            with _compiling():
                self.kept[value] = stencils.twin(self, value) if isinstance(value, StencilFunc) else self._twin(value)
        return self.kept[value]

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
        self.kept[ufunc].compile(signature)
        return self.kept[ufunc].overloads[signature.args]


_targets: dict[tuple[bool, frozenset[object], bool], Target] = {}


def current(traced: bool, with_declarations: bool) -> Target:
    """The target for a call. A new declaration needs a new one, as it changes the code of the function's callers."""
    key = (traced, frozenset(BY_FUNCTION), bool(BY_ADDRESS)) if with_declarations else (traced, frozenset(), False)
    if key not in _targets:
        with global_compiler_lock:
            _targets[key] = Target(*key)
    return _targets[key]
