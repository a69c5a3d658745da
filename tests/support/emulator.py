"""Runs the real kernel text on the host, one CUDA thread after another, in place of CuPy.

Each instance is also compiled by NVRTC, where that is installed, for the oldest and newest supported architecture.
With GPUCLUST_TEST_SANITIZE set, kernels are built with AddressSanitizer, whose library must be preloaded.
"""

import contextlib
import ctypes
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import array_api_compat.numpy
import numpy as np

from tests.support import nvrtc

PRELUDE = """
#include <math.h>
#include <string.h>
#include <utility>
#ifdef __SSE__
#include <xmmintrin.h>
#endif
#define __device__
#define __global__ static
#define __popc __builtin_popcount
#define __forceinline__ inline
#define __launch_bounds__(...)
static thread_local struct { unsigned x; } blockIdx, threadIdx, blockDim;
template <class V> V min(V a, V b) { return b < a ? b : a; }
template <class V> V max(V a, V b) { return a < b ? b : a; }
template <class V> V atomicAdd(V* at, V value) { return std::exchange(*at, *at + value); }
template <class V> V atomicMax(V* at, V value) { return std::exchange(*at, max(*at, value)); }
template <class V> V atomicCAS(V* at, V old, V value) { return std::exchange(*at, *at == old ? value : *at); }
template <bool flush, class... P> void run_grid(void (*kernel)(P...), unsigned blocks, unsigned threads, void** args) {
  blockDim.x = threads;
#ifdef __SSE__
  // CuPy compiles every kernel to flush float32 subnormals to zero.
  struct Restore { unsigned mode = _mm_getcsr(); ~Restore() { _mm_setcsr(mode); } } restore;
  if (flush) _mm_setcsr(restore.mode | 0x8040);
#endif
  [&]<size_t... I>(std::index_sequence<I...>) {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel(*(P*)args[I]...);
  }(std::index_sequence_for<P...>{});
}
"""
COMMAND = "g++ -std=c++20 -O1 -march=native -ffp-contract=off -fno-strict-aliasing -fno-exceptions -w -fPIC".split()  # noqa: SIM905
SANITIZE = "GPUCLUST_TEST_SANITIZE" in os.environ
COMMAND += ["-fsanitize=address"] * SANITIZE
# Reading the system's headers and libraries would take longer than compiling a kernel.
AS_LIBRARY = ["-pipe", "-shared", "-nostdlib", "-Wl,--no-as-needed", "-lgcc_s", "-xc++"]


def build(path, arguments, text):
    """The file appears whole or not at all, because other test processes share the folder."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, "in").write_text(text, encoding="utf-8")
        command = [*COMMAND, *arguments, f"{folder}/in", "-o", f"{folder}/out"]
        built = subprocess.run(command, text=True, capture_output=True)
        assert built.returncode == 0, built.stderr
        os.replace(f"{folder}/out", path)


class HostRuntime:
    np = np
    xp = array_api_compat.numpy
    device = "cpu"
    has_tensor_cores = True

    def __init__(self, cache):
        self.cache = Path(cache)
        self.recipe = f"{subprocess.check_output([COMMAND[0], '--version'])} {COMMAND} {PRELUDE}"
        self.prelude = self._path(PRELUDE, ".h")
        if not (precompiled := self.prelude.with_suffix(".h.gch")).exists():
            build(precompiled, ["-xc++-header"], PRELUDE)

    def _path(self, text, suffix):
        return self.cache / (hashlib.sha256(f"{self.recipe} {text}".encode()).hexdigest()[:24] + suffix)

    def compile(self, source, entry):
        text = source.replace('extern "C" __global__', "__global__")
        text += (
            f'extern "C" void go(unsigned b, unsigned t, void** a) {{ run_grid<sizeof(T) == 4>({entry}, b, t, a); }}'
        )
        path = self._path(text, ".so")
        if not path.exists():
            if nvrtc.AVAILABLE and not SANITIZE:
                nvrtc.build(source)
            build(path, ["-include", self.prelude, *AS_LIBRARY], text)
        library = ctypes.CDLL(str(path))

        def launch(grid, block, args):
            values = [np.array(np.uint64(a.ctypes.data) if isinstance(a, np.ndarray) else a) for a in args]
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            library.go(*grid, *block, ctypes.c_void_p(pointers.ctypes.data))

        return launch

    def activated(self):
        return contextlib.nullcontext()

    def synchronize(self):
        pass

    def to_host(self, array):
        return np.array(array)

    def total_memory(self):
        return 2**33

    def has_room(self, n_bytes):
        return n_bytes < 2**33
