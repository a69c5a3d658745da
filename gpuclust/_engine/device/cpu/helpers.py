"""Compiles the helpers of kernels no further than to LLVM's intermediate code.

Numba optimises every function and makes machine code of it, with all that it calls. A helper five calls deep would go
through that six times, although only the kernel's code is ever run. This module relies on private parts of Numba.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _HelperLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Keeps a copy of the code for callers to link, and asks for no machine code of the original."""
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                self._shared_module.get_function(function.name).linkage = binding.Linkage.linkonce_odr
                function.linkage = binding.Linkage.available_externally


class HelperCompiler(Compiler):
    """Numba's own pipeline, writing into a library that can be linked but not run."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
