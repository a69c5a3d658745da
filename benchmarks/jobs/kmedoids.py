"""k-medoids. No peer runs on a GPU, so the peer is the `kmedoids` package on the host's cores for both devices."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from sklearn.metrics import pairwise_distances

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, growth, memory_within, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.reference import distances_from, require, require_close, sample_rows, to_host, tolerance


@cache
def age_and_income(device, n):
    """Unscaled, so that the rows lie almost on a line, along which the medoids creep in a hundred swaps."""

    def make(rng):
        return np.c_[rng.integers(18, 90, n), rng.lognormal(10.5, 0.6, n).round(2)], np.zeros(n, np.int64)

    return inputs.Input(device, "age and income", n, 2, "float64", make)


def fit(data, target=None, k=10, metric="manhattan", method="pam", **options):
    init = "random" if method in ("fasterpam", "randomized") else "build"

    def ours(data):
        model = gpuclust.KMedoids(k, method=method, init=init, random_state=0, metric=metric, metric_params=options)
        return model.fit(data.X)

    def fasterpam(data):
        import kmedoids

        matrix = pairwise_distances(data.host_X, metric=metric, n_jobs=-1, **options)
        return kmedoids.fasterpam(matrix, k, random_state=0)

    name = with_metric(f"k-medoids {method}, k = {k}", metric, options)
    check = partial(_check, metric=metric, **options)
    return Job(name, data, ours, check, target, {"kmedoids FasterPAM and its matrix": fasterpam})


def alone(job):
    """For inputs whose matrix the peer could not hold."""
    return replace(job, peers={}, once=True)


def _check(data, model, metric, **options):
    """Labels and cost belong to the medoids, and swapping in a sampled row or a medoid's neighbour gains nothing."""
    to_medoids = distances_from(data, to_host(model.medoid_indices_), metric, **options)
    labels, nearest = to_host(model.labels_), to_medoids.min(axis=0)
    require_close(
        "the distance to a row's medoid", to_medoids[labels, np.arange(data.n)], nearest, tolerance(data), 1e-6
    )
    require_close("the cost", model.inertia_, nearest.sum(), tolerance(data))
    if model.method == "clara":
        return
    second = np.partition(to_medoids, 1, axis=0)[1]
    neighbors = np.argpartition(to_medoids[:10], 3, axis=1)[:, :4].ravel()
    for distances in distances_from(data, np.r_[sample_rows(data), neighbors], metric, **options):
        kept = np.minimum(distances, nearest)
        cost = kept.sum() + np.bincount(labels, np.minimum(distances, second) - kept).min()
        require(cost > nearest.sum() * (1 - tolerance(data) / 100), f"a swap lowers the cost to {cost}")


def targets(device):
    if device.is_gpu:
        yield fit(inputs.blobs(device, 20_000, 16), speedup(200))
        yield alone(fit(inputs.blobs(device, 1_000_000, 16), memory_within(2000)))
    else:
        yield fit(inputs.blobs(device, 10_000, 16), speedup(4))
        yield fit(inputs.blobs(device, 10_000, 16), speedup(1), k=100)
        yield alone(fit(inputs.blobs(device, 100_000, 16), memory_within(1000)))
        for d in 2, 3:
            yield alone(fit(inputs.blobs(device, 100_000, d), metric="euclidean"))
    yield alone(fit(inputs.blobs(device, 10_000_000, 2), memory_within(1000), method="clara"))


def untuned(device):
    n = 20_000 if device.is_gpu else 10_000
    for data, metric, options in inputs.untuned(device, n):
        yield fit(data, speedup(2), metric=metric, **options)
    yield fit(inputs.blobs(device, n, 2), speedup(2), metric="euclidean")
    yield fit(age_and_income(device, 2 * n), speedup(2), metric="euclidean")
    yield fit(inputs.blobs(device, n, 768, "float64"), speedup(2), k=100, metric="euclidean")
    yield fit(inputs.blobs(device, n, 16), speedup(2), k=1000)
    for k in 10, 100:
        yield fit(inputs.blobs(device, n, 16), speedup(2), k, method="fasterpam")
    yield fit(inputs.blobs(device, n, 16), method="randomized")


def everywhere(device):
    yield small_call(fit(inputs.iris(device), k=3))
    yield small_call(fit(inputs.iris(device), k=8))
    yield on_a_budget(fit(inputs.blobs(device, 200_000, 16)))
    yield growth(fit(inputs.blobs(device, 200_000 if device.is_gpu else 50_000, 16)), 100)
