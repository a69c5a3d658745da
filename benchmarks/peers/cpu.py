"""CPU peers, on every core where they can use more than one."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors

MINKOWSKI_POWERS = {"euclidean": 2, "manhattan": 1}


def distance_matrix(data):
    return {
        "sklearn": lambda data: metrics.pairwise_distances(data.X),
        "sklearn, n_jobs": lambda data: metrics.pairwise_distances(data.X, n_jobs=-1),
        "scipy cdist": lambda data: cdist(data.X, data.X),
    }


def neighbors(data, k, metric, **options):
    search = NearestNeighbors(n_neighbors=k, metric=metric, n_jobs=-1, **options)
    peers = {"sklearn": lambda data: search.fit(data.X).kneighbors()}
    if power := options.get("p", MINKOWSKI_POWERS.get(metric)):
        peers["scipy cKDTree"] = lambda data: cKDTree(data.X).query(data.X, k + 1, p=power, workers=-1)
    return peers


def density_peaks(data, metric, **options):
    def pydpc(data):
        """The cut-off, rho and delta, without labels. It needs float64, and a matrix for any other metric."""
        from pydpc import Cluster

        matrix = None
        if metric != "euclidean":
            matrix = metrics.pairwise_distances(data.X, metric=metric, n_jobs=-1, **options)
            matrix = np.ascontiguousarray(matrix, dtype=np.float64)
        return Cluster(data.X.astype(np.float64, copy=False), fraction=0.02, autoplot=False, distances=matrix)

    return {"pydpc": pydpc}


def silhouette(data, metric, **options):
    def sklearn_with(n_jobs):
        return lambda data: metrics.silhouette_score(data.X, data.labels, metric=metric, n_jobs=n_jobs, **options)

    # By default only its matrix product is threaded; which form wins depends on the metric and the machine.
    return {"sklearn": sklearn_with(None), "sklearn, n_jobs": sklearn_with(-1)}
