"""OPTICS and HDBSCAN."""

from dataclasses import replace

import numpy as np
import sklearn.cluster

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, growth, memory_within, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.jobs.linkage import awkward, within
from benchmarks.reference import distances_from, require, require_close, sample_rows, to_host, tolerance

MIN_SAMPLES = 10
SKLEARN_ROWS = 10_000
"""Up to here, scikit-learn is timed too."""


def optics(data, target=None, metric="euclidean", **options):
    settings = {"min_samples": MIN_SAMPLES, "metric": metric, "metric_params": options or None}

    def check(data, model):
        """No sampled row offers a later one a step shorter than any that was taken in between."""
        order, cores, reach = map(to_host, (model.ordering_, model.core_distances_, model.reachability_))
        require(np.array_equal(np.sort(order), np.arange(data.n)), "the ordering is not a permutation")
        rows, slack, places = sample_rows(data), tolerance(data), np.argsort(order)
        for row, line in zip(rows, distances_from(data, rows, metric, **options), strict=True):
            require_close(
                "a core distance", cores[row], np.partition(line, MIN_SAMPLES - 1)[MIN_SAMPLES - 1], slack, 1e-7
            )
            later, source = order[places[row] + 1 :], int(model.predecessor_[row])
            offered = np.maximum(line[later], cores[row]) * (1 + slack) + 1e-7
            require((np.maximum.accumulate(reach[later]) <= offered).all(), "a shorter step was missed")
            if source >= 0:
                require_close("a reachability", reach[row], max(line[source], cores[source]), slack, 1e-7)

    peers = {}
    if data.n <= SKLEARN_ROWS:
        peers["sklearn"] = lambda data: sklearn.cluster.OPTICS(**settings).fit(data.host_X)
    name = with_metric("OPTICS", metric, options)
    return Job(name, data, lambda data: gpuclust.OPTICS(**settings).fit(data.X), check, target, peers)


def _fast_hdbscan(data):
    import fast_hdbscan

    return fast_hdbscan.HDBSCAN(min_cluster_size=MIN_SAMPLES, min_samples=MIN_SAMPLES).fit(data.host_X)


def hdbscan(data, target=None, metric="euclidean", **options):
    settings = {"min_cluster_size": MIN_SAMPLES, "metric": metric, "metric_params": options or None}

    def check(data, model):
        """At several radii, the tree has the sampled core rows, and joins them to all core rows within reach."""
        rows, slack = sample_rows(data), tolerance(data)
        distances = distances_from(data, rows, metric, **options)
        cores = np.partition(distances, MIN_SAMPLES - 1)[:, MIN_SAMPLES - 1]
        for radius in np.quantile(cores, [0.2, 0.5, 0.9]) * 1.01 + 1e-6:
            labels = to_host(model.dbscan_clustering(radius, 2))
            require((cores[labels[rows] >= 0] < radius * (1 + slack)).all(), "a row joined below its core distance")
            near = (distances < radius * (1 - slack)) & (labels >= 0) & (cores < radius * (1 - slack))[:, None]
            require((labels == labels[rows, None])[near].all(), "a shorter edge was missed")

    peers = {}
    if metric == "euclidean" and not data.device.is_gpu:
        peers["fast_hdbscan"] = _fast_hdbscan
    if data.n <= SKLEARN_ROWS:
        peers["sklearn"] = lambda data: sklearn.cluster.HDBSCAN(copy=True, **settings).fit(data.host_X)
    name = with_metric("HDBSCAN", metric, options)
    return Job(name, data, lambda data: gpuclust.HDBSCAN(**settings).fit(data.X), check, target, peers)


def targets(device):
    if device.is_gpu:
        yield hdbscan(inputs.blobs(device, 1_000_000, 3), within(2.607 / 4, "4x cuhc's recorded 2.6 s"))
        yield hdbscan(inputs.blobs(device, 200_000, 16), within(0.52 / 3, "3x cuhc's recorded 0.52 s"))
        yield optics(inputs.blobs(device, 1_000_000, 3), memory_within(2000))
    else:
        yield optics(inputs.blobs(device, 10_000, 16), speedup(50))
        yield hdbscan(inputs.blobs(device, 200_000, 3), speedup(2))
        yield hdbscan(inputs.blobs(device, 50_000, 16), speedup(2))
    for data in awkward(device):
        yield replace(hdbscan(data, within(5)), peers={})
        yield replace(optics(data, within(5)), peers={})


def untuned(device):
    for data, metric, options in inputs.untuned(device, SKLEARN_ROWS):
        yield hdbscan(data, speedup(2), metric, **options)
    for data, metric, options in inputs.untuned(device, 2_000):
        yield optics(data, speedup(2), metric, **options)


def everywhere(device):
    yield small_call(hdbscan(inputs.iris(device)))
    yield small_call(optics(inputs.iris(device)))
    yield on_a_budget(hdbscan(inputs.blobs(device, 200_000, 16)))
    yield growth(hdbscan(inputs.blobs(device, 1_000_000, 3)), 15)
