"""DBSCAN. The peers do less: flashlib caps each row's neighbours, and the `dbscan` package numbers clusters freely."""

from functools import cache, partial

import numpy as np

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, growth, memory_within, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.reference import distances_from, require, sample_rows, to_host, tolerance

MIN_SAMPLES = 10


def fit(data, eps, target=None, metric="euclidean", **options):
    """`eps` is a number, or None for one at which about half of the rows are core."""

    @cache
    def radius():
        if eps is not None:
            return eps
        distances = np.sort(distances_from(data, sample_rows(data), metric, **options))
        return max(float(np.median(distances[:, MIN_SAMPLES - 1])), 1e-3) * (1 + 10 * tolerance(data))

    def ours(data):
        return gpuclust.DBSCAN(radius(), min_samples=MIN_SAMPLES, metric=metric, metric_params=options).fit(data.X)

    name = with_metric("DBSCAN" if eps is None else f"DBSCAN eps={eps:g}", metric, options)
    check = partial(_check, metric=metric, **options)
    return Job(name, data, ours, check, target, _peers(data, radius, metric, options))


def _peers(data, radius, metric, options):
    def flashlib(data):
        from flashlib import flash_dbscan

        return flash_dbscan(data.torch_X, radius(), MIN_SAMPLES)

    def package(data):
        import dbscan

        return dbscan.DBSCAN(data.host_X.astype(np.float64, copy=False), radius(), MIN_SAMPLES)

    def sklearn(data):
        from sklearn.cluster import DBSCAN

        return DBSCAN(radius(), min_samples=MIN_SAMPLES, metric=metric, n_jobs=-1, **options).fit(data.host_X)

    if data.device.is_gpu:
        return {"flashlib": flashlib} if metric == "euclidean" else {}
    peers = {"sklearn": sklearn} if data.n <= 200_000 else {}  # it stores every neighbourhood
    return peers | ({"dbscan": package} if metric == "euclidean" and 2 <= data.d <= 5 else {})


def _check(data, model, metric, **options):
    """The definition on a sample of rows, but for those with a distance within rounding of eps."""
    labels, rows, is_core = to_host(model.labels_), sample_rows(data), np.zeros(data.n, bool)
    is_core[to_host(model.core_sample_indices_)] = True
    for row, distances in zip(rows, distances_from(data, rows, metric, **options), strict=True):
        if np.isclose(distances, model.eps, rtol=tolerance(data) / 10, atol=0).any():
            continue
        near = distances <= model.eps
        reached = labels[near & is_core]
        require(is_core[row] == (near.sum() >= MIN_SAMPLES), f"row {row} is wrongly core or not")
        require(labels[row] == (reached.min() if len(reached) else -1), f"row {row} has the wrong label")
        require(not is_core[row] or (reached == labels[row]).all(), f"the cluster of row {row} is split")


def targets(device):
    narrow, wide = inputs.large(device)
    if device.is_gpu:
        yield fit(narrow, 0.03, speedup(2))
        yield fit(wide, 3, speedup(2))
        yield fit(inputs.blobs(device, 100_000, 128), 13, speedup(2))
        yield fit(inputs.blobs(device, 100_000, 768), 36.2, speedup(2))
    else:
        yield fit(inputs.blobs(device, 200_000, 2, "float64"), 0.07, speedup(3))
        for kind, eps in ("skewed sizes", 0.07), ("skewed sizes", 0.3), ("offset 1e4", 0.03):
            yield fit(inputs.of_kind(device, kind, 200_000, 2, "float64"), eps, speedup(3))
    everything = fit(narrow, 100)
    yield Job(everything.name, narrow, everything.ours, everything.check, memory_within(1000))


def untuned(device):
    for data, metric, options in inputs.untuned(device, 100_000 if device.is_gpu else 10_000):
        yield fit(data, None, speedup(2), metric, **options)


def everywhere(device):
    yield small_call(fit(inputs.iris(device), 0.8))
    yield on_a_budget(fit(inputs.blobs(device, 200_000, 16), 3))
    yield growth(fit(inputs.blobs(device, 1_000_000, 2), 0.03), 100)
