"""Makes NVRTC cheaper under the simulator, and keeps the text of the kernels that gpuclust launches."""

import hashlib
import os
import tempfile
from pathlib import Path

_HEADERS = tempfile.TemporaryDirectory(prefix="precompiled-")


def adapt(compiler):
    """Wraps two functions of ``cupy.cuda.compiler``. Neither wrapper changes the PTX of gpuclust's kernels."""
    compile_with_cache = compiler._compile_with_cache_cuda
    compile_program = compiler._NVRTCProgram.compile

    def compile_or_load(source, options, arch, *args, **keywords):
        if _is_cupys_own(source):
            arch = "90"  # these are not under test, so one copy serves every capability
        module = compile_with_cache(source, options, arch, *args, **keywords)
        if "__launch_bounds__" in source and not _is_cupys_own(source):
            _record(source)
        return module

    def compile_quickly(program, options=(), log_stream=None):
        # Most compilations are of CuPy's small kernels. With precompiled headers one takes 0.06 s in place of 0.17 s.
        if _is_cupys_own(program.src):
            options = (*options, "--pch", f"--pch-dir={_HEADERS.name}")
        return compile_program(program, (*options, "--minimal"), log_stream)

    compiler._compile_with_cache_cuda = compile_or_load
    compiler._NVRTCProgram.compile = compile_quickly


def _is_cupys_own(source):
    return "#include <cupy/" in source


def _record(source):
    """``tests/support/audit_kernels.py`` reads this folder."""
    if folder := os.environ.get("SIMULATED_GPU_RECORD"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.cu").write_text(source, encoding="utf-8")
