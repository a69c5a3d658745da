"""Puts the functions of ``device.cpp`` in the place of CUDA's, and translates the kernels that CuPy loads."""

from __future__ import annotations

import ctypes
import importlib
import os
import traceback
from typing import NamedTuple

from tests.support.simulated_gpu import native, ptx


class LoadedKernel(NamedTuple):
    name: str
    struct: native.Kernel
    instruction_names: list[str]

    @property
    def instructions(self) -> list[native.Instruction]:
        return self.struct.code[: self.struct.n_instructions]


kernels: dict[int, LoadedKernel] = {}
"""Every kernel that CuPy has loaded, by the address of its struct. They are never freed."""


def replace_cuda() -> None:
    """This must run before CuPy is imported, because CuPy then reads its settings and takes its CUDA functions."""
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB ships as machine code, so CuPy's own kernels stand in
    os.environ["CUPY_CACHE_DIR"] = str(native.CACHE / "cupy")
    native.library.simulator_start(_find_kernel)
    native.restart()

    # Cython modules export their C functions as a table of capsules.
    capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
    for module in ("cyruntime", "cydriver"):
        table = importlib.import_module(f"cuda.bindings.{module}").__pyx_capi__
        for name, capsule in table.items():
            if function := getattr(native.library, name, None):
                table[name] = new_capsule(ctypes.cast(function, ctypes.c_void_p), capsule_name(capsule), None)


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
def _find_kernel(text: bytes, name: bytes) -> int | None:
    try:
        program = ptx.translate(text.decode(), name.decode())
        kernel = program.kernel()
    except BaseException:  # an exception cannot cross the C code that called us
        native.library.simulator_fail(f"{name.decode()}: {traceback.format_exc()}".encode())
        return None
    kernels[ctypes.addressof(kernel)] = LoadedKernel(program.name, kernel, [step.name for step in program.steps])
    return ctypes.addressof(kernel)
