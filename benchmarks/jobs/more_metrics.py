"""Spearman's distance, periodic boxes, and Euclidean distance with gaps."""

from functools import cache

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata
from sklearn.metrics.pairwise import nan_euclidean_distances

from benchmarks import inputs
from benchmarks.harness import Job, speedup
from benchmarks.inputs import Input
from benchmarks.reference import require_close, sample_rows, to_host, tolerance
from gpuclust.distance import nearest_neighbors, pairwise_distances

SIDE = 10.0


@cache
def in_a_box(device, n):
    return Input(device, "box", n, 3, "float64", lambda rng: (rng.uniform(0, SIDE, (n, 3)), np.arange(n) % 10))


@cache
def with_gaps(device, n, d):
    """Every column but the first has one gap in ten."""

    def make(rng):
        is_gap = rng.random((n, d)) < 0.1 * (np.arange(d) > 0)
        return np.where(is_gap, np.nan, rng.normal(size=(n, d))), np.arange(n) % 10

    return Input(device, "gaps", n, d, "float64", make)


def _matrix_job(metric, data, peer_name, peer, target):
    def check(data, D):
        rows = sample_rows(data)
        expected = peer(data.host_X[rows].astype(np.float64), data.host_X.astype(np.float64))
        require_close("the matrix", D[data.device.asarray(rows)], expected, tolerance(data), 1e-6)

    peers = {} if data.device.is_gpu else {peer_name: lambda data: peer(data.X, data.X)}
    name = f"distance matrix, {metric}"
    return Job(name, data, lambda data: pairwise_distances(data.X, metric=metric), check, target, peers)


def _spearman_by_product(X, Y):
    """This is quicker than SciPy's ``spearmanr``, which also works out p-values."""

    def unit_ranks(rows):
        ranks = rankdata(rows, axis=1) - (rows.shape[1] + 1) / 2
        return ranks / np.linalg.norm(ranks, axis=1, keepdims=True)

    first = unit_ranks(X)
    products = first @ (first if Y is X else unit_ranks(Y)).T
    return np.subtract(1, products, out=products)


def periodic_neighbors(data, target, k=16):
    def ours(data):
        return nearest_neighbors(data.X, n_neighbors=k, metric="periodic", period=SIDE)

    def by_scipy(data, rows=slice(None)):
        return KDTree(data.host_X, boxsize=SIDE).query(data.host_X[rows], k + 1, workers=-1)

    def check(data, result):
        rows = sample_rows(data)
        require_close("a distance", to_host(result[0])[rows], by_scipy(data, rows)[0][:, 1:], tolerance(data))

    return Job(
        f"{k} neighbours, periodic", data, ours, check, target, {} if data.device.is_gpu else {"SciPy": by_scipy}
    )


def untuned(device):
    target = None if device.is_gpu else speedup(2)
    yield periodic_neighbors(in_a_box(device, 200_000), target)
    yield _matrix_job("spearman", inputs.blobs(device, 5000, 64, "float64"), "NumPy", _spearman_by_product, target)
    yield _matrix_job("nan_euclidean", with_gaps(device, 5000, 16), "scikit-learn", nan_euclidean_distances, target)
