"""Gives a public call the workers of the ``client`` setting."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from gpuclust import _config
from gpuclust._engine.sweep.remote import WORKERS, Workers


@contextmanager
def workers_of_client() -> Iterator[None]:
    """Surrounds a public call, and frees what the call left on the cluster when it ends."""
    client = _config.current().client
    if client is None:
        with _using(None):
            yield
        return
    from gpuclust._engine.dask.batches import fill_batches
    from gpuclust._engine.dask.cluster import Cluster
    from gpuclust._engine.dask.sweeps import run_sweep

    cluster = Cluster(client)
    with closing(cluster), _using(Workers(partial(run_sweep, cluster), partial(fill_batches, cluster))):
        yield


@contextmanager
def _using(workers: Workers | None) -> Iterator[None]:
    token = WORKERS.set(workers)
    try:
        yield
    finally:
        WORKERS.reset(token)
