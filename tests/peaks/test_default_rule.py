"""The default density of ``DensityPeaks``: its definition, its cuts, and every kind of input."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_valid_linkage
from sklearn.metrics import adjusted_rand_score

from gpuclust import DensityPeaks, config_context, hierarchy
from tests.peaks.plain_rule import plain_tree
from tests.support import datasets, dense, simulated_gpu
from tests.support.datasets import blobs

ARRAYS = ["rho_", "delta_", "parent_", "prominence_", "peak_indices_", "center_indices_", "labels_", "halo_"]
SEVEN_POINTS = np.array([[0, 0], [1, 0.1], [2.2, 0], [3.5, 0.2], [5, 0], [6.7, 0.3], [9, 0]])


def mixture(n, dtype=np.float64):
    """Three clouds that touch, and one far away."""
    centres = np.array([[0, 0], [4.5, 0], [0, 4.5], [30, 30]])
    return (centres[np.arange(n) % 4] + np.random.default_rng(0).normal(size=(n, 2))).astype(dtype)


def fit(backend, X, n_clusters=None, *, sample_weight=None, **params):
    return DensityPeaks(n_clusters, **params).fit(backend.asarray(X), sample_weight=sample_weight)


def arrays(backend, model):
    return {name: backend.to_host(getattr(model, name)).copy() for name in ARRAYS}


def assert_follows_definition(backend, model, D, weights=None, rtol=1e-8):
    found, expected = arrays(backend, model), plain_tree(D, weights)
    assert_allclose(found["rho_"], expected.rho, rtol=rtol)
    assert_array_equal(found["parent_"], expected.parent)
    assert_allclose(found["prominence_"], expected.prominence, rtol=1e-5, atol=1e-4)
    to_parent = np.where(expected.parent < 0, D.max(axis=1), D[np.arange(len(D)), expected.parent])
    assert_allclose(found["delta_"], to_parent, rtol=rtol)


# The definition


@pytest.mark.kernels
@pytest.mark.parametrize(("dtype", "weighted"), [(np.float64, False), (np.float32, True)])
def test_the_tree_follows_the_definition(backend, dtype, weighted):
    X = mixture(161, dtype)
    weights = np.random.default_rng(1).uniform(0.5, 3, len(X)) if weighted else None
    model = fit(backend, X, sample_weight=weights)
    assert_follows_definition(backend, model, dense.distances(X), weights, 1e-5 if dtype is np.float32 else 1e-10)
    assert model.noise_level_ == pytest.approx(np.sqrt(3.5 * np.log(161)))
    assert model.n_clusters_ == 4


def test_the_tree_follows_the_definition_when_the_search_is_pruned(engine_backend, routes):
    routes.prune()
    X = mixture(300)
    assert_follows_definition(engine_backend, fit(engine_backend, X), dense.distances(X))


def test_tied_densities_go_to_the_lower_row(backend):
    X = np.indices((12, 12)).reshape(2, -1).T.astype(np.float64)
    model = fit(backend, X)
    assert_follows_definition(backend, model, dense.distances(X))
    assert model.n_clusters_ == 1


def test_worked_values(backend):
    model = fit(backend, SEVEN_POINTS)
    rho = [0.397685, 0.676085, 0.674301, 0.554384, 0.485116, 0.413944, 0.198659]
    assert backend.to_host(model.rho_) == pytest.approx(rho, abs=5e-7)
    assert_array_equal(backend.to_host(model.parent_), [1, -1, 1, 2, 3, 4, 5])
    assert model.n_clusters_ == 1


@pytest.mark.parametrize(
    ("name", "count", "prominences"),
    [
        ("flame", 2, [np.inf, 4.4211, 1.1209]),
        ("aggregation", 7, [np.inf] * 5 + [5.9069, 5.5248, 0.8408]),
        ("jain", 2, [np.inf, 9.7268]),
        ("r15", 15, [np.inf]),
    ],
)
def test_worked_prominences_of_published_sets(name, count, prominences):
    model = DensityPeaks().fit(datasets.labelled(name)[0])
    assert model.n_clusters_ == count
    assert model.prominence_[model.peak_indices_[: len(prominences)]] == pytest.approx(prominences, abs=5e-5)
    if name == "flame":
        assert model.center_indices_.tolist() == [229, 83]
        assert np.bincount(model.labels_).tolist() == [87, 153]


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_a_few_rows_are_one_cluster(backend, n):
    model = fit(backend, SEVEN_POINTS[:n], halo=True)
    assert model.n_clusters_ == 1
    assert_array_equal(np.sort(backend.to_host(model.cut(n))), np.arange(n))
    assert model.linkage_matrix_.shape == (0, 4)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 2.0**-80), (np.float64, 2.0**600)])
def test_the_unit_changes_only_densities_and_distances(dtype, scale):
    X = mixture(161, dtype)
    plain, scaled = DensityPeaks().fit(X), DensityPeaks().fit(X * dtype(scale))
    assert_array_equal(scaled.parent_, plain.parent_)
    assert_allclose(scaled.rho_ * scale, plain.rho_, rtol=1e-10)
    assert_allclose(scaled.prominence_, plain.prominence_, atol=1e-6)


def test_the_order_of_the_rows_changes_no_label():
    X = mixture(400)
    order = np.random.default_rng(0).permutation(400)
    assert_array_equal(DensityPeaks().fit_predict(X[order]), DensityPeaks().fit_predict(X)[order])


@pytest.mark.parametrize(("given", "k"), [(5, 5), (0.1, 16), (1000, 160)])
def test_n_neighbors_sets_the_length_of_the_lists(given, k):
    X = mixture(161)
    near = np.argsort(dense.distances(X), axis=1)[:, : k + 1]
    plain = -np.log(np.sort(dense.distances(X), axis=1)[:, 1 : k + 1].mean(axis=1))
    heights = plain + 0.5 * (plain - plain[near].mean(axis=1))
    assert_allclose(DensityPeaks(n_neighbors=given).fit(X).rho_, np.exp(heights), rtol=1e-10)


# Work space


@pytest.mark.parametrize("pruned", [False, True])
def test_lists_in_blocks_give_the_same_bits(engine_backend, routes, pruned):
    routes.prune(pruned)
    X, weights = mixture(600), 1 + np.arange(600) % 3
    whole = fit(engine_backend, X, sample_weight=weights, halo=True)
    with config_context(memory=2**17):
        in_blocks = fit(engine_backend, X, sample_weight=weights, halo=True)
    np.testing.assert_equal(arrays(engine_backend, in_blocks), arrays(engine_backend, whole))


@pytest.mark.parametrize("density", ["gaussian", "cutoff", "oas"])
def test_the_budget_changes_no_bit_of_a_named_density(density):
    X = datasets.grid(1500, 2, 60)
    whole = DensityPeaks(density=density).fit(X)
    with config_context(memory=2**17):
        in_blocks = DensityPeaks(density=density).fit(X)
    for name in ("rho_", "parent_", "labels_"):
        assert_array_equal(getattr(in_blocks, name), getattr(whole, name))


@pytest.mark.skipif(not simulated_gpu.is_active(), reason="only the simulated GPU counts launches")
def test_a_pruned_fit_with_several_pieces_stays_within_its_launches_and_waits(gpu, routes):
    from tests.support.simulated_gpu.profile import profile

    # As on 100,000 rows, the search of all rows is pruned and that of a few peaks is not.
    routes.prune_above(1000)
    X = gpu.asarray(mixture(1100, np.float32))
    with profile() as report:
        DensityPeaks().fit(X)
    assert 0 < report.totals["launches"] <= 150 and report.totals["waits"] <= 15


def test_a_full_table_of_saddles_grows(engine_backend, routes):
    routes.crowd_the_saddles()
    X = np.random.default_rng(0).uniform(size=(300, 2))
    assert_follows_definition(engine_backend, fit(engine_backend, X), dense.distances(X))


# Cuts, the halo and the tree of peaks


@pytest.mark.parametrize("n_clusters", [None, 1, 3, 40])
def test_cut_equals_a_new_fit_and_changes_the_model_only_on_request(backend, n_clusters):
    X = mixture(161)
    model = fit(backend, X, 2, halo=True)
    before, expected = arrays(backend, model), arrays(backend, fit(backend, X, n_clusters, halo=True))
    assert_array_equal(backend.to_host(model.cut(n_clusters)), expected["labels_"], strict=True)
    np.testing.assert_equal(arrays(backend, model), before)
    model.cut(n_clusters, inplace=True)
    np.testing.assert_equal(arrays(backend, model), expected)
    assert_array_equal(backend.to_host(model.predict(backend.asarray(X))), expected["labels_"])


def test_centres_rank_by_prominence_and_then_by_gamma():
    model = DensityPeaks(40).fit(mixture(161))
    ranking = np.lexsort((-model.gamma_, -model.prominence_, model.parent_ >= 0))
    assert_array_equal(model.center_indices_, ranking[:40])
    assert_array_equal(model.peak_indices_, ranking[: np.count_nonzero(model.prominence_)])
    follows = np.setdiff1d(np.arange(161), model.center_indices_)
    assert_array_equal(model.labels_[follows], model.labels_[model.parent_[follows]])


@pytest.mark.parametrize("n_clusters", [1, 3, 5])
def test_the_halo_lies_below_the_highest_saddle_of_its_cluster(backend, n_clusters):
    X = mixture(161)
    found = arrays(backend, fit(backend, X, n_clusters, halo=True))
    labels, borders = found["labels_"], np.zeros(n_clusters)
    for first, second, rho in plain_tree(dense.distances(X)).saddles:
        if labels[first] != labels[second]:
            np.maximum.at(borders, labels[[first, second]], rho)
    decided = ~np.isclose(found["rho_"], borders[labels], rtol=1e-6)
    assert_array_equal(found["halo_"][decided], (found["rho_"] < borders[labels])[decided])
    assert found["halo_"].any() == (n_clusters > 1)


def test_cutting_the_linkage_matrix_groups_the_peaks_as_cut_does(backend):
    model = fit(backend, mixture(400))
    Z, peaks = backend.to_host(model.linkage_matrix_), backend.to_host(model.peak_indices_)
    assert is_valid_linkage(Z) and len(Z) == len(peaks) - 1 > 4
    assert_array_equal(Z[:-1, 2], backend.to_host(model.prominence_)[peaks[:1:-1]])
    assert Z[-1, 2] == 1.5 * Z[-2, 2]
    for count in range(1, len(peaks) + 1):
        assert adjusted_rand_score(hierarchy.cut(Z, count), backend.to_host(model.cut(count))[peaks]) == 1


# The parameters of the Gaussian


@pytest.mark.parametrize("params", [{"cutoff": 1.0}, {"percent": 2}, {"min_rho": 1}, {"min_delta": 2}], ids=str)
def test_a_parameter_of_the_gaussian_selects_it(params):
    X = mixture(161)
    model = DensityPeaks(**params).fit(X)
    assert_array_equal(model.rho_, DensityPeaks(density="gaussian", **params).fit(X).rho_)
    assert model.prominence_ is model.peak_indices_ is model.linkage_matrix_ is model.noise_level_ is None


def test_thresholds_in_a_cut_select_the_gaussian_too(backend):
    X, weights = mixture(161), np.arange(161) % 3
    model = fit(backend, X, sample_weight=weights, halo=True)
    expected = fit(backend, X, sample_weight=weights, halo=True, min_rho=1, min_delta=2)
    assert_array_equal(backend.to_host(model.cut(min_rho=1, min_delta=2)), backend.to_host(expected.labels_))
    assert model.cutoff_ is None

    model.cut(min_rho=1, min_delta=2, inplace=True)
    assert model.cutoff_ == expected.cutoff_
    assert_array_equal(backend.to_host(model.halo_), backend.to_host(expected.halo_))
    model.cut(3, inplace=True)
    assert model.density == "gaussian"


def test_thresholds_that_cannot_be_served_name_the_cause():
    X = mixture(40)
    with pytest.raises(ValueError, match="fit again with density='gaussian'"):
        DensityPeaks(metric="precomputed").fit(dense.distances(X)).cut(min_delta=1)
    with pytest.raises(ValueError, match="whole numbers in sample_weight"):
        DensityPeaks().fit(X, sample_weight=np.full(40, 0.5)).cut(min_delta=1)


# Weights, copies and other input


def test_weights_equal_repeated_rows(backend):
    X, weights = mixture(161), np.random.default_rng(1).integers(0, 4, 161)
    source = np.repeat(np.arange(161), weights)
    present, first_copy = np.unique(source, return_index=True)
    weighted = arrays(backend, fit(backend, X, sample_weight=weights, halo=True))
    repeated = arrays(backend, fit(backend, X[source], halo=True))
    for name in ("rho_", "delta_", "prominence_", "labels_", "halo_"):
        assert_array_equal(weighted[name][present], repeated[name][first_copy], err_msg=name)
    assert_array_equal(weighted["center_indices_"], source[repeated["center_indices_"]])

    later = np.setdiff1d(np.arange(len(source)), first_copy)
    assert not repeated["delta_"][later].any() and not repeated["prominence_"][later].any()
    assert_array_equal(source[repeated["parent_"][later]], source[later])


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_a_common_factor_of_the_weights_changes_no_label(factor):
    X = mixture(161)
    assert_array_equal(DensityPeaks().fit_predict(X, sample_weight=np.full(161, factor)), DensityPeaks().fit_predict(X))


@pytest.mark.parametrize("params", [{}, {"cutoff": 1.0}], ids=str)
def test_a_row_without_weight_is_in_the_halo_only_if_its_parent_is(params):
    X, weights = mixture(400), np.arange(400) % 5 > 0
    model = DensityPeaks(4, halo=True, **params).fit(X, sample_weight=weights)
    assert_array_equal(model.halo_[~weights], model.halo_[model.parent_[~weights]])
    assert 0 < model.halo_[~weights].mean() < 0.7


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "precomputed"])
def test_other_metrics_follow_the_definition(backend, metric):
    X = blobs(120, 4)[0]
    D = dense.distances(X, None, "euclidean" if metric == "precomputed" else metric)
    assert_follows_definition(backend, fit(backend, D if metric == "precomputed" else X, metric=metric), D)


@pytest.mark.parametrize("form", ["matrix", "callable", "sparse"])
def test_copies_are_found_in_every_form_of_input(form):
    X = mixture(48)[np.random.default_rng(0).integers(0, 48, 80)]
    given, metric = {
        "matrix": (dense.distances(X), "precomputed"),
        "callable": (X, lambda u, v: float(np.hypot(*(u - v)))),
        "sparse": (scipy.sparse.csr_array(X), "euclidean"),
    }[form]
    model, expected = DensityPeaks(metric=metric).fit(given), DensityPeaks().fit(X)
    assert_array_equal(model.parent_, expected.parent_)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.rho_, expected.rho_, rtol=1e-9)


def test_copies_in_a_matrix_are_found_on_every_device(backend):
    X = mixture(48)[np.random.default_rng(0).integers(0, 48, 80)]
    model = fit(backend, dense.distances(X), metric="precomputed")
    assert_array_equal(backend.to_host(model.parent_), DensityPeaks().fit(X).parent_)


def test_an_unpickled_model_cuts_and_keeps_no_matrix():
    model = DensityPeaks(halo=True, metric="precomputed").fit(dense.distances(mixture(161)))
    stored = pickle.dumps(model)
    restored = pickle.loads(stored)
    assert len(stored) < 161 * 161
    assert_array_equal(restored.cut(5, inplace=True), model.cut(5, inplace=True))
    assert_array_equal(restored.halo_, model.halo_)
    assert_array_equal(restored.linkage_matrix_, model.linkage_matrix_)


def test_a_pickle_holds_no_row_of_weight_zero():
    X = mixture(161)
    model = DensityPeaks(halo=True).fit(X, sample_weight=np.arange(161) > 0)
    stored = pickle.dumps(model)
    assert X[0].tobytes() not in stored and X[1].tobytes() in stored
    assert_array_equal(pickle.loads(stored).predict(X), model.labels_)


@pytest.mark.parametrize("kind", ["table", "places", "sparse"])
def test_thresholds_in_a_cut_serve_every_kind_of_row(kind):
    X, weights = mixture(80), np.arange(80) % 4
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "colour": np.where(X[:, 0] > 2, "red", "blue")})
    given, metric = {
        "table": (table, "gower"),
        "places": (np.radians(X), "haversine"),
        "sparse": (scipy.sparse.csr_array(X), "euclidean"),
    }[kind]
    model = DensityPeaks(metric=metric).fit(given, sample_weight=weights)
    expected = DensityPeaks(metric=metric, min_delta=0.05).fit(given, sample_weight=weights)
    assert_array_equal(model.cut(min_delta=0.05, inplace=True), expected.labels_)
    assert_allclose(model.delta_, expected.delta_)
    assert_array_equal(model.predict(given), expected.labels_)


def test_a_common_factor_on_fractional_weights_changes_no_label_of_few_rows():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(20, 2)), rng.uniform(1, 3, 20)
    labels = [DensityPeaks().fit(rows, sample_weight=factor * weights).labels_.tolist() for factor in (1e-3, 1, 1e3)]
    assert labels[0] == labels[1] == labels[2]
