"""What differs between the CPU and a GPU: arrays, waiting, peak memory and profiles."""

import contextlib
import cProfile
import ctypes
import gc
import math
import platform
import pstats
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

import joblib
import psutil

import gpuclust

PROFILE_ROWS = 10


def card_available():
    """Whether there is a real GPU. The simulated one is never timed."""
    try:
        import cupy

        return not cupy.cuda.runtime.getDeviceProperties(0)["name"].startswith(b"Simulated")
    except (ImportError, RuntimeError):
        return False


class Cpu:
    is_gpu = False

    def describe(self):
        name = platform.processor() or platform.machine()
        with contextlib.suppress(OSError, IndexError):
            name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
        return f"{name}, {joblib.cpu_count()} threads, {psutil.virtual_memory().total / 2**30:.0f} GiB"

    def asarray(self, array):
        return array

    def synchronize(self):
        pass

    def release_memory(self):
        gc.collect()

    def peak_memory(self, call):
        """Peak resident bytes above the start of the call, and its result.

        This is the kernel's own high-water mark, which misses no spike. Only Linux lets it be reset: elsewhere, NaN.
        """
        try:
            # Freed pages that malloc still holds would be reused without showing in the resident size.
            ctypes.CDLL("libc.so.6").malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            start = _resident_peak()
        except OSError:
            start = None
        result = call()
        return math.nan if start is None else max(0, _resident_peak() - start), result

    def profile(self, call):
        """The library's functions by the time spent in and under them."""
        with cProfile.Profile() as profiler:
            call()
            self.synchronize()
        package = Path(gpuclust.__file__).parent
        totals = {
            f"{Path(file).relative_to(package)}:{function}": (seconds, count)
            for (file, _, function), (_, count, _, seconds, _) in pstats.Stats(profiler).stats.items()
            if Path(file).is_relative_to(package)
        }
        return ["host, cumulative:", *_largest(totals)]


class Gpu(Cpu):
    is_gpu = True

    def __init__(self):
        import cupy

        self.cupy = cupy

    def describe(self):
        card = self.cupy.cuda.runtime.getDeviceProperties(self.cupy.cuda.Device().id)
        return (
            f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, CuPy {self.cupy.__version__}; "
            f"host: {super().describe()}"
        )

    def asarray(self, array):
        return self.cupy.asarray(array)

    def synchronize(self):
        self.cupy.cuda.runtime.deviceSynchronize()  # every stream, PyTorch's too

    def release_memory(self):
        self.cupy.get_default_memory_pool().free_all_blocks()
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()

    def peak_memory(self, call):
        """Peak bytes that the call held from CuPy's pool, and its result."""

        class Peak(self.cupy.cuda.MemoryHook):
            name = "benchmark peak"

            def malloc_postprocess(self, *, mem_ptr, mem_size, **_):
                nonlocal peak
                held[mem_ptr] = mem_size
                peak = max(peak, sum(held.values()))

            def free_postprocess(self, *, mem_ptr, **_):
                held.pop(mem_ptr, None)

        held, peak = {}, 0
        with Peak():
            result = call()
        return peak, result

    def profile(self, call):
        """Totals per kernel, then the host's profile. PyTorch's profiler sees CuPy's kernels too, through CUPTI."""
        import torch
        from torch.profiler import ProfilerActivity, profile

        torch.cuda.synchronize()
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            start = time.perf_counter()
            call()
            self.synchronize()
            wall = time.perf_counter() - start
        times = defaultdict(list)
        for event in profiler.events():
            if event.device_type == torch.autograd.DeviceType.CUDA:
                times[event.name].append(event.time_range.elapsed_us() / 1e6)
        totals = {name: (sum(seconds), len(seconds)) for name, seconds in times.items()}
        busy, count = sum(map(sum, times.values())), sum(map(len, times.values()))
        heading = f"wall {wall * 1e3:.2f} ms while profiled; device {busy * 1e3:.2f} ms in {count} kernels and copies:"
        return [heading, *_largest(totals), *super().profile(call)]


def _resident_peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _largest(totals):
    """Rows of a profile, from {name: (seconds, calls)}."""
    rows = sorted(totals.items(), key=lambda item: item[1], reverse=True)[:PROFILE_ROWS]
    return [f"{seconds * 1e3:10.2f} ms {count:5}x  {name[:100]}" for name, (seconds, count) in rows]
