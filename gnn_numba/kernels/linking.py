"""Separate compilation: each routine is optimised once, and its callers link to it by name.

Numba copies a callee into every caller and optimises it again there, at each level of the call tree.
For these kernels that takes minutes. This file holds the Numba internals that avoid it.
"""

import hashlib

import llvmlite.binding as llvm
from numba import config
from numba.core.codegen import Codegen, JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

CHECKED = bool(config.BOUNDSCHECK)
"""Under NUMBA_BOUNDSCHECK=1, every access to an array or a block is checked, and kernels run on one thread."""
_PREFIX = "gnn.routine."
_IDLE_PASSES = InlineClosureLikes, NopythonRewrites  # for comprehensions and array expressions, which allocate
Objects = dict[str, tuple[bytes, list[str]]]
"""For each symbol, its machine code and the symbols that it calls."""
_LOADED: Objects = {}


def _callees(module: llvm.ModuleRef) -> list[str]:
    return [
        function.name for function in module.functions if function.is_declaration and function.name.startswith(_PREFIX)
    ]


class _Kernel(JITCodeLibrary):
    """Optimised in one pass, without unrolling: the hot loops are unrolled by hand."""

    _final_module: llvm.ModuleRef

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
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
        module.triple, module.data_layout = self._final_module.triple, self._codegen._data_layout
        return module


class _Launcher(_Kernel):
    """A parallel kernel only hands out chunks to routines, so there is little in it to optimise."""

    def _optimize_final_module(self) -> None:
        self._tidy(self._final_module, inlining=True)


class _Routine(_Kernel):
    """Callers get a stub that forwards to the one compiled copy."""

    def finalize(self) -> None:
        (function,) = (
            f for f in self._final_module.functions if not f.is_declaration and f.linkage == llvm.Linkage.external
        )
        name, symbol = function.name, _PREFIX + hashlib.sha256(function.name.encode()).hexdigest()[:24]
        parameters = ", ".join(f"{argument.type} %a{k}" for k, argument in enumerate(function.arguments))
        # Unchecked routines raise nothing, so the stub reports success and callers lose their error branches.
        self._shared_module = self._parse(
            f'declare i32 @"{symbol}"({parameters})\n'
            f'define linkonce_odr i32 @"{name}"({parameters}) alwaysinline {{\n'
            f'  %status = call i32 @"{symbol}"({parameters})\n  ret i32 {"%status" if CHECKED else 0}\n}}'
        )
        function.name = symbol
        super().finalize()
        _LOADED[symbol] = self._get_compiled_object(), _callees(self._final_module)


class _Inline(_Kernel):
    """Never compiled on its own: callers get its code, tidied once for all of them."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        super()._optimize_functions(module)
        self._tidy(module)

    def _optimize_final_module(self) -> None:
        module = self._shared_module = self._final_module
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"
        environments = [
            variable.name for variable in module.global_variables if variable.name.startswith("_ZN08NumbaEnv")
        ]
        self._final_module = self._parse("\n".join(f'@"{name}" = common global ptr null' for name in environments))


class KernelCompiler(Compiler):
    library_class = _Kernel

    def define_pipelines(self) -> list[PassManager]:
        library_class = _Launcher if self.state.flags.auto_parallel.enabled else self.library_class
        self.state.library = library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, about) for step, about in pipeline.passes if step not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class RoutineCompiler(KernelCompiler):
    library_class = _Routine


class InlineCompiler(KernelCompiler):
    library_class = _Inline


def needed_by(library: JITCodeLibrary) -> Objects:
    """The machine code of every routine that a kernel calls, callees first."""
    objects: Objects = {}

    def visit(symbols: list[str]) -> None:
        for symbol in symbols:
            if symbol not in objects:
                visit(_LOADED[symbol][1])
                objects[symbol] = _LOADED[symbol]

    visit(_callees(library._final_module))
    return objects


def load(objects: Objects, codegen: Codegen) -> None:
    """Make routines from the disk cache callable."""
    for symbol, entry in objects.items():
        if symbol not in _LOADED:
            codegen._engine._ee.add_object_file(llvm.ObjectFileRef.from_data(entry[0]))
            _LOADED[symbol] = entry
