"""What topic modelling asks of HDBSCAN beyond the fit, and DBCV, against the hdbscan package."""

from functools import cache

import numpy as np

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, memory_within, speedup
from benchmarks.reference import require, to_host

MIN_CLUSTER_SIZE = 15
"""The package's `min_samples` is one less than ours, so it gets this and we get one more."""
PEER_ROWS = 5_000
"""With hundreds of clusters the package takes many minutes, so both sides then measure only so many rows."""


@cache
def _our_model(data):
    return gpuclust.HDBSCAN(MIN_CLUSTER_SIZE, MIN_CLUSTER_SIZE + 1).fit(data.X)


@cache
def _their_model(data):
    import hdbscan

    return hdbscan.HDBSCAN(MIN_CLUSTER_SIZE, prediction_data=True).fit(data.host_X)


def _peer(data, function, *args):
    """Returns the package's function of its model. The first call also fits that, and so is never the best."""

    def call(data):
        import hdbscan

        return getattr(hdbscan, function)(_their_model(data), *(arg(data) for arg in args))

    return {} if data.device.is_gpu else {"hdbscan": call}


def _check_shares(labels, shares):
    clustered = labels >= 0
    require(np.array_equal(shares.argmax(axis=1)[clustered], labels[clustered]), "a largest share is another cluster's")
    require(shares.min() >= 0 and shares.sum(axis=1).max() <= 1 + 1e-9, "the shares of a row are not a part of 1")


def memberships(data, target, *, with_peer=True):
    def check(data, shares):
        _check_shares(to_host(_our_model(data).labels_), to_host(shares))

    peers = _peer(data, "all_points_membership_vectors") if with_peer else {}
    return Job("HDBSCAN memberships", data, lambda data: _our_model(data).membership_vectors(), check, target, peers)


def memberships_of_some_rows(data, target):
    def ours(data):
        return _our_model(data).membership_vectors(data.X[:PEER_ROWS])

    def check(data, shares):
        _check_shares(to_host(_our_model(data).labels_)[:PEER_ROWS], to_host(shares))

    peers = _peer(data, "membership_vector", lambda data: data.host_X[:PEER_ROWS])
    return Job(f"HDBSCAN memberships of {PEER_ROWS:,} rows", data, ours, check, target, peers)


def predict(data, target):
    """The new rows are the fitted ones, moved a little."""

    def ours(data):
        return _our_model(data).predict(data.X + 0.01, return_strengths=True)

    def check(data, result):
        agreement = np.mean(to_host(result[0]) == to_host(_our_model(data).labels_))
        require(agreement > 0.9, f"only {agreement:.0%} of slightly moved rows keep their label")

    peers = _peer(data, "approximate_predict", lambda data: data.host_X + 0.01)
    return Job("HDBSCAN predict", data, ours, check, target, peers)


def dbcv(data, target, *, is_large=False):
    def package(data):
        from hdbscan.validity import validity_index

        return validity_index(data.host_X.astype(np.float64), data.host_labels)

    def check(data, result):
        score, by_cluster = result[0], to_host(result[1])
        require(np.abs(by_cluster).max() <= 1, "a cluster's score is out of range")
        require(np.isclose(score, by_cluster[data.host_labels].mean()), "the score is not the mean over the rows")

    def ours(data):
        return gpuclust.metrics.dbcv_score(data.X, data.labels, per_cluster=True)

    peers = {} if is_large or data.device.is_gpu else {"hdbscan": package}
    return Job("DBCV", data, ours, check, target, peers, once=is_large)


def targets(device):
    many_topics = inputs.blobs(device, 200_000, 5, k=300)
    yield memberships(inputs.blobs(device, 20_000, 5, k=30), speedup(10))
    yield memberships(many_topics, memory_within(1000), with_peer=False)
    yield memberships_of_some_rows(many_topics, speedup(50))
    yield predict(inputs.blobs(device, 20_000, 5, k=30), speedup(10))
    yield dbcv(inputs.blobs(device, 8_000, 5), speedup(20))
    yield dbcv(inputs.blobs(device, 1_000_000, 5, k=100), memory_within(1000), is_large=True)
    yield dbcv(inputs.blobs(device, 200_000, 5, k=17_500), memory_within(1000), is_large=True)
