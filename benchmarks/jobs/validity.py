"""The indices other than the silhouette. Only the CPU has peers for them."""

from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics as sklearn

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, on_a_budget, small_call, speedup
from benchmarks.reference import require, require_close, tolerance

EXACT_ROWS = 2_000  # an index over all pairs is checked exactly on this many rows, and by bounds on the rest


def _inertia(X, labels):
    return sum(len(members) * members.var(axis=0).sum() for members in _clusters(X, labels))


def _accuracy(true, predicted):
    table = sklearn.cluster.contingency_matrix(true, predicted)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(true)


# Our function's name, which is also the peer's where scikit-learn has one, and the reference.
LINEAR = {
    "calinski_harabasz_score": sklearn.calinski_harabasz_score,
    "davies_bouldin_score": sklearn.davies_bouldin_score,
    "inertia": _inertia,
}
EXTERNAL = {
    "adjusted_rand_score": sklearn.adjusted_rand_score,
    "normalized_mutual_info_score": sklearn.normalized_mutual_info_score,
    "clustering_accuracy": _accuracy,
}
DUNN_VARIANTS = ["extreme", "average", "centroid"]


def linear(name, data):
    def ours(data):
        return getattr(gpuclust.metrics, name)(data.X, data.labels)

    def check(data, result):
        require_close(name, result, _linear_reference(name, data), tolerance(data))

    peer = (lambda data: LINEAR[name](data.X, data.labels)) if hasattr(sklearn, name) else None
    return _job(name, data, ours, check, peer)


def external(name, data):
    def ours(data):
        return getattr(gpuclust.metrics, name)(data.labels, data.predicted)

    def sklearn_form(data):
        return EXTERNAL[name](data.host_labels, data.host_predicted)

    def check(data, result):
        require_close(name, result, sklearn_form(data), 1e-9)

    return _job(name, data, ours, check, sklearn_form)


def accuracy_of_small_classes(device, n=100_000):
    """Each class and each cluster has two rows, so the table is far too large to store whole."""

    def make(rng):
        return rng.permutation(n)[:, None] // 2, np.arange(n) // 2

    def ours(data):
        return gpuclust.metrics.clustering_accuracy(data.labels, data.X[:, 0])

    def check(data, result):
        n_whole = np.count_nonzero(data.host_X[::2] == data.host_X[1::2])
        require_close("the accuracy", result, (n / 2 + n_whole) / n, 1e-12)

    return _job("clustering_accuracy", inputs.Input(device, "classes of two", n, 1, "int64", make), ours, check)


def dunn(variant, data):
    def ours(data):
        return gpuclust.metrics.dunn_score(data.X, data.labels, variant=variant)

    def check(data, result):
        sample = _sample(data)
        expected = _dunn_reference(sample)[variant]
        require_close("the index of a sample", ours(sample), expected, tolerance(data))
        _check_dunn_bounds(data, variant, result)

    return _job(f"dunn_score, {variant}", data, ours, check)


def evaluate(data, dbcv=True):
    def ours(data):
        return gpuclust.metrics.evaluate(data.X, data.labels, dbcv=dbcv)

    def peer(data):
        """scikit-learn has neither a Dunn index nor DBCV."""
        scores = sklearn.calinski_harabasz_score, sklearn.davies_bouldin_score
        return sklearn.silhouette_score(data.X, data.labels, n_jobs=-1), [
            score(data.X, data.labels) for score in scores
        ]

    def check(data, result):
        sample = _sample(data)
        for name in LINEAR:
            _require_among(name, result, _linear_reference(name, data), tolerance(data))
        silhouette = sklearn.silhouette_score(sample.host_X.astype(np.float64), sample.host_labels)
        scores = ours(sample)
        for name, value in {"silhouette": silhouette, **_dunn_reference(sample)}.items():
            _require_among(f"{name} of a sample", scores, value, max(1e-7, tolerance(data)))

    return _job("evaluate" if dbcv else "evaluate without DBCV", data, ours, check, peer)


def _job(name, data, ours, check, peer=None):
    if peer is None or data.device.is_gpu:
        return Job(name, data, ours, check)
    return Job(name, data, ours, check, speedup(2), {"sklearn": peer})


def _require_among(what, scores, expected, rtol):
    require(
        np.isclose(list(scores.values()), expected, rtol=rtol, atol=0).any(), f"{what}, {expected}, not in {scores}"
    )


def _clusters(X, labels):
    return [X[labels == label] for label in np.flatnonzero(np.bincount(labels))]


@cache
def _sample(data):
    return data.head(EXACT_ROWS)


@cache
def _linear_reference(name, data):
    return LINEAR[name](data.host_X.astype(np.float64), data.host_labels)


@cache
def _dunn_reference(data):
    clusters = _clusters(data.host_X.astype(np.float64), data.host_labels)
    across = [cdist(first, second) for i, first in enumerate(clusters) for second in clusters[:i]]
    within = [pdist(members) for members in clusters if len(members) > 1]
    diameter = max(map(np.max, within))
    return {
        "extreme": min(map(np.min, across)) / diameter,
        "average": min(map(np.mean, across)) / max(map(np.mean, within)),
        "centroid": pdist([members.mean(axis=0) for members in clusters]).min() / diameter,
    }


def _check_dunn_bounds(data, variant, result):
    """More rows can only bring clusters closer and widen them, and they move a mean little."""
    low, high = {"extreme": (0, 1.001), "average": (0.85, 1.15), "centroid": (0.3, 1.3)}[variant]
    sampled = _dunn_reference(_sample(data))[variant]
    require(low * sampled <= result <= high * sampled, f"the index is {result}, but {sampled} on a sample")


def _every_index(linear_inputs, quadratic_inputs):
    for data in linear_inputs:
        yield from (linear(name, data) for name in LINEAR)
    for data in quadratic_inputs:
        yield from (dunn(variant, data) for variant in DUNN_VARIANTS)
        yield evaluate(data)
        yield evaluate(data, dbcv=False)
    yield from (external(name, linear_inputs[0]) for name in EXTERNAL)


def targets(device):
    large = inputs.large(device)
    yield from _every_index(large, large if device.is_gpu else [inputs.blobs(device, 20_000, d) for d in (2, 16)])


def untuned(device):
    yield accuracy_of_small_classes(device)


def everywhere(device):
    yield from map(small_call, _every_index([inputs.iris(device)], [inputs.iris(device)]))
    yield on_a_budget(evaluate(inputs.blobs(device, 200_000, 16)))
