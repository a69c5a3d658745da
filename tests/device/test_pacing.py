"""Long jobs are cut into launches that last under a second or so, on a card of any speed."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust._engine.device import costs
from gpuclust._engine.device.cuda import pacing

N_WARPS = 2**20
# A card's multiprocessors and its work in a second, at three operations for each unit and half of its peak rate.
T4_FLOAT32 = 40, 8e12 / 6, False
T4_FLOAT64 = 40, 0.25e12 / 6, True
H100_FLOAT32 = 132, 60e12 / 6, False


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(pacing, "_remembered_work", {})


@pytest.fixture
def durations(monkeypatch):
    """Runs a job on an imagined card with a clock of its own, and gives the seconds of each launch."""
    seconds = []
    monkeypatch.setattr(costs, "time", SimpleNamespace(monotonic=lambda: sum(seconds)))

    def run(card, job_seconds, share_measured=1.0):
        n_multiprocessors, rate, slow = card
        backend = SimpleNamespace(
            device=SimpleNamespace(id=0), n_multiprocessors=n_multiprocessors, synchronize=lambda: None
        )
        seconds.clear()
        done = 0
        for first, end in pacing.paced_launches(backend, "kernel", N_WARPS, job_seconds * rate, slow=slow):
            assert first == done < end
            seconds.append((end - first) / N_WARPS * job_seconds * share_measured)
            done = end
        assert done == N_WARPS
        return list(seconds)

    return run


@pytest.mark.parametrize("card", [T4_FLOAT32, T4_FLOAT64, H100_FLOAT32])
def test_launches_start_small_and_settle_below_a_second(durations, card):
    launches = durations(card, 60)
    assert launches[0] < 0.05
    assert 0.2 <= np.median(launches) <= max(launches) < 1


def test_the_rate_is_remembered(durations):
    assert len(durations(H100_FLOAT32, 0.1)) > 2
    durations(H100_FLOAT32, 1)
    assert len(durations(H100_FLOAT32, 0.1)) == 1


@pytest.mark.parametrize("card", [T4_FLOAT32, T4_FLOAT64, H100_FLOAT32])
def test_a_job_that_skipped_nearly_all_pairs_does_not_mislead_the_next(durations, card):
    durations(card, 1000, share_measured=1e-6)
    assert max(durations(card, 60)) < 1


def test_a_sweep_in_several_launches_gives_the_same_bits(gpu, routes):
    X = gpu.asarray(np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32))
    labels = np.arange(600) % 2
    expected = gpuclust.metrics.silhouette_samples(X, labels).get()
    routes.launch_sweeps_warp_by_warp(gpu.engine)
    assert_array_equal(gpuclust.metrics.silhouette_samples(X, labels).get(), expected)
    assert pacing._remembered_work
