"""Sparse rows: TF-IDF of made-up text whose words follow Zipf's law."""

from functools import cache, cached_property, partial

import numpy as np
import scipy.sparse
from sklearn import cluster, metrics
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NearestNeighbors

import gpuclust
from benchmarks.harness import Job, memory_within, small_call, speedup
from benchmarks.inputs import Input
from benchmarks.jobs import with_metric
from benchmarks.reference import require, require_close, sample_rows, to_host, tolerance

N_TOPICS = 20


class Text(Input):
    @cached_property
    def _host(self):
        X, labels = self.make(np.random.default_rng(0))
        return X.astype(self.dtype), labels

    @cached_property
    def X(self):
        if not self.device.is_gpu:
            return self.host_X
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix(self.host_X)


@cache
def text(device, n, d=100_000, dtype="float64", words=150, stop_words=0):
    """Documents of log-normal length. A third of the words are the topic's own, and the commonest may be left out."""

    def make(rng):
        labels, lengths = rng.integers(N_TOPICS, size=n), np.ceil(rng.lognormal(np.log(words) - 0.32, 0.8, n))
        rows = np.repeat(np.arange(n), lengths.astype(int))
        ends = np.cumsum(1 / np.arange(stop_words + 1, stop_words + d + 1))
        ranks = np.searchsorted(ends, rng.random(len(rows)) * ends[-1])
        ranks = np.where(rng.random(len(rows)) < 1 / 3, (ranks + 500 * (1 + labels[rows])) % d, ranks)
        X = TfidfTransformer().fit_transform(scipy.sparse.csr_matrix((np.ones(len(rows)), (rows, ranks)), (n, d)))
        # A vectorizer numbers the words by the alphabet afterwards, which leaves each row's entries unsorted.
        return scipy.sparse.csr_matrix((X.data, rng.permutation(d)[X.indices], X.indptr), (n, d)), labels

    kind = f"sparse text, {words} words{', no stop words' * bool(stop_words)},"
    return Text(device, kind, n, d, dtype, make)


def _sampled(data, metric):
    """Some rows, and their distances to all."""
    rows, X = sample_rows(data), data.host_X.astype(np.float64)
    distances = metrics.pairwise_distances(X[rows], X, metric=metric)
    distances[np.arange(len(rows)), rows] = 0
    return rows, distances


def _job(name, metric, data, ours, check, peers, target=None):
    """scikit-learn sorts its input in place for some metrics, which would spare us that, so peers get their own."""
    own = cache(lambda data: data.host_X.copy())
    peers = {label: lambda data, peer=peer: peer(own(data)) for label, peer in peers.items()}
    return Job(with_metric(name, metric, {}), data, ours, check, target or speedup(2), peers, once=not peers)


def _both_ways(function):
    return {"sklearn": partial(function, n_jobs=None), "sklearn, n_jobs": partial(function, n_jobs=-1)}


def silhouette(data, metric="euclidean", target=None):
    def ours(data):
        return gpuclust.metrics.silhouette_samples(data.X, data.labels, metric=metric)

    def check(data, samples):
        (rows, distances), members = _sampled(data, metric), np.eye(N_TOPICS)[data.host_labels]
        means = distances @ members / np.maximum(members.sum(axis=0) - members[rows], 1)
        a, b = (means * members[rows]).sum(axis=1), np.where(members[rows], np.inf, means).min(axis=1)
        require_close("a row's silhouette", samples[rows], (b - a) / np.maximum(a, b), 0, atol=tolerance(data))

    peers = _both_ways(lambda X, n_jobs: metrics.silhouette_samples(X, data.host_labels, metric=metric, n_jobs=n_jobs))
    return _job("silhouette", metric, data, ours, check, {} if target else peers, target)


def distance_matrix(data, metric="euclidean"):
    def ours(data):
        return gpuclust.distance.pairwise_distances(data.X, metric=metric)

    def check(data, matrix):
        rows, distances = _sampled(data, metric)
        require_close("a distance", matrix[rows], distances, tolerance(data), atol=1e-7)

    return _job(
        "distance matrix", metric, data, ours, check, _both_ways(partial(metrics.pairwise_distances, metric=metric))
    )


def neighbors(data, metric="cosine", k=10):
    def ours(data):
        return gpuclust.distance.nearest_neighbors(data.X, n_neighbors=k, metric=metric)

    def check(data, found):
        rows, distances = _sampled(data, metric)
        require_close("a distance", found[0][rows], np.sort(distances)[:, 1 : k + 1], tolerance(data), atol=1e-7)

    def top_products(X):
        """The rows have unit length, so the largest products are the nearest rows."""
        from sparse_dot_topn import sp_matmul_topn

        return sp_matmul_topn(X, X.T.tocsr(), top_n=k + 1, sort=True, n_threads=-1)

    peers = _both_ways(
        lambda X, n_jobs: NearestNeighbors(n_neighbors=k, metric=metric, n_jobs=n_jobs).fit(X).kneighbors()
    )
    peers |= {} if metric == "manhattan" else {"sparse_dot_topn": top_products}
    return _job(f"{k} neighbours", metric, data, ours, check, peers)


def dbscan(data, eps, metric="cosine"):
    def check(data, model):
        rows, distances = _sampled(data, metric)
        is_core = np.isin(rows, to_host(model.core_sample_indices_))
        require((is_core == ((distances <= eps).sum(axis=1) >= 5)).all(), "a core row is wrong")

    peers = _both_ways(lambda X, n_jobs: cluster.DBSCAN(eps, metric=metric, n_jobs=n_jobs).fit(X))
    return _job(
        f"DBSCAN eps={eps}", metric, data, lambda data: gpuclust.DBSCAN(eps, metric=metric).fit(data.X), check, peers
    )


def k_means(data, k):
    """With k-means++. Both stop at the limit, so that they do the same work from their different starts."""
    settings = {"n_clusters": k, "max_iter": 10, "random_state": 0}

    def check(data, model):
        distances = metrics.pairwise_distances(data.host_X.astype(np.float64), to_host(model.cluster_centers_))
        require_close("the inertia", model.inertia_, (distances.min(axis=1) ** 2).sum(), tolerance(data))

    peers = {"sklearn": lambda X: cluster.KMeans(**settings).fit(X)}
    return _job(f"k-means k={k}", "euclidean", data, lambda data: gpuclust.KMeans(**settings).fit(data.X), check, peers)


def _jobs(data, eps, k):
    return silhouette(data), neighbors(data), dbscan(data, eps), k_means(data, k), distance_matrix(data)


def targets(device):
    yield from _jobs(text(device, 30_000 if device.is_gpu else 10_000), 0.8, N_TOPICS)
    yield silhouette(text(device, 100_000, 1_000_000), target=memory_within(2000))


def untuned(device):
    n = 30_000 if device.is_gpu else 10_000
    yield from _jobs(text(device, n, dtype="float32", words=100, stop_words=100), 0.9, 100)
    yield from _jobs(text(device, n, 30_000, words=12, stop_words=100), 0.7, 8)
    yield silhouette(text(device, n // 3), "manhattan")


def everywhere(device):
    yield from map(small_call, _jobs(text(device, 150, 2_000, words=40), 0.8, 3))
