"""A pytest plugin that decides which CuPy tests run on the simulated GPU, and how.

The simulator is thousands of times slower than a card, and all CuPy cases together would take it over an hour. So by
default it runs one case of every test function, and every case of those marked ``kernels``. On a card all cases run.
"""

import sys
import zlib
from collections import defaultdict

import pytest

from tests.support import simulated_gpu
from tests.support.devices import should_simulate

DEVICE_FIXTURES = ("backend", "engine_backend", "fast_backend", "gpu")
INSTRUCTION_LIMIT = 200_000_000
"""The warp instructions that one test may execute, which take the simulator about ten seconds.

A test that needs more is too large for it, or its kernel never ends.
"""


def pytest_addoption(parser):
    parser.addoption(
        "--simulate",
        choices=("sample", "all"),
        help="which CuPy cases run on the simulated GPU: one of each test and all that are marked `kernels`, or all. "
        "The default is `all` with -k, and otherwise `sample`.",
    )


def pytest_configure():
    if should_simulate():
        simulated_gpu.activate()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not simulated_gpu.is_active():
        return
    cases_of_test = defaultdict(list)
    for item in items:
        marker = item.get_closest_marker("needs_card")
        if marker and device_of(item) in ("cupy", None):
            item.add_marker(pytest.mark.skip(reason=f"needs a card: {marker.args[0]}"))
        elif device_of(item) == "cupy" and not item.get_closest_marker("kernels"):
            cases_of_test[item.path, item.originalname].append(item)

    choice = config.getoption("simulate") or ("all" if config.getoption("keyword") else "sample")
    if choice == "sample":
        # The first case is often the trivial one and the last the largest, so a hash chooses.
        left_out = {item for cases in cases_of_test.values() for item in sorted(cases, key=_hash_of)[1:]}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def own_schedule(request):
    """Gives each test its own order of blocks and warps, so that a race shows again when the test is run alone."""
    if not (simulated_gpu.is_active() and (device_of(request.node) == "cupy" or "cupy" in sys.modules)):
        yield
        return
    from tests.support.simulated_gpu import native

    native.restart(_hash_of(request.node), INSTRUCTION_LIMIT)
    yield
    native.restart()


def device_of(item):
    """The name of the back end that a test case runs on, or None if it takes none of the fixtures."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return next((parameters[name] for name in DEVICE_FIXTURES if name in parameters), None)


def _hash_of(item):
    return zlib.crc32(item.name.encode())
