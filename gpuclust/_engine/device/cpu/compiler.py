"""Numba's compiler, without the work that kernels do not need. This module relies on private parts of Numba.

Numba optimises every function and makes machine code of it, with all that it calls. A helper five calls deep would go
through that six times, although only the kernel's code is ever run. So a helper is compiled no further than to LLVM's
intermediate code, and the kernel is optimised once, as a whole.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)
"""Compiled code has no ``with``, closures or array expressions, and leaves inlining to LLVM."""


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Leaves single functions alone, since the passes over the linked module do the same work again."""
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Keeps a copy of the code for callers to link, and asks for no machine code of the original."""
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                self._shared_module.get_function(function.name).linkage = binding.Linkage.linkonce_odr
                function.linkage = binding.Linkage.available_externally


class KernelCompiler(Compiler):
    """Compiles an entry point, together with the helpers that it calls."""

    library_class: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, name) for step, name in pipeline.passes if step not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class HelperCompiler(KernelCompiler):
    """Compiles a helper into a library that can be linked but not run."""

    library_class = _HelperLibrary


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Numba makes millions of small objects, and searching them for cycles takes a tenth of its time."""
    with global_compiler_lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()
