"""Rows of 32 features or more: the other topics' calls on generated rows, and on real sentence embeddings."""

from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np

from benchmarks import embeddings, inputs
from benchmarks.harness import memory_within, small_call, speedup
from benchmarks.jobs import dbscan, density_peaks, distance, kmeans, kmedoids, linkage, silhouette
from benchmarks.reference import require, to_host


@cache
def sentences(device):
    def make(_):
        X = embeddings.load()
        return X, (X @ X[:20].T).argmax(axis=1)

    return inputs.Input(device, "sentence embeddings", embeddings.COUNT, embeddings.FEATURES, "float32", make)


def _as_the_dense_sweep(job):
    def check(data, result):
        job.check(data, result)
        with (
            mock.patch("gpuclust._engine.sweep.dot_product_bounds.WIDE", ()),
            mock.patch("gpuclust._engine.sweep.pairs.can_prune", return_value=False),
        ):
            expected = job.ours(data)
        same = all(np.array_equal(to_host(a), to_host(b)) for a, b in zip(result, expected, strict=True))
        require(same, "the neighbours differ from those of the dense sweep")

    return replace(job, check=check)


def _in_little_memory(job):
    return replace(job, target=memory_within(2000), peers={}, once=True)


def _against_the_cpu_peers(data):
    target = speedup(2 if data.d <= 128 else 1)
    yield distance.matrix(data, target)
    yield distance.neighbors(data, target)
    yield dbscan.fit(data, None, target)
    yield linkage.against_a_matrix(linkage.tree(data, "ward", target), "ward")
    yield kmedoids.fit(data, target, metric="euclidean")


def targets(device):
    if device.is_gpu:  # DBSCAN and Ward are with their own topics
        medium, large = (inputs.blobs(device, 100_000, d) for d in (128, 768))
        yield distance.matrix(inputs.blobs(device, 30_000, 128), speedup(2))
        yield density_peaks.gaussian(medium, speedup(4))
        yield silhouette.score(medium, speedup(4))
        yield silhouette.score(large, speedup(3))
        yield distance.neighbors(medium, speedup(2))
        yield distance.neighbors(large, speedup(2))
        yield kmeans.iterations(medium, speedup(2))
    else:
        for d, dtype, factor in (128, "float32", 5), (128, "float64", 3), (768, "float32", 2), (768, "float64", 2):
            yield silhouette.score(inputs.blobs(device, 20_000, d, dtype), speedup(factor))
        for d in 128, 768:
            yield from _against_the_cpu_peers(inputs.blobs(device, 10_000, d))
        yield kmeans.iterations(inputs.blobs(device, 30_000, 768), speedup(1))
    real = sentences(device)
    yield _as_the_dense_sweep(distance.neighbors(real, speedup(1), metric="cosine"))
    yield _in_little_memory(linkage.tree(real, "average", metric="cosine"))
    yield _in_little_memory(kmedoids.fit(real, k=20, metric="cosine"))
    yield _in_little_memory(silhouette.score(real, metric="cosine"))


def untuned(device):
    for d, n, factor in (128, 100_000, 2), (768, 30_000, 1):
        many, target = inputs.of_kind(device, "one Gaussian", n, d), speedup(factor)
        yield kmeans.iterations(many, target)
        yield kmeans.defaults(many, target, k=64)
        if device.is_gpu:
            yield silhouette.score(many, target)
            yield distance.neighbors(many, target)
            yield dbscan.fit(many, None, target)
            continue
        for dtype in "float32", "float64":
            yield from _against_the_cpu_peers(inputs.of_kind(device, "one Gaussian", 10_000, d, dtype))


def everywhere(device):
    few = inputs.blobs(device, 150, 128)
    yield small_call(silhouette.score(few))
    yield small_call(distance.neighbors(few))
    yield small_call(kmeans.defaults(few, k=3))
