"""Ward, centroid, median, average, complete and weighted linkage."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import pairwise_distances

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, Target, growth, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.reference import require, require_close, scipy_name, to_host, tolerance

BY_CENTRES, BY_MEMBERS = ("ward", "centroid", "median"), ("average", "complete", "weighted")
CHECKED_PAIRS = 5e7  # of rows, for one merge

# cuhc's times on an H100, in seconds, by (method, rows, features). It builds only from source, so they stand in for it.
CUHC_SECONDS = {
    ("ward", 1_000_000, 3): 1.076,
    ("ward", 1_000_000, 16): 4.257,
    ("ward", 100_000, 32): 0.272,
    ("ward", 100_000, 384): 2.210,
    ("average", 50_000, 16): 1.932,
    ("complete", 50_000, 16): 1.940,
}


def tree(data, method, target=None, metric="euclidean", *, memory=None, once=False, **options):
    """A job that runs `once` is too large for the peers."""

    def ours(data):
        with gpuclust.config_context(**({"memory": memory} if memory else {})):
            return gpuclust.hierarchy.linkage(data.X, method, metric, **options)

    def fastcluster(data):
        import fastcluster

        call = fastcluster.linkage_vector if method in BY_CENTRES else fastcluster.linkage
        return call(data.X, method, scipy_name(metric))

    rivals = {} if once or options or data.device.is_gpu else {"fastcluster": fastcluster}
    check = partial(_check, method=method, metric=metric, **options)
    return Job(with_metric(f"{method} linkage", metric, options), data, ours, check, target, rivals, once=once)


def against_a_matrix(job, method, metric="euclidean"):
    """For wide rows, fastcluster is quickest on a matrix that scikit-learn has made by products."""

    def peer(data):
        import fastcluster

        matrix = pairwise_distances(data.host_X, metric=metric)
        return fastcluster.linkage(squareform(matrix, checks=False), method)

    return replace(job, peers={"fastcluster on sklearn's matrix": peer})


def within(seconds, text=None):
    return Target(text or f"{seconds:g} s", lambda rival_seconds: seconds)


def _against_cuhc(data, method, factor):
    seconds = CUHC_SECONDS[method, data.n, data.d]
    return tree(data, method, within(seconds / factor, f"{factor}x cuhc's recorded {seconds:g} s"))


def _check(data, result, method, metric, **options):
    """At a few merges, measures one of the two clusters against all others of that moment, from the rows."""
    Z, X, n = to_host(result), data.host_X.astype(np.float64), data.n
    require(hierarchy.is_valid_linkage(Z), "the linkage matrix is not valid")
    require(method in ("centroid", "median") or (np.diff(Z[:, 2]) >= 0).all(), "the heights fall")
    pairs, sizes = Z[:, :2].astype(np.int64), np.r_[np.ones(n), Z[:, 3]]
    affordable = np.flatnonzero((sizes[pairs].min(axis=1) * n <= CHECKED_PAIRS) | (method in BY_CENTRES))
    for row in affordable[(np.array([0.3, 0.8, 0.97, 1]) * (len(affordable) - 1)).astype(int)]:
        owners, halvings = _clusters_before(Z, row)
        _, labels = np.unique(owners, return_inverse=True)
        shares = 0.5**halvings if method in ("weighted", "median") else 1 / sizes[owners]
        own, other = (labels[np.argmax(owners == cluster)] for cluster in sorted(pairs[row], key=sizes.__getitem__))
        distances = _distances_from(
            own, X, labels, shares, method, partial(cdist, metric=scipy_name(metric), **options)
        )
        distances[own] = np.inf
        found = [distances[other], distances.min()]
        require_close(f"the height of merge {row}", Z[[row, row], 2], found, tolerance(data), atol=1e-9 * Z[-1, 2])


def _clusters_before(Z, row):
    """Each row's cluster before this merge, and how many merges lie between the two."""
    n, pairs = len(Z) + 1, Z[:row, :2].astype(np.int64)
    above, halvings = np.arange(2 * n - 1), np.zeros(2 * n - 1)
    above[pairs], halvings[pairs] = np.arange(n, n + row)[:, None], 1
    for _ in range(n.bit_length()):
        above, halvings = above[above], halvings + halvings[above]
    return above[:n], halvings[:n]


def _distances_from(own, X, labels, shares, method, measure):
    if method in BY_CENTRES:
        centres, sizes = np.stack([np.bincount(labels, shares * x) for x in X.T], axis=1), np.bincount(labels)
        factors = 2 / (1 / sizes + 1 / sizes[own]) if method == "ward" else 1
        return cdist(centres[[own]], centres)[0] * factors**0.5
    block = measure(X[labels == own], X)
    if method != "complete":
        return np.bincount(labels, shares * (shares[labels == own] @ block))
    largest = np.zeros(labels.max() + 1)
    np.maximum.at(largest, labels, block.max(axis=0))
    return largest


def _made(device, kind, n, d, make, dtype="float64"):
    return inputs.Input(device, kind, n, d, dtype, lambda rng: (make(rng), np.zeros(n, np.int64)))


def awkward(device, n=30_000):
    """Ties and chains, in which few pairs are each other's nearest."""
    steps = np.arange(n, dtype=np.float64)[:, None]
    yield _made(device, "evenly spaced", n, 1, lambda rng: steps)
    yield _made(device, "grid", n, 2, lambda rng: np.hstack(divmod(steps, 200)))
    yield _made(device, "squares", n, 1, lambda rng: steps**2)
    yield _made(device, "geometric", n, 1, lambda rng: 1.001**steps)


def targets(device):
    if device.is_gpu:
        yield _against_cuhc(inputs.blobs(device, 1_000_000, 3), "ward", 5)
        yield _against_cuhc(inputs.blobs(device, 1_000_000, 16), "ward", 3)
        for d in 32, 384:
            data = _made(device, "one Gaussian", 100_000, d, lambda rng, d=d: rng.normal(size=(100_000, d)), "float32")
            yield _against_cuhc(data, "ward", 2)
        for method in "average", "complete":
            yield _against_cuhc(inputs.blobs(device, 50_000, 16), method, 4)
            yield tree(inputs.blobs(device, 1_000_000, 3), method, once=True)
        yield tree(inputs.blobs(device, 5_000, 3), "centroid", within(0.025))
    else:
        for method, factor in zip(BY_CENTRES + BY_MEMBERS, (8, 2, 2, 4, 4, 4), strict=True):
            yield tree(inputs.blobs(device, 20_000, 16, "float64"), method, speedup(factor))
            large, target = inputs.blobs(device, 200_000, 3, "float64"), Target("1,000 MB", max_bytes=1e9)
            yield tree(large, method, target, memory=10**9, once=True)
    yield tree(inputs.blobs(device, 20_000, 384), "average", None, "cosine", once=True)
    for data in awkward(device):
        for method in BY_CENTRES + BY_MEMBERS:
            yield tree(data, method, within(5), once=True)


def untuned(device):
    for data, metric, options in inputs.untuned(device, 50_000 if device.is_gpu else 10_000):
        for method in ("ward", "centroid", "average", "complete") if metric == "euclidean" else ("average",):
            yield tree(data, method, None if device.is_gpu or options else speedup(2), metric, **options)


def everywhere(device):
    for method in "ward", "centroid", "average":
        yield small_call(tree(inputs.iris(device), method))
    for method in "ward", "average":
        yield on_a_budget(tree(inputs.blobs(device, 200_000, 16), method))
    yield growth(tree(inputs.blobs(device, 1_000_000, 3), "ward"), 15)
