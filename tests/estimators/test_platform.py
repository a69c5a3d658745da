"""A broad, quick sample against SciPy and scikit-learn, for another processor or vector width. See ``.ci/arm64``."""

import numpy as np
import pytest
import scipy.cluster.hierarchy
import scipy.sparse
import sklearn.cluster
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust
from tests.support.datasets import blobs

X, LABELS = blobs(1203, 3, 4)  # This many rows are pruned, and fill no whole vector.


def assert_same_partition(found, expected):
    assert sklearn.metrics.adjusted_rand_score(found, expected) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(dtype):
    rows = X[:101].astype(dtype)
    assert_allclose(gpuclust.distance.pairwise_distances(rows), cdist(rows, rows), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("rows", [X, blobs(1203, 70, 1)[0]], ids=["narrow", "wide"])
def test_neighbors(rows):
    _, found = gpuclust.distance.nearest_neighbors(rows, n_neighbors=5)
    assert_array_equal(found, cdist(rows, rows).argsort(axis=1)[:, 1:6])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_silhouette(metric):
    found = gpuclust.metrics.silhouette_samples(X, LABELS, metric=metric)
    assert_allclose(
        found,
        sklearn.metrics.silhouette_samples(
            cdist(X, X, metric.replace("manhattan", "cityblock")), LABELS, metric="precomputed"
        ),
        atol=1e-9,
    )


def test_sparse_rows():
    rows = scipy.sparse.random(70, 50, 0.2, format="csr", random_state=0)
    assert_allclose(gpuclust.distance.pairwise_distances(rows), cdist(rows.toarray(), rows.toarray()), rtol=1e-10)


def test_k_means():
    settings = {"init": X[:40], "n_init": 1, "tol": 0}
    found = gpuclust.KMeans(40, **settings).fit(X)
    assert_array_equal(found.labels_, sklearn.cluster.KMeans(40, **settings).fit(X).labels_)


def test_no_swap_improves_the_medoids():
    model, D = gpuclust.KMedoids(4).fit(X), cdist(X, X)
    for leaving in range(4):
        others = D[:, np.delete(model.medoid_indices_, leaving)].min(axis=1)
        assert_allclose(np.minimum(D, others).sum(axis=1).min(), model.inertia_, rtol=1e-10)


@pytest.mark.parametrize("method", ["single", "ward", "average"])
def test_linkage(method):
    assert_allclose(gpuclust.hierarchy.linkage(X, method), scipy.cluster.hierarchy.linkage(X, method), rtol=1e-9)


def test_dbscan():
    assert_array_equal(gpuclust.DBSCAN(0.6).fit(X).labels_, sklearn.cluster.DBSCAN(0.6).fit(X).labels_)


def test_hdbscan():
    found = gpuclust.HDBSCAN(30, 1).fit(X).labels_
    assert_same_partition(found, sklearn.cluster.HDBSCAN(30, 1, copy=True).fit(X).labels_)


def test_gaussian_density():
    found = gpuclust.DensityPeaks(4, density="gaussian", cutoff=1.0).fit(X).rho_
    assert_allclose(
        found, np.exp(-cdist(X, X, "sqeuclidean")).sum(axis=1, where=~np.eye(len(X), dtype=bool)), rtol=1e-10
    )


def test_automatic_density_peaks():
    planted = np.arange(len(X)) % 4
    rows = np.random.default_rng(0).normal(size=X.shape) + 20 * planted[:, None]
    assert_same_partition(gpuclust.DensityPeaks().fit(rows).labels_, planted)
