"""A cluster of two worker processes, and a record of what passes through its scheduler."""

import time
from contextlib import contextmanager

import distributed
import numpy as np
import pytest

import gpuclust
from gpuclust._engine.dask import cost_model
from gpuclust._engine.sweep import remote


class Traffic(distributed.SchedulerPlugin):
    """``on_start`` is called with the address of the worker whenever a piece starts."""

    name = "traffic"

    def __init__(self, scheduler, on_start):
        self.scheduler = scheduler
        self.on_start = on_start
        self.pieces = []  # The address of the worker of each piece.
        self.returned = []  # The bytes of each piece's result.
        self.uploads = []  # The bytes of each chunk of data that the client sent.

    @property
    def workers(self):
        return set(self.pieces)

    def transition(self, key, start, finish, *args, **kwargs):
        task = self.scheduler.tasks.get(key)
        if str(key).startswith("gpuclust_data") and finish == "memory":
            self.uploads.append(task.nbytes)
        elif str(key).startswith("gpuclust_piece") and finish == "memory":
            self.returned.append(task.nbytes)
        elif str(key).startswith("gpuclust_piece") and finish == "processing":
            self.pieces.append(task.processing_on.address)
            self.on_start(self.pieces[-1])


@pytest.fixture(scope="package")
def client():
    """Each worker has one thread. They listen on the loopback address only, and there is no dashboard."""
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def narrow_worker(client):
    """Adds a third worker for the length of a test. It compiles for a processor without AVX-512."""
    cluster = client.cluster
    options = cluster.new_spec["options"] | {
        "nthreads": 2,
        "env": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    }
    cluster.worker_spec["narrow"] = cluster.new_spec | {"options": options}
    cluster.scale(3)
    client.wait_for_workers(3)
    yield
    del cluster.worker_spec["narrow"]
    cluster.scale(2)
    deadline = time.monotonic() + 60
    while len(client.nthreads()) > 2:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def remotely(client, monkeypatch):
    """Gives a block in which jobs of ``from_seconds`` or more leave this process. None keeps the real costs.

    After the block the workers must hold nothing.
    """

    @contextmanager
    def block(on_start=lambda worker: None, from_seconds=1e-9):
        scheduler = client.cluster.scheduler
        traffic = Traffic(scheduler, on_start)
        scheduler.add_plugin(traffic)
        try:
            with monkeypatch.context() as patch, gpuclust.config_context(client=client, n_threads=1):
                if from_seconds is not None:
                    patch.setattr(cost_model, "LATENCY", from_seconds / 4)
                    patch.setattr(cost_model, "BANDWIDTH", np.inf)
                    patch.setattr(remote, "BATCH_SECONDS", from_seconds)
                yield traffic
        finally:
            scheduler.remove_plugin(traffic.name)
        wait_until_empty(client)

    client.wait_for_workers(2)
    return block


def wait_until_empty(client):
    deadline = time.monotonic() + 60
    while any((held := client.run(lambda dask_worker: list(dask_worker.state.tasks))).values()):
        assert time.monotonic() < deadline, held
        time.sleep(0.01)
