"""Precomputed matrices. The matrix is made beforehand, and each result is checked against the call on the rows."""

from functools import lru_cache

import numpy as np
import sklearn.cluster
import sklearn.metrics

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, speedup
from benchmarks.reference import require_close, to_host

GIVEN = {"metric": "precomputed"}


@lru_cache(maxsize=1)
def _matrix(data, condensed=False):
    square = gpuclust.distance.pairwise_distances(data.X)
    return square[data.device.asarray(np.triu(np.ones(square.shape, bool), 1))] if condensed else square


def _job(name, data, call, peers, condensed=False):
    """``call(data, X, **settings)`` and the peers return the numbers to compare."""

    def check(data, result):
        require_close(name, result, to_host(call(data, data.X)), 1e-9)

    def on_matrix(function):
        return lambda data: function(data, _matrix(data, condensed), **GIVEN)

    peers = {} if data.device.is_gpu else {label: on_matrix(peer) for label, peer in peers.items()}
    return Job(f"{name}, precomputed", data, on_matrix(call), check, speedup(2), peers)


def _fasterpam(data, matrix, metric):
    import kmedoids

    return kmedoids.fasterpam(matrix, 10, random_state=0)


def _fastcluster(matrix, method):
    import fastcluster

    return fastcluster.linkage(matrix, method)


def untuned(device):
    data = inputs.blobs(device, 30_000 if device.is_gpu else 8_000, 16, "float64")

    def silhouette(module):
        return lambda data, X, **given: np.array([module.silhouette_score(X, data.labels, **given)])

    def labels(estimator, **settings):
        return lambda data, X, **given: estimator(**settings, **given).fit(X).labels_

    yield _job("silhouette", data, silhouette(gpuclust.metrics), {"sklearn": silhouette(sklearn.metrics)})
    yield _job("PAM", data, labels(gpuclust.KMedoids, n_clusters=10), {"kmedoids": _fasterpam})
    for name, settings in ("DBSCAN", {"eps": 4}), ("HDBSCAN", {"copy": True}):
        ours, theirs = (labels(getattr(module, name), **settings) for module in (gpuclust, sklearn.cluster))
        yield _job(name, data, ours, {"sklearn": theirs})
    for method in "single", "average", "ward":
        yield _job(
            f"{method} linkage",
            data,
            lambda data, X, method=method, **given: gpuclust.hierarchy.linkage(X, method, **given)[:, 2],
            {"fastcluster": lambda data, X, method=method, **given: _fastcluster(X, method)},
            condensed=True,
        )
