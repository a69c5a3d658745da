"""The exact silhouette."""

from dataclasses import replace
from functools import partial

import numpy as np

import gpuclust
from benchmarks import inputs, peers
from benchmarks.harness import Job, Target, growth, memory_within, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.reference import distances_from, require_close, sample_rows, to_host, tolerance


def score(data, target=None, metric="euclidean", **options):
    def ours(data):
        return gpuclust.metrics.silhouette_score(data.X, data.labels, metric=metric, **options)

    rivals = peers.on(data.device).silhouette(data, metric, **options)
    check = partial(_check_score, metric=metric, **options)
    return Job(with_metric("silhouette", metric, options), data, ours, check, target, rivals)


def per_row(data, target=None, metric="euclidean"):
    """For inputs where one pass is long: unlike the score, this result can be checked without a second."""

    def ours(data):
        return gpuclust.metrics.silhouette_samples(data.X, data.labels, metric=metric)

    check = partial(_check_samples, metric=metric)
    return Job(with_metric("silhouette per row", metric, {}), data, ours, check, target, once=True)


def after_kmeans(data, target):
    """Clusters the rows, and judges the labels that it found."""

    def ours(data):
        labels = gpuclust.KMeans(10, random_state=0).fit_predict(data.X)
        return labels, gpuclust.metrics.silhouette_samples(data.X, labels)

    def check(data, result):
        labels, samples = map(to_host, result)
        _check_samples(replace(data, make=lambda _: (data.host_X, labels)), samples)

    return Job("k-means and silhouette", data, ours, check, target, once=True)


def _check_score(data, result, metric, **options):
    samples = to_host(gpuclust.metrics.silhouette_samples(data.X, data.labels, metric=metric, **options))
    _check_samples(data, samples, metric, **options)
    require_close("the score", result, samples.mean(dtype=np.float64), 0, atol=tolerance(data))


def _check_samples(data, samples, metric="euclidean", **options):
    rows, labels = sample_rows(data), data.host_labels
    sizes, expected = np.bincount(labels), []
    for own, distances in zip(labels[rows], distances_from(data, rows, metric, **options), strict=True):
        sums = np.bincount(labels, distances)
        others = (sizes > 0) & (np.arange(len(sizes)) != own)
        a, b = sums[own] / max(1, sizes[own] - 1), np.min(sums[others] / sizes[others])
        expected.append((b - a) / max(a, b) if sizes[own] > 1 else 0)
    require_close("a row's silhouette", samples[rows], expected, 0, atol=tolerance(data))


def targets(device):
    narrow, wide = inputs.large(device)
    if device.is_gpu:
        yield score(narrow, speedup(2))
        yield score(wide, speedup(2.5))
        return
    for d, dtype, factor in (2, "float32", 30), (16, "float32", 20), (2, "float64", 12), (16, "float64", 8):
        yield score(inputs.blobs(device, 20_000, d, dtype), speedup(factor))
    yield per_row(narrow, memory_within(1000))
    yield from _without_all_pairs(device)


def _without_all_pairs(device):
    """The peers visit every pair, which takes them too long at these sizes, so these are timed alone."""
    yield per_row(inputs.blobs(device, 1_000_000, 2, "float64"))
    yield per_row(inputs.blobs(device, 1_000_000, 3))
    for k in 8, 10_000:
        yield per_row(inputs.blobs(device, 100_000, 16, k=k))
    yield per_row(inputs.blobs(device, 1_000_000, 2, k=1_000))
    for metric in "manhattan", "sqeuclidean":
        yield per_row(inputs.blobs(device, 200_000, 16), metric=metric)
    yield per_row(inputs.blobs(device, 50_000, 384), metric="cosine")
    yield after_kmeans(inputs.blobs(device, 10_000_000, 2), Target("120 s, 4 GB", lambda _: 120, max_bytes=4e9))


def untuned(device):
    for data, metric, options in inputs.untuned(device, 100_000 if device.is_gpu else 10_000):
        yield score(data, speedup(2), metric, **options)


def everywhere(device):
    yield small_call(score(inputs.iris(device)))
    yield on_a_budget(per_row(inputs.blobs(device, 200_000, 16)))
    yield growth(score(inputs.blobs(device, 200_000 if device.is_gpu else 50_000, 16)), 100)
