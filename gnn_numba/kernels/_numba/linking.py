"""Separate compilation: each routine is optimised once, and its callers link to it by name.

Numba copies a callee into every caller and optimises it again there, at each level of the call tree.
For these kernels that takes minutes. Here, the pipeline of each role gives Numba a code library (its container for
one function's LLVM code) that optimises and links in another way.
"""

import uuid
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import config
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target

from gnn_numba.kernels._numba.support import require_attributes, require_methods

_PREFIX = "gnn.routine."
# These passes serve comprehensions and array expressions, which allocate, and so are in no kernel.
_IDLE_PASSES = "InlineClosureLikes", "NopythonRewrites"


class MachineCode(NamedTuple):
    """A compiled routine."""

    object_file: bytes
    callees: list[str]  # the symbols of the routines that it calls


Objects = dict[str, MachineCode]
"""Compiled routines, by their symbols."""
_LOADED: Objects = {}


def check() -> None:
    """Raise unless Numba and llvmlite have the private names that this module overrides and uses."""
    require_methods(Compiler, define_pipelines=0)
    require_methods(JITCodeLibrary, __init__=2, finalize=0, enable_object_caching=0, _get_compiled_object=0)
    require_methods(JITCodeLibrary, _optimize_functions=1, _optimize_final_module=0)
    codegen = cpu_target.target_context.codegen()
    require_attributes(codegen, "_data_layout", "_tm", "magic_tuple")
    require_attributes(codegen._engine._ee, "add_object_file")
    library = _Kernel(codegen, "check")
    require_attributes(library, "_codegen", "_final_module", "_shared_module")
    library._tidy(library._parse(""), inlining=True)


def _callees(module: llvm.ModuleRef) -> list[str]:
    """The symbols of the routines that a module calls."""
    declared = [function.name for function in module.functions if function.is_declaration]
    return [name for name in declared if name.startswith(_PREFIX)]


def _exported(module: llvm.ModuleRef) -> list[llvm.ValueRef]:
    """The functions that a module defines for others to call."""
    defined = [function for function in module.functions if not function.is_declaration]
    return [function for function in defined if function.linkage == llvm.Linkage.external]


class _Kernel(JITCodeLibrary):
    """A kernel's code. It is optimised in one pass, without unrolling: the hot loops are unrolled by hand."""

    _final_module: llvm.ModuleRef

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = False
        tuning.loop_interleaving = False
        tuning.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)

    def _tidy(self, module: llvm.ModuleRef, inlining: bool = False) -> None:
        """A few cheap passes, which clear away most of what lowering emits."""
        passes = llvm.create_new_module_pass_manager()
        if inlining:
            passes.add_always_inliner_pass()
            passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        if inlining:  # again, for the unused addresses of Python objects, with which a kernel cannot be cached
            passes.add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(self._codegen._tm, llvm.create_pipeline_tuning_options(0)))

    def _parse(self, text: str) -> llvm.ModuleRef:
        module = llvm.parse_assembly(text)
        module.triple = self._final_module.triple
        module.data_layout = self._codegen._data_layout
        return module


class _LauncherCode(_Kernel):
    """A launcher's code. It only hands out chunks to routines, so there is little in it to optimise."""

    def _optimize_final_module(self) -> None:
        self._tidy(self._final_module, inlining=True)


class _Routine(_Kernel):
    """A routine's code. Callers get a stub that forwards to the one compiled copy."""

    def finalize(self) -> None:
        """Compile the routine under a symbol of its own, and leave the stub under the name that callers know."""
        (function,) = _exported(self._final_module)
        name = function.name
        # Numba's name is unique only within a process, and the cache brings together the routines of several.
        symbol = _PREFIX + uuid.uuid4().hex
        parameters = ", ".join(f"{argument.type} %a{k}" for k, argument in enumerate(function.arguments))
        # Unchecked routines raise nothing, so the stub reports success and callers lose their error branches.
        status = "%status" if config.BOUNDSCHECK else "0"
        self._shared_module = self._parse(
            f'declare i32 @"{symbol}"({parameters})\n'
            f'define linkonce_odr i32 @"{name}"({parameters}) alwaysinline {{\n'
            f'  %status = call i32 @"{symbol}"({parameters})\n'
            f"  ret i32 {status}\n"
            "}"
        )
        function.name = symbol
        super().finalize()
        _LOADED[symbol] = MachineCode(self._get_compiled_object(), _callees(self._final_module))


class _Inline(_Kernel):
    """An inlined routine's code. It is never compiled on its own: callers get it, tidied once for all of them."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        super()._optimize_functions(module)
        self._tidy(module)

    def _optimize_final_module(self) -> None:
        module = self._final_module
        for function in _exported(module):
            function.linkage = "linkonce_odr"
        self._shared_module = module
        # All that is left to compile is the variable in which Numba stores the function's environment.
        variables = [variable.name for variable in module.global_variables]
        environments = [name for name in variables if name.startswith("_ZN08NumbaEnv")]
        self._final_module = self._parse("\n".join(f'@"{name}" = common global ptr null' for name in environments))


class _KernelCompiler(Compiler):
    """Numba's pipeline without its idle passes, compiling into a library of `library_class`."""

    library_class = _Kernel

    def define_pipelines(self) -> list[Any]:
        """Choose the library, and return the passes to run."""
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            _remove_idle_passes(pipeline)
        return pipelines


def _remove_idle_passes(pipeline: Any) -> None:
    """The passes are found by name, so any that Numba has renamed or moved simply stays."""
    if hasattr(pipeline, "passes"):
        pipeline.passes = [(step, about) for step, about in pipeline.passes if step.__name__ not in _IDLE_PASSES]
        pipeline.finalize()


class _LauncherCompiler(_KernelCompiler):
    """The pipeline of a launcher."""

    library_class = _LauncherCode


class _RoutineCompiler(_KernelCompiler):
    """The pipeline of a routine that is compiled once."""

    library_class = _Routine


class _InlineCompiler(_KernelCompiler):
    """The pipeline of a routine that is inlined."""

    library_class = _Inline


PIPELINES = {
    "kernel": _KernelCompiler,
    "launcher": _LauncherCompiler,
    "routine": _RoutineCompiler,
    "inline": _InlineCompiler,
}


def needed_by(library: JITCodeLibrary) -> Objects:
    """The machine code of every routine that a kernel or a routine's stub calls, callees first."""
    objects: Objects = {}

    def visit(symbols: list[str]) -> None:
        for symbol in symbols:
            if symbol not in objects:
                visit(_LOADED[symbol].callees)
                objects[symbol] = _LOADED[symbol]

    visit(_callees(library._shared_module if isinstance(library, _Routine) else library._final_module))
    return objects


def load(objects: Objects, codegen: Any) -> None:
    """Make routines from the disk cache callable."""
    for symbol, entry in objects.items():
        if symbol not in _LOADED:
            codegen._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(entry.object_file))
            _LOADED[symbol] = entry
