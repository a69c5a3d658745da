"""Promises that hold for every input: for all of ``cases.py``, and then on small tables of ties and duplicates."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from gpuclust import DensityPeaks, config_context, metrics
from gpuclust._engine.sweep.cpu.quantize import CpuQuantizer
from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support import dense
from tests.support.cases import assert_close, each_case, points, wide_rows
from tests.support.strategies import integers, tables

N = 530  # enough for mirrored sums, and for k-medoids' table
seeds = pytest.mark.parametrize("seed", range(2))


@pytest.fixture(autouse=True)
def products_at_any_size(request, monkeypatch):
    if "case" in request.fixturenames and request.getfixturevalue("case").form is wide_rows:
        monkeypatch.setattr(CpuQuantizer, "fewest", (0, 0))


@seeds
@each_case("shuffle")
def test_results_follow_their_rows_through_a_shuffle(fast_backend, case, seed):
    X, order = points(N, 2 + seed, seed=seed), np.random.default_rng(seed).permutation(N)
    assert_close(case.run(fast_backend.asarray(X[order])), case.at(case.run(fast_backend.asarray(X)), order))


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e9)])
@each_case("units")
def test_moving_the_rows_changes_nothing(backend, case, dtype, offset):
    moved = (points(100) * 1024 + offset).astype(dtype)
    found, expected = (case.run(backend.asarray(X), scale=1024) for X in (moved, moved - dtype(offset)))
    assert_close(found, expected, dtype)


@pytest.mark.parametrize(("dtype", "power"), [(np.float32, 67), (np.float32, -80), (np.float64, -600)])
@each_case("units")
def test_a_power_of_two_scales_the_distances_and_changes_no_other_bit(backend, case, dtype, power):
    X, scale = points(100, dtype=dtype), 2.0**power
    found = case.run(backend.asarray(X * dtype(scale)), scale=scale)
    assert_equal(found, case.scaled(case.run(backend.asarray(X)), scale))


@seeds
@each_case("weights")
def test_whole_weights_are_repeated_rows(backend, case, seed):
    X, weights = points(100, seed=seed), np.random.default_rng(seed).choice([1, 1, 1, 2, 3], 100)
    repeated = case.run(backend.asarray(np.repeat(X, weights, axis=0)))
    assert_close(case.run(backend.asarray(X), weights), case.at(repeated, np.cumsum(weights) - weights))


@each_case()
def test_the_thread_count_changes_no_bit(monkeypatch, case):
    for module in "sweep.cpu.runner", "kmeans.cpu.steps":
        monkeypatch.setattr(f"gpuclust._engine.{module}.INLINE_WORK", 2**14)
    X = points(2500, 3, dtype=np.float32)
    assert_equal(case.run(X, n_jobs=5), case.run(X, n_jobs=1))


@seeds
@each_case()
def test_the_smallest_budget_changes_only_rounding(fast_backend, case, seed):
    X = fast_backend.asarray(points(N, [2, 17][seed], seed=seed))
    expected = case.run(X, scale=1 + 9 * seed)
    with config_context(memory=2**16):
        assert_close(case.run(X, scale=1 + 9 * seed), expected)


@each_case("boxes")
def test_the_pruned_sweep_agrees_with_the_dense_one(engine_backend, monkeypatch, case):
    X, results = engine_backend.asarray(points(N)), []
    for pruned in False, True:
        monkeypatch.setattr(type(engine_backend.engine), "ordering_pays", lambda *_, pruned=pruned: pruned)
        results.append(case.run(X))
    assert_close(*results)


@each_case("matrix")
def test_the_sweep_of_a_matrix_agrees_with_the_dense_one(engine_backend, case):
    X = engine_backend.asarray(points(N))
    assert_close(case.run(pairwise_distances(X), metric="precomputed"), case.run(X))


repeatable = settings(derandomize=True, deadline=None, max_examples=40)
norms = st.sampled_from(["euclidean", "manhattan", "chebyshev"])


@st.composite
def clusterings(draw):
    X = draw(tables())
    labels = draw(integers(len(X), 0, min(5, len(X) - 2)))
    assume(np.ptp(labels))
    return X, labels


@repeatable
@given(tables(), norms)
def test_distances_are_a_metric(X, metric):
    D = pairwise_distances(X, metric=metric)
    assert_array_equal(D, D.T)
    assert_array_equal(D == 0, (X[:, None] == X).all(axis=2))
    assert np.all(D[:, None, :] <= (D[:, :, None] + D) * (1 + 4 * np.finfo(X.dtype).eps))


@repeatable
@given(tables(), norms, st.data())
def test_neighbors_are_the_start_of_a_stable_sort(X, metric, data):
    k = data.draw(st.integers(1, len(X) - 1))
    distances, indices = nearest_neighbors(X, n_neighbors=k, metric=metric)
    expected = dense.neighbors(dense.distances(X, None, metric), k, skip_self=True)
    assert_array_equal(indices, expected[1])
    assert_array_equal(distances, expected[0].astype(X.dtype))


@repeatable
@given(tables(), norms, st.integers(1, 100), st.data())
def test_counted_density_peaks_equal_the_definition(X, metric, percent, data):
    X = X.astype(np.float64)  # in float32, rounding would decide between equal gammas such as 2 sqrt(9/2) and 3 sqrt(2)
    n_clusters = data.draw(st.integers(1, len(X)))
    model = DensityPeaks(n_clusters, density="cutoff", percent=percent, metric=metric, halo=True).fit(X)
    D = dense.distances(X, None, metric)
    cutoff = dense.cutoff_distance(D, percent)
    expected = dense.peaks(D, dense.cutoff_density(D, cutoff), n_clusters)
    assert model.cutoff_ == cutoff
    assert_array_equal(model.rho_, expected.rho)
    assert_array_equal(model.parent_, expected.parent)
    assert_array_equal(model.labels_, expected.labels)
    assert_array_equal(model.halo_, dense.halo(D, expected.rho, expected.labels, cutoff))


@repeatable
@given(tables(), st.sampled_from(["gaussian", "cutoff", "oas"]))
def test_parents_form_one_tree_and_each_cut_splits_one_cluster(X, density):
    model = DensityPeaks(density=density).fit(X)
    rank = np.argsort(np.argsort(-model.rho_, kind="stable"))
    assert_array_equal(model.parent_ == -1, rank == 0)
    assert np.all(rank[model.parent_[rank > 0]] < rank[rank > 0])
    for k in range(1, min(len(X), 6)):
        coarse, fine = model.cut(k), model.cut(k + 1)
        assert set(fine) == set(range(k + 1))
        assert_array_equal(fine[fine < k], coarse[fine < k])
        assert len(set(coarse[fine == k])) == 1


@repeatable
@given(tables(), st.sampled_from(["gaussian", "cutoff", "oas"]), st.integers(1, 100), st.data())
def test_weighted_densities_equal_those_of_repeated_rows(X, density, percent, data):
    weights = data.draw(integers(len(X), 1, 4))
    model = DensityPeaks(1, density=density, percent=percent)
    expected = model.fit(np.repeat(X, weights, axis=0)).rho_[np.cumsum(weights) - weights]
    found = model.fit(X, sample_weight=weights).rho_
    assert_allclose(found, expected, rtol=dense.TOLERANCE[X.dtype.type], atol=np.finfo(np.float64).tiny)


@repeatable
@given(clusterings(), norms, st.data())
def test_silhouettes_follow_their_rows_through_a_shuffle(clustering, metric, data):
    X, labels = clustering
    order = np.array(data.draw(st.permutations(range(len(X)))))
    expected = dense.silhouette_samples(dense.distances(X, None, metric), labels)
    found = metrics.silhouette_samples(X[order], labels[order], metric=metric)
    assert_allclose(found, expected[order], rtol=0, atol=dense.TOLERANCE[X.dtype.type])
    assert np.abs(found).max() <= 1


@repeatable
@given(clusterings(), st.data())
def test_weighted_indices_equal_those_of_repeated_rows(clustering, data):
    X, labels = clustering
    weights = data.draw(integers(len(X), 1, 4))
    expected = dense.indices(np.repeat(X, weights, axis=0), np.repeat(labels, weights))
    assume(expected["dunn_centroid"] > 1e-3)  # coinciding centroids leave only rounding to compare
    found = metrics.evaluate(X, labels, sample_weight=weights)
    tolerance = dense.TOLERANCE[X.dtype.type]
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=tolerance, atol=tolerance * (name == "silhouette"), err_msg=name)


@repeatable
@given(st.integers(1, 40).flatmap(lambda n: integers((2, n), -1, 5)))
def test_external_scores_are_symmetric_and_bounded(labelings):
    a, b = labelings
    for score, lowest in [
        (metrics.adjusted_rand_score, -0.5),
        (metrics.normalized_mutual_info_score, 0),
        (metrics.clustering_accuracy, 1 / len(a)),
    ]:
        assert_allclose(score(a, b), score(b, a), rtol=0, atol=1e-12)
        assert lowest <= score(a, b) <= 1
    precision, recall, f1 = metrics.pair_precision_recall_f1(a, b)
    assert metrics.pair_precision_recall_f1(b, a) == (recall, precision, f1)
