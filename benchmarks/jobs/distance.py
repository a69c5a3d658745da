"""The distance matrix and nearest neighbours."""

import numpy as np

import gpuclust
from benchmarks import inputs, peers
from benchmarks.harness import Job, growth, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.reference import distances_from, require, require_close, sample_rows, to_host, tolerance


def matrix(data, target=None):
    def ours(data):
        return gpuclust.distance.pairwise_distances(data.X)

    def check(data, result):
        rows = sample_rows(data)
        require_close("the matrix", result[rows], distances_from(data, rows), tolerance(data))

    return Job("distance matrix", data, ours, check, target, peers.on(data.device).distance_matrix(data))


def neighbors(data, target=None, k=16, metric="euclidean", **options):
    def ours(data):
        return gpuclust.distance.nearest_neighbors(data.X, n_neighbors=k, metric=metric, **options)

    def check(data, result):
        """Through distances only, so that any choice among ties passes."""
        rows = sample_rows(data)
        distances, indices = (to_host(array[rows]) for array in result)
        exact = distances_from(data, rows, metric, **options)
        exact[np.arange(len(rows)), rows] = np.inf
        nearest = np.sort(np.partition(exact, k - 1, axis=1)[:, :k], axis=1)
        # Unit rows are rounded, which moves a chord by eps; the reference subtracts from 1.
        limits = tolerance(data), (2 * np.finfo(distances.dtype).eps * np.sqrt(nearest) + 2e-15) * (metric == "cosine")
        require_close("a neighbour's distance", distances, nearest, *limits)
        require_close("the distance at an index", np.take_along_axis(exact, indices, axis=1), nearest, *limits)
        require(all(len(set(row)) == k for row in indices), "a neighbour is listed twice")

    rivals = peers.on(data.device).neighbors(data, k, metric, **options)
    return Job(with_metric(f"{k:,} neighbours", metric, options), data, ours, check, target, rivals)


def targets(device):
    if device.is_gpu:
        narrow, wide = inputs.large(device)
        yield matrix(inputs.blobs(device, 30_000, 2), speedup(4))
        yield matrix(inputs.blobs(device, 30_000, 16), speedup(2.5))
        yield neighbors(narrow, speedup(50))
        yield neighbors(wide, speedup(2.5))
        return
    for dtype in "float32", "float64":
        yield matrix(inputs.blobs(device, 10_000, 2, dtype), speedup(2))
        yield matrix(inputs.blobs(device, 10_000, 16, dtype), speedup(2))
    yield neighbors(inputs.blobs(device, 200_000, 2), speedup(2))
    yield neighbors(inputs.blobs(device, 20_000, 16), speedup(2))


def untuned(device):
    n = 100_000 if device.is_gpu else 10_000
    for data, metric, options in inputs.untuned(device, n):
        yield neighbors(data, speedup(2), metric=metric, **options)
    for k in 100, 1000:
        yield neighbors(inputs.blobs(device, n, 16), speedup(2), k)


def everywhere(device):
    yield small_call(matrix(inputs.iris(device)))
    yield small_call(neighbors(inputs.iris(device)))
    yield on_a_budget(neighbors(inputs.blobs(device, 200_000, 16)))
    yield growth(neighbors(inputs.blobs(device, 1_000_000, 2)), 15)
