"""The three back ends of the tests, and whether the GPU is a card, the simulator or missing."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import array_api_strict
import numpy as np
import pytest

from gpuclust._engine.device import backend as backends
from gpuclust._engine.device.cpu.backend import CpuBackend
from tests.support import simulated_gpu


def should_simulate():
    """Whether CuPy is installed on a Linux machine that has no card. This must be known before CuPy is imported."""
    if sys.platform != "linux" or not importlib.util.find_spec("cupy"):
        return False
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) != 0
    except OSError:
        return True


@cache
def has_gpu():
    """Whether CuPy has a device, real or simulated."""
    return bool(importlib.util.find_spec("cupy")) and importlib.import_module("cupy").cuda.is_available()


def has_card():
    return not simulated_gpu.is_active() and has_gpu()


def require_gpu():
    """Skips the test without a device. In CI it fails, because CI must not pass by skipping the kernels."""
    if not has_gpu():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up('the kernels need a card, or the simulator: pip install ".[simulator]"')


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


def open_device(name, monkeypatch):
    if name == "strict":
        monkeypatch.setattr(backends, "FINDERS", [*backends.FINDERS, _find_strict])
        return Device(name, lambda values: STRICT.leave(np.asarray(values)), STRICT.enter, STRICT)
    if name == "cupy":
        require_gpu()
        import cupy

        return Device(name, cupy.asarray, cupy.ndarray.get, backends.device_backend(cupy.empty(0)))
    assert name == "numpy"
    return Device(name, np.asarray, _checked_numpy_array, backends.host_backend())


def _find_strict(array):
    return STRICT if isinstance(array, type(array_api_strict.empty(0))) else None


def _checked_numpy_array(array):
    assert isinstance(array, np.ndarray)
    return array
