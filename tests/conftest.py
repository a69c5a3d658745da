"""The fixtures that run a test on each back end, and the settings of a test process."""

import gc
import os
import sys

import pytest
from threadpoolctl import threadpool_limits

from tests.support.devices import open_device
from tests.support.routes import Routes
from tests.support.simulation import device_of

os.environ["MPLBACKEND"] = "agg"  # no test opens a window


def pytest_collection_finish():
    """Numba's compiler sets off many collections, and each would walk through all the modules and tests."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session", autouse=True)
def peers_on_one_thread():
    """scikit-learn's idle threads spin, and take the cores from the other test processes."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.fixture(params=["numpy", "strict", "cupy"])
def backend(request, monkeypatch):
    return open_device(request.param, monkeypatch)


@pytest.fixture(params=["numpy", "cupy"])
def engine_backend(request, monkeypatch):
    """The back ends with an engine of their own."""
    return open_device(request.param, monkeypatch)


@pytest.fixture(params=["numpy", "cupy"])
def fast_backend(request, monkeypatch):
    """For large inputs."""
    return open_device(request.param, monkeypatch)


@pytest.fixture(params=["cupy"])
def gpu(request, monkeypatch):
    """For a test of the CUDA path alone."""
    return open_device(request.param, monkeypatch)


@pytest.fixture
def routes(request, monkeypatch):
    """Forces a route of the engine on small input, as in ``routes.prune()``."""
    return Routes(monkeypatch, on_gpu=device_of(request.node) == "cupy")
