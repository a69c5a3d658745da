"""k-means: a fixed number of iterations from one start, a fit with the defaults, and ``predict``."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import cluster

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, growth, on_a_budget, small_call, speedup
from benchmarks.reference import require, require_close, sample_rows, to_host, tolerance

ITERATIONS = 20


@cache
def uneven(device, n, d):
    """Twenty clusters far from the origin. The largest holds almost half of the rows, and their widths differ."""

    def make(rng):
        sizes = np.arange(1, 21) ** -1.5
        labels = rng.choice(20, n, p=sizes / sizes.sum())
        centres, widths = 1000 + 4 * rng.normal(size=(20, d)), rng.uniform(0.3, 2, (20, 1))
        return centres[labels] + widths[labels] * rng.normal(size=(n, d)), labels

    return inputs.Input(device, "uneven clusters, offset", n, d, "float32", make)


def iterations(data, target=None, k=256):
    """Everyone starts from the first k rows. flashlib may lose digits, and its labels are an iteration old."""
    settings = {"n_clusters": k, "max_iter": ITERATIONS, "tol": 0}

    def ours(data):
        return gpuclust.KMeans(init=data.X[:k], **settings).fit(data.X)

    def flashlib(data):
        from flashlib import flash_kmeans

        start = data.torch_X[None, :k].clone()
        return flash_kmeans(data.torch_X, k, max_iters=ITERATIONS, tol=0.0, init_centroids=start)

    def sklearn_with(algorithm):
        return lambda data: cluster.KMeans(init=data.X[:k], algorithm=algorithm, **settings).fit(data.X)

    rivals = {"sklearn": sklearn_with("lloyd"), "sklearn, elkan": sklearn_with("elkan")}
    if data.device.is_gpu:
        rivals = {"flashlib": flashlib} if data.dtype == "float32" else {}
    return Job(f"k-means, k={k}, {ITERATIONS} iterations", data, ours, _check_fit, target if rivals else None, rivals)


def defaults(data, target=None, k=256):
    """With k-means++, which flashlib lacks."""

    def fit_with(library):
        return lambda data: library.KMeans(k, random_state=0).fit(data.X)

    rivals = {} if data.device.is_gpu else {"sklearn": fit_with(cluster)}
    return Job(f"k-means, k={k}, defaults", data, fit_with(gpuclust), _check_fit, target if rivals else None, rivals)


def predict(data, target=None, k=256):
    @cache
    def model(library):
        return library.KMeans(k, init=data.X[:k], max_iter=1).fit(data.X[: 4 * k])

    def predict_with(library):
        return lambda data: model(library).predict(data.X)

    def check(data, labels):
        _check_labels(data, to_host(model(gpuclust).cluster_centers_), to_host(labels))

    rivals = {} if data.device.is_gpu else {"sklearn": predict_with(cluster)}
    return Job(f"k-means predict, k={k}", data, predict_with(gpuclust), check, target if rivals else None, rivals)


def _check_fit(data, model):
    centres, labels = to_host(model.cluster_centers_), to_host(model.labels_)
    require(len(np.unique(labels)) == len(centres), "a cluster is empty")
    _check_labels(data, centres, labels)
    inertia = np.square(data.host_X.astype(np.float64) - centres[labels]).sum()
    require_close("the inertia", model.inertia_, inertia, tolerance(data))


def _check_labels(data, centres, labels):
    rows = sample_rows(data)
    distances = cdist(data.host_X[rows], centres)
    own = distances[np.arange(len(rows)), labels[rows]]
    require_close("the distance to a row's centre", own, distances.min(axis=1), tolerance(data))


def targets(device):
    narrow, wide = inputs.large(device)
    if device.is_gpu:
        yield iterations(narrow, speedup(2))
    yield iterations(wide, speedup(2))


def untuned(device):
    narrow, wide = inputs.large(device)
    for data, metric, _ in inputs.untuned(device, 200_000):
        if metric == "euclidean":
            yield iterations(data, speedup(2))
    yield iterations(wide, speedup(2), k=8)
    yield iterations(narrow, speedup(2), k=8)
    yield iterations(inputs.blobs(device, 100_000, 128), speedup(2))
    for k in 8, 64, 256:
        yield iterations(uneven(device, 200_000, 16), speedup(3), k)
    yield defaults(wide, speedup(2))
    yield defaults(wide, speedup(2), k=8)
    yield predict(wide, speedup(2))
    yield predict(wide, speedup(2), k=8)


def everywhere(device):
    yield small_call(defaults(inputs.iris(device), k=3))
    yield on_a_budget(iterations(inputs.blobs(device, 200_000, 16)))
    yield growth(iterations(inputs.blobs(device, 1_000_000, 2)), 15)
