"""Two one-thread Dask workers against one, on calls that take one worker about 20 s; and `predict` out of core.

On a GPU the workers are dask-cuda's, one to a card, so those jobs need two cards.
"""

from functools import cache, partial

import numpy as np

import gpuclust
from benchmarks import inputs
from benchmarks.harness import REHEARSAL_ROWS, Job, speedup
from benchmarks.jobs import density_peaks, kmedoids, silhouette
from benchmarks.reference import require

K = 10
WORKER_BYTES = 800_000_000
ALL_ROWS, CHUNK_ROWS = 100_000_000, 250_000
"""With 16 features that is four times what two workers may hold."""


def _client(*args, **options):
    from benchmarks.cluster import local_client  # It needs Dask, which the other jobs do not.

    return local_client(*args, **options)


def on_two_workers(job):
    """The client has one thread too, so that the part which stays with it counts in full."""

    @cache
    def warm_client(n_workers):
        client = _client(n_workers, job.data.device.is_gpu)
        with gpuclust.config_context(client=client, n_threads=1):
            job.ours(job.data.head(2 * REHEARSAL_ROWS))
        return client

    def run(data, n_workers):
        with gpuclust.config_context(client=warm_client(n_workers), n_threads=1):
            return job.ours(data)

    name = f"{job.name}, two workers"
    ours = partial(run, n_workers=2)
    baselines = {"one worker": partial(run, n_workers=1)}
    return Job(name, job.data, ours, job.check, speedup(1.7), baselines=baselines, once=True, in_process=False)


def out_of_core(sample):
    """Random rows that are made a chunk at a time; the labels are only counted."""

    def rows_and_model():
        import dask.array as da

        rows = da.random.default_rng(0).random((ALL_ROWS, sample.d), np.float32, chunks=(CHUNK_ROWS, -1)) * 20 - 10
        return rows, gpuclust.KMedoids(K).fit(sample.X)

    def ours(_):
        (rows, model), client = rows_and_model(), _client(2, memory_limit=WORKER_BYTES)
        before = client.nthreads()
        counts = np.bincount(model.predict(rows), minlength=K).compute(scheduler=client)
        return counts, client.nthreads() == before

    def check(_, result):
        (counts, same_workers), (rows, model) = result, rows_and_model()
        require(same_workers, "a worker was restarted")
        require(counts.sum() == len(rows), f"{counts.sum():,} of {len(rows):,} rows have a label")
        shares = np.bincount(model.predict(rows[:CHUNK_ROWS].compute()), minlength=K) / CHUNK_ROWS
        require(np.allclose(counts / len(rows), shares, atol=0.005), "the labels are not shared out as in one chunk")

    name = f"predict on {4 * ALL_ROWS * sample.d / 1e9:g} GB, two workers of {WORKER_BYTES / 1e9:g} GB"
    return Job(name, sample, ours, check, once=True, in_process=False)


def workers(device):
    scale = 80 if device.is_gpu else 1
    yield on_two_workers(silhouette.per_row(inputs.blobs(device, 210_000 * scale, 16)))
    yield on_two_workers(density_peaks.gaussian(inputs.untuned(device, 120_000 * scale)[0][0]))
    yield on_two_workers(kmedoids.fit(inputs.blobs(device, 65_000 * scale, 16), k=K))
    if not device.is_gpu:
        yield out_of_core(inputs.blobs(device, 2_000, 16))
