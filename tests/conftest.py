"""The four back ends, behind one fixture."""

import gc
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import array_api_strict
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gpuclust._engine.device import backend as backends
from gpuclust._engine.device.cpu.backend import CpuBackend
from gpuclust._engine.device.cuda.backend import CudaBackend
from tests.support.emulator import HostRuntime

os.environ["MPLBACKEND"] = "agg"  # no test opens a window


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def pytest_collection_finish():
    """Numba's compiler sets off many collections, and each would walk through all the modules and tests."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def peers_on_one_thread():
    """scikit-learn's idle threads spin, and take the cores from the other test processes."""
    with threadpool_limits(1, "openmp"):
        yield


def unavailable(reason):
    """CI must not pass by skipping the kernels."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def has_gpu():
    return bool(importlib.util.find_spec("cupy")) and importlib.import_module("cupy").cuda.is_available()


class Device(NamedTuple):
    name: str
    asarray: Callable
    to_host: Callable
    engine: backends.Backend


class StrictBackend(CpuBackend):
    """The CPU engine behind arrays that allow only the standard, and no stray copy to the host."""

    xp = array_api_strict
    device = array_api_strict.Device("device1")

    def enter(self, array):
        assert array.device == self.device
        return np.from_dlpack(array.to_device(array_api_strict.Device("CPU_DEVICE")))

    def leave(self, array):
        return self.xp.asarray(array, device=self.device)


STRICT = StrictBackend()


def numpy_array(array):
    assert isinstance(array, np.ndarray)
    return array


@cache
def host_cuda(folder):
    return CudaBackend(HostRuntime(folder))


def open_device(request, monkeypatch):
    name = request.param
    if name == "strict":
        finder = lambda array: STRICT if isinstance(array, type(array_api_strict.empty(0))) else None  # noqa: E731
        monkeypatch.setattr(backends, "FINDERS", [*backends.FINDERS, finder])
        return Device(name, lambda values: STRICT.leave(np.asarray(values)), STRICT.enter, STRICT)
    if name == "cupy":
        if not has_gpu():
            pytest.skip("there is no GPU with CuPy")
        import cupy

        return Device(name, cupy.asarray, cupy.ndarray.get, backends.device_backend(cupy.empty(0)))
    if name == "host_cuda":
        if not shutil.which("g++"):
            unavailable("running the kernels on the host needs g++")
        engine = host_cuda(request.config.cache.mkdir("kernels"))
        monkeypatch.setattr(backends, "host_backend", lambda: engine)
    return Device(name, np.asarray, numpy_array, backends.host_backend())


@pytest.fixture(params=["numpy", "strict", "host_cuda", "cupy"])
def backend(request, monkeypatch):
    return open_device(request, monkeypatch)


@pytest.fixture(params=["numpy", "host_cuda", "cupy"])
def engine_backend(request, monkeypatch):
    """The back ends with an engine of their own."""
    return open_device(request, monkeypatch)


@pytest.fixture(params=["numpy", "cupy"])
def fast_backend(request, monkeypatch):
    """For large inputs."""
    return open_device(request, monkeypatch)
