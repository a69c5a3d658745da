"""A second card, a card that other programs have mostly taken, and allocators other than CuPy's own."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage

import gpuclust
from tests.support import dense, simulated_gpu
from tests.support.cases import each_case, points

MB = 2**20
X = points(100)

only_simulated = pytest.mark.skipif(not simulated_gpu.is_active(), reason="it would starve other users of a real card")


@contextmanager
def leaving_free(n_bytes):
    """Other programs take all the rest of the card."""
    import cupy

    from tests.support.simulated_gpu.native import library

    taken = cupy.cuda.runtime.memGetInfo()[0] - n_bytes
    library.simulator_occupy(taken)
    try:
        yield
    finally:
        library.simulator_occupy(-taken)


class Arena:
    """Like RMM's pool, it takes its memory from the driver once. It is only asked for one piece at a time."""

    def __init__(self, cupy, n_bytes):
        self.memory = cupy.cuda.alloc(n_bytes)
        self.n_bytes = n_bytes

    def allocate(self, n_bytes):
        if n_bytes > self.n_bytes:
            raise MemoryError("the arena is full")
        return self.memory + 0


@pytest.mark.kernels
@each_case()
def test_the_second_card_serves_its_arrays_while_the_first_is_current(gpu, case):
    cupy = gpu.engine.np
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is only one card")
    expected = case.run(gpu.asarray(X))
    with cupy.cuda.Device(1):
        formed = case.form(cupy.asarray(X), 1)
    np.testing.assert_equal(case.run_formed(formed), expected)
    assert cupy.cuda.Device().id == 0


@only_simulated
def test_the_default_budget_is_an_eighth_of_the_card_while_half_is_free(gpu):
    total = gpu.engine.total_memory()
    with leaving_free(total // 2):
        assert gpu.engine.budget() == total // 8
    with leaving_free(total // 100):
        assert total // 800 <= gpu.engine.budget() <= total // 400
        with gpuclust.config_context(memory=total // 2):
            assert gpu.engine.budget() == total // 2


@only_simulated
def test_the_budget_stays_the_same_throughout_a_call(gpu):
    with gpu.engine.activated():
        at_first = gpu.engine.budget()
        with leaving_free(16 * MB), gpu.engine.activated():
            assert gpu.engine.budget() == at_first


@only_simulated
def test_work_space_that_would_not_fit_a_mostly_taken_card_is_done_without(gpu):
    """With room to spare, average linkage would measure all pairs of these rows at once, into 20 MB."""
    rows = points(1600)
    eighth_of_the_card = gpu.engine.budget()
    with leaving_free(20 * MB):
        with gpuclust.config_context(memory=eighth_of_the_card), pytest.raises(Exception, match="memory"):
            gpuclust.hierarchy.linkage(gpu.asarray(rows), "average")
        found = gpuclust.hierarchy.linkage(gpu.asarray(rows), "average")
    assert_allclose(found.get(), linkage(rows, "average"), rtol=dense.TOLERANCE[np.float64])


@only_simulated
def test_a_result_that_a_mostly_taken_card_cannot_hold_is_refused_with_its_size(gpu):
    with leaving_free(64 * MB):
        with pytest.raises(MemoryError, match=r"0\.2 GiB"):
            gpuclust.distance.pairwise_distances(gpu.asarray(points(5000)))
        assert_array_equal(gpuclust.DBSCAN().fit_predict(gpu.asarray(X)).get(), gpuclust.DBSCAN().fit_predict(X))


@only_simulated
def test_room_is_asked_of_an_allocator_that_holds_the_card(gpu):
    cupy = gpu.engine.np
    arena = Arena(cupy, 8 * MB)
    with leaving_free(MB):
        assert not gpu.engine.has_room(4 * MB)
        with cupy.cuda.using_allocator(arena.allocate):
            assert gpu.engine.has_room(4 * MB)
            assert not gpu.engine.has_room(16 * MB)


def test_the_limit_of_the_pool_in_use_counts_as_the_size_of_the_card(gpu):
    cupy = gpu.engine.np
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(64 * MB)
    with cupy.cuda.using_allocator(pool.malloc):
        assert gpu.engine.budget() == 8 * MB
        assert gpu.engine.has_room(32 * MB)
        assert not gpu.engine.has_room(65 * MB)
    assert gpu.engine.total_memory() > 64 * MB
