"""Single precision: rows far from the origin, and precomputed distances that carry rounding."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform

from gpuclust import DBSCAN, KMedoids, hierarchy, metrics
from gpuclust._input import Source, arrays_for
from gpuclust.distance import pairwise_distances
from tests.support.datasets import blobs

X, LABELS = blobs(90, 16, dtype=np.float32)


def by_dot_products(rows, *, squared=False):
    """This is how torch.cdist measures. The two sums round differently above and below the diagonal."""
    sq_lengths = (rows * rows).sum(axis=1)
    squares = sq_lengths[:, None] - 2 * rows @ rows.T + sq_lengths
    return squares if squared else np.sqrt(np.maximum(squares, 0))


@pytest.mark.parametrize("offset_share", [1, 0.3])
@pytest.mark.parametrize(
    ("metric", "options"), [("cosine", {}), ("correlation", {}), ("euclidean", {"w": np.linspace(0.3, 2, 16)})]
)
def test_rows_far_from_the_origin_give_the_silhouettes_of_double_precision(backend, metric, options, offset_share):
    is_far = np.arange(90) < 90 * offset_share
    far = X + (is_far[:, None] * np.linspace(1.7e6, 2e6, 16)).astype(np.float32)
    labels = LABELS + 3 * is_far
    found = backend.to_host(metrics.silhouette_samples(backend.asarray(far), labels, metric=metric, **options))
    assert found.dtype == np.float32
    assert_allclose(found, metrics.silhouette_samples(far.astype(float), labels, metric=metric, **options), atol=1e-5)


@pytest.mark.parametrize(("metric", "convert"), [("cosine", scipy.sparse.csr_array), ("jensenshannon", np.asarray)])
def test_so_do_sparse_rows_and_distributions(metric, convert):
    far = X + np.float32(1.7e6)
    expected = pairwise_distances(far.astype(float), metric=metric)
    assert_allclose(pairwise_distances(convert(far), metric=metric), expected, rtol=1e-5)


@pytest.mark.parametrize("width", [12, 40])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "jensenshannon"])
def test_so_do_a_few_rows_that_share_a_sentinel(engine_backend, metric, width):
    rows = np.random.default_rng(0).random((400, width), np.float32)
    rare = [5, 77, 130, 201, 399]  # No evenly spaced sample holds two of them.
    rows[rare, 3] = 999_999
    expected = pairwise_distances(rows[rare].astype(float), metric=metric)
    found = pairwise_distances(engine_backend.asarray(rows), engine_backend.asarray(rows[rare[:1]]), metric=metric)
    assert_allclose(engine_backend.to_host(found)[rare, 0], expected[0], rtol=1e-5)


@pytest.mark.parametrize("metric", ["cosine", "seuclidean"])
def test_so_does_one_close_pair(metric):
    rows = np.random.default_rng(0).normal(size=(1000, 12)).astype(np.float32)
    rows[703] = rows[13] + np.float32(1e-5)
    found, expected = (pairwise_distances(table, metric=metric)[13, 703] for table in (rows, rows.astype(float)))
    assert_allclose(found, expected, rtol=1e-5)


def test_ordinary_rows_are_still_measured_in_single_precision():
    embeddings = np.random.default_rng(0).normal(size=(500, 64)).astype(np.float32)
    embeddings[[101, 203]] = embeddings[[6, 7]] + np.float32(1e-6)  # A text was embedded twice.
    with arrays_for() as arrays:
        for rows in np.vstack([X, X]), embeddings:
            assert Source(arrays, rows, "cosine").space().items.dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_matrix_from_dot_products_is_taken_for_what_it_is(backend, dtype, scale):
    rows = np.vstack([X, X[:9] + np.float32(1e-4)]) * np.float32(scale)
    labels, D = np.append(LABELS, LABELS[:9]), by_dot_products(rows).astype(dtype)
    assert D.diagonal().max() > 1e-3 * scale and abs(D - D.T).max() > 0
    found = metrics.dunn_score(backend.asarray(D), labels, metric="precomputed")
    assert found == pytest.approx(metrics.dunn_score(rows, labels), rel=1e-4)


def test_squares_slightly_below_zero_are_forgiven_in_every_form():
    rows = np.vstack([X, X]) * np.float32(10)
    squares = by_dot_products(rows, squared=True)
    assert squares.min() < -1e-3
    model = KMedoids(3, metric="precomputed").fit(squares)
    assert_array_equal(model.predict(squares[:50]), model.labels_[:50])
    assert hierarchy.linkage(squareform(squares, checks=False))[0, 2] == 0
    assert DBSCAN(1, min_samples=2, metric="precomputed").fit(scipy.sparse.csr_array(squares + 0)).labels_.max() >= 0


def test_what_is_not_rounding_is_still_refused():
    D = pairwise_distances(X.astype(float))
    no_route = np.where(np.quantile(D, 0.2) < D, 1e9, D)
    for wrong in np.exp(-D / D.max()), D + 0.0078 * np.eye(90), no_route + np.eye(90), X @ X.T + 1e4:
        with pytest.raises(ValueError, match="diagonal"):
            metrics.silhouette_score(wrong, LABELS, metric="precomputed")
    with pytest.raises(ValueError, match="not symmetric"):
        hierarchy.linkage((D * (1 + 1e-3 * np.tri(90))).astype(np.float32), metric="precomputed")


def test_an_undeclared_matrix_with_rounding_still_gets_its_warning():
    with pytest.warns(UserWarning, match="looks like a distance matrix"):
        metrics.silhouette_score(by_dot_products(X), LABELS)


@pytest.mark.parametrize("stored", [scipy.sparse.csr_array, scipy.sparse.triu])
def test_a_sparse_matrix_that_stores_every_pair_is_a_matrix(stored):
    D = pairwise_distances(X)
    expected = metrics.silhouette_score(D, LABELS, metric="precomputed")
    assert metrics.silhouette_score(stored(D), LABELS, metric="precomputed") == expected
    D[1, 2] = D[2, 1] = 0
    with pytest.raises(ValueError, match="lacks some pairs"):
        metrics.silhouette_score(stored(D), LABELS, metric="precomputed")


def test_inf_must_mirror_inf_and_is_for_the_density_methods_alone(backend):
    D = np.array([[0, 1, np.inf], [1, 0, 2], [np.inf, 2, 0]])
    with pytest.raises(ValueError, match="contains inf"):
        KMedoids(2, metric="precomputed").fit(backend.asarray(D))
    with arrays_for(given := backend.asarray(D)) as arrays:
        assert_array_equal(backend.to_host(Source(arrays, given, "precomputed", infinite=True).space().distances()), D)
        with pytest.raises(ValueError, match="not symmetric"):
            Source(arrays, backend.asarray(np.triu(D) + np.tril(np.minimum(D, 9))), "precomputed", infinite=True)
