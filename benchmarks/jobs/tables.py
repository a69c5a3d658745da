"""Gower on mixed tables, and haversine on places. The `gower` package returns float32 and takes no gaps."""

from functools import cache

import numpy as np
from sklearn import cluster, neighbors
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

import gpuclust
from benchmarks.harness import Job, memory_within, small_call, speedup
from benchmarks.inputs import Input
from benchmarks.peers.r import run_r
from benchmarks.reference import require, require_close, sample_rows, to_host, tolerance
from gpuclust.distance import nearest_neighbors, pairwise_distances

NOMINAL = np.arange(10) >= 6
TYPES = np.where(NOMINAL, "nominal", "numeric").tolist()
KILOMETRE = 1 / 6371.0088


@cache
def mixed(device, n, gaps=0.0):
    """Six numeric columns and four nominal ones. Every column but the first has this share of gaps."""

    def make(rng):
        labels = rng.integers(10, size=n)
        numbers = rng.uniform(-10, 10, (10, 6))[labels] + 2 * rng.normal(size=(n, 6))
        codes = np.where(rng.random((n, 4)) < 0.7, rng.integers(6, size=(10, 4))[labels], rng.integers(6, size=(n, 4)))
        return np.where(rng.random((n, 10)) < gaps * (np.arange(10) > 0), np.nan, np.c_[numbers, codes]), labels

    return Input(device, "mixed, gaps" if gaps else "mixed", n, 10, "float32" if device.is_gpu else "float64", make)


@cache
def places(device, n, n_towns=200):
    """In radians: towns some 20 km wide, all over the globe; with no towns, uniform points."""

    def make(rng):
        count = n_towns or n
        centres = np.c_[np.arcsin(rng.uniform(-0.99, 0.99, count)), rng.uniform(-np.pi, np.pi, count)]
        labels = rng.permutation(n) % count
        return centres[labels] + rng.normal(0, 10 * KILOMETRE, (n, 2)), labels % 10

    return Input(device, "towns" if n_towns else "globe", n, 2, "float64", make)


@cache
def _frame(data):
    import pandas as pd

    words = np.array(["red", "green", "blue", "cyan", "pink", "grey", None], object)
    columns = (words[np.nan_to_num(v, nan=-1).astype(int)] if NOMINAL[k] else v for k, v in enumerate(data.host_X.T))
    return pd.DataFrame({f"c{k}": values for k, values in enumerate(columns)})


def _table(data):
    """On the CPU, reading the text is part of the call."""
    return data.X if data.device.is_gpu else _frame(data)


def _gower_from(data, rows):
    X = data.host_X.astype(np.float64)
    gaps = abs(X[rows, None] - X)
    return np.nanmean(np.where(NOMINAL, np.sign(gaps), gaps / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))), axis=2)


def _daisy(data):
    """It computes only one half of the matrix."""
    as_table = "x <- as.data.frame(x); x[is.na(x)] <- NA; x[7:10] <- lapply(x[7:10], factor)"
    run_r(f"{as_table}; d <- cluster::daisy(x, 'gower')", data.host_X)


def gower_matrix(data, target=None):
    def package(data):
        import gower

        return gower.gower_matrix(data.host_X, cat_features=NOMINAL)

    def check(data, D):
        rows = sample_rows(data)
        require_close("the matrix", D[data.device.asarray(rows)], _gower_from(data, rows), tolerance(data))

    peers = {} if data.device.is_gpu else {"daisy": _daisy} | ({} if "gaps" in data.kind else {"gower": package})
    ours = lambda data: pairwise_distances(_table(data), metric="gower", types=TYPES)  # noqa: E731
    return Job("distance matrix, gower", data, ours, check, target, peers)


def gower_medoids(data, target=None):
    """Rows with many gaps take part too, so the cost is a sum over all rows."""

    def ours(data):
        return gpuclust.KMedoids(10, metric="gower", metric_params={"types": TYPES, "min_present": 0}).fit(_table(data))

    def check(data, model):
        cost = _gower_from(data, to_host(model.medoid_indices_)).min(axis=0).sum()
        require_close("the cost", model.inertia_, cost, tolerance(data))

    return Job("PAM k=10, gower", data, ours, check, target)


def _on_sphere(name, data, ours, check, target, sklearn):
    peers = {} if data.device.is_gpu else {"sklearn ball tree": lambda data: sklearn(data.host_X)}
    return Job(f"{name}, haversine", data, lambda data: ours(data.X), check, target, peers)


def _arcs_from(data):
    rows = sample_rows(data)
    return rows, haversine_distances(data.host_X[rows], data.host_X)


def sphere_neighbors(data, target=None):
    def check(data, found):
        rows, arcs = _arcs_from(data)
        require_close("the distances", to_host(found[0])[rows], np.sort(arcs)[:, 1:11], 1e-9, 1e-15)

    def sklearn(X):
        return (
            neighbors.NearestNeighbors(algorithm="ball_tree", metric="haversine", n_jobs=-1).fit(X).kneighbors(None, 10)
        )

    ours = lambda X: nearest_neighbors(X, n_neighbors=10, metric="haversine")  # noqa: E731
    return _on_sphere("10 neighbours", data, ours, check, target, sklearn)


def sphere_dbscan(data, kilometres, target=None):
    settings = {"eps": kilometres * KILOMETRE, "min_samples": 10, "metric": "haversine"}

    def check(data, model):
        rows, arcs = _arcs_from(data)
        is_core = np.isin(rows, to_host(model.core_sample_indices_))
        require((is_core == ((arcs <= model.eps).sum(axis=1) >= 10)).all(), "a row is wrongly core or not")

    peer = cluster.DBSCAN(algorithm="ball_tree", n_jobs=-1, **settings)
    return _on_sphere(f"DBSCAN {kilometres} km", data, gpuclust.DBSCAN(**settings).fit, check, target, peer.fit)


def sphere_hdbscan(data, target=None):
    def check(data, model):
        latitudes, longitudes = data.host_X.T
        chords = np.c_[np.cos(latitudes)[:, None] * np.c_[np.cos(longitudes), np.sin(longitudes)], np.sin(latitudes)]
        expected = to_host(gpuclust.HDBSCAN(15).fit_predict(data.device.asarray(chords)))
        require(adjusted_rand_score(expected, to_host(model.labels_)) > 0.99, "the chords cluster otherwise")

    peer = cluster.HDBSCAN(15, metric="haversine", algorithm="ball_tree", n_jobs=-1, copy=True)
    return _on_sphere("HDBSCAN", data, gpuclust.HDBSCAN(15, metric="haversine").fit, check, target, peer.fit)


def targets(device):
    target, scale = (None, 10) if device.is_gpu else (speedup(2), 1)
    yield gower_matrix(mixed(device, 5000 * scale), target)
    yield gower_medoids(mixed(device, 54_000), memory_within(2000))
    yield sphere_neighbors(places(device, 100_000 * scale), target)
    yield sphere_dbscan(places(device, 100_000 * scale), 3, target)
    yield sphere_hdbscan(places(device, 10_000 * scale), target)


def untuned(device):
    target, scale = (None, 10) if device.is_gpu else (speedup(2), 1)
    yield gower_matrix(mixed(device, 5000 * scale, 0.1), target)
    yield gower_medoids(mixed(device, 54_000, 0.1), memory_within(2000))
    yield sphere_neighbors(places(device, 30_000 * scale, 0), target)
    yield sphere_dbscan(places(device, 30_000 * scale, 0), 1000, target)
    yield sphere_hdbscan(places(device, 10_000 * scale, 0), target)


def everywhere(device):
    yield small_call(gower_matrix(mixed(device, 150)))
    yield small_call(gower_medoids(mixed(device, 150, 0.1)))
    yield small_call(sphere_dbscan(places(device, 150, 5), 10))
    yield small_call(sphere_hdbscan(places(device, 150, 5)))
