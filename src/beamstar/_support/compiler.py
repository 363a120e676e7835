"""Numba's compiler, less the work that our kernels do not need. This saves a third of the time.

Numba optimises each function three times, and makes machine code for it even if it is only ever
inlined into its callers. Like `kernel_cache.py`, this uses Numba's private interfaces.
"""

from collections.abc import Callable
from typing import Self

from llvmlite.binding import ModuleRef
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: ModuleRef) -> None:
        """Leave it to the passes over the module, and spare the wrapper that unpacks arguments."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if function.name.startswith("_ZN7cpython") and not function.is_declaration:
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _HelperLibrary(JITCodeLibrary):
    """Holds LLVM code for callers to inline, and no machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Self:
        """Numba calls only `set_env` on it, which would look for the machine code."""
        return self

    def set_env(self, name: str, environment: object) -> None:
        pass


class KernelCompiler(Compiler):
    """For a kernel without reference counting, which needs Numba's extra pass to be removed."""

    library: type[JITCodeLibrary] = _KernelLibrary

    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    library = _HelperLibrary
