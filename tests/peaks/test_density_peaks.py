"""The densities of ``DensityPeaks`` that have a name, against their dense definitions."""

import pickle

import numpy as np
import pytest
from array_api_compat import array_namespace
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform
from sklearn.exceptions import NotFittedError

from gpuclust import DensityPeaks
from tests.support import dense
from tests.support.datasets import TILE_EDGES, blobs, column, grid

CLASSIC = ["gaussian", "cutoff"]
DENSITIES = [*CLASSIC, "oas"]
ARRAYS = ["rho_", "delta_", "gamma_", "parent_", "center_indices_", "labels_", "halo_"]
TWO_TRIPLES = column([0, 1, 2, 10, 11, 12])


def fit(backend, X, n_clusters=None, *, sample_weight=None, density="gaussian", **params):
    return DensityPeaks(n_clusters, density=density, **params).fit(backend.asarray(X), sample_weight=sample_weight)


def arrays(backend, model):
    return {name: backend.to_host(getattr(model, name)).copy() for name in ARRAYS}


def assert_follows_definition(backend, model, X, *, D=None, k=None):
    """Compare every fitted attribute with the oracle; ``k`` is the neighbour count that an OAS model must have used."""
    D = dense.distances(X) if D is None else D
    rtol = dense.TOLERANCE[X.dtype.type]
    found = arrays(backend, model)
    if model.density == "oas":
        assert model.cutoff_ is None
        assert_allclose(found["rho_"], dense.oas_density(X, k, model.omega), rtol=rtol)
    else:
        cutoff = model.cutoff or dense.cutoff_distance(D, model.percent or 2)
        assert_allclose(model.cutoff_, cutoff, rtol=rtol)
        if model.density == "gaussian":
            # Below the smallest normal number float64 itself has no relative accuracy.
            tiny = np.finfo(np.float64).tiny
            assert_allclose(found["rho_"], dense.gaussian_density(D, model.cutoff_), rtol=rtol, atol=tiny)
        else:
            assert_array_equal(found["rho_"], dense.cutoff_density(D, cutoff))

    # Rounding may order two mathematically equal densities either way, so the rest follows from the model's own.
    expected = dense.peaks(D, found["rho_"], model.n_clusters, min_rho=model.min_rho, min_delta=model.min_delta)
    assert_array_equal(found["parent_"], expected.parent)
    assert_allclose(found["delta_"], expected.delta, rtol=rtol)
    assert_allclose(found["gamma_"], expected.gamma, rtol=rtol)
    assert_array_equal(found["center_indices_"], expected.centers)
    assert_array_equal(found["labels_"], expected.labels)
    assert model.n_clusters_ == len(expected.centers)
    assert_array_equal(found["halo_"], dense.halo(D, expected.rho, expected.labels, cutoff) if model.halo else False)


def check(backend, X, n_clusters=None, **params):
    model = fit(backend, X, n_clusters, **params)
    assert_follows_definition(backend, model, X, k=params.get("n_neighbors"))
    return model


# The definition


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("n", TILE_EDGES)
def test_fit_is_exact_around_tile_edges(backend, n, density):
    check(backend, blobs(n, 2)[0], 4, density=density, percent=5, halo=density != "oas")


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(("d", "dtype"), [(1, np.float64), (2, np.float32), (17, np.float32), (17, np.float64)])
def test_fit_with_defaults_follows_the_definition(backend, d, dtype, density):
    check(backend, blobs(150, d, dtype=dtype)[0], density=density)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("d", [3, 15, 16, 100])
def test_any_number_of_features(fast_backend, d, density):
    check(fast_backend, blobs(60, d)[0], 3, density=density)


@pytest.mark.parametrize("density", DENSITIES)
def test_a_thousand_features(fast_backend, density):
    check(fast_backend, blobs(9, 1025)[0], 3, density=density, percent=20)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.needs_card("it has thousands of rows")
def test_thousands_of_rows_follow_the_definition(fast_backend, dtype, density):
    X = np.round(blobs(2500, 2, 12)[0] * 64) / 64  # squares are exact, so both precisions see the same ties
    check(fast_backend, X.astype(dtype), 12, density=density, halo=density != "oas")


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_attributes_have_the_documented_types(backend, dtype, density):
    model = fit(backend, blobs(40, 2, dtype=dtype)[0], 3, density=density)
    assert {name: (array.dtype, array.shape) for name, array in arrays(backend, model).items()} == {
        "rho_": (np.float64, (40,)),
        "delta_": (dtype, (40,)),
        "gamma_": (np.float64, (40,)),
        "parent_": (np.int64, (40,)),
        "center_indices_": (np.int64, (3,)),
        "labels_": (np.int64, (40,)),
        "halo_": (np.bool_, (40,)),
    }
    assert type(model.cutoff_) is (type(None) if density == "oas" else float)
    assert type(model.n_clusters_) is int
    assert model.n_features_in_ == 2


@pytest.mark.parametrize("density", DENSITIES)
def test_a_second_fit_gives_the_same_bits(backend, density):
    X, _ = blobs(150, 2, dtype=np.float32)
    np.testing.assert_equal(*(arrays(backend, fit(backend, X, density=density)) for _ in range(2)))


@pytest.mark.parametrize("d", [2, 17])
def test_counted_densities_have_the_bits_of_the_cpu(backend, d):
    X, _ = blobs(150, d, dtype=np.float32)
    model, on_cpu = fit(backend, X, 3, density="cutoff"), DensityPeaks(3, density="cutoff").fit(X)
    assert model.cutoff_ == on_cpu.cutoff_
    np.testing.assert_equal(arrays(backend, model), {name: getattr(on_cpu, name) for name in ARRAYS})


# The cut-off distance


@pytest.mark.parametrize("percent", [1e-9, 0.5, 2, 37.3, 50, 99.99, 100])
@pytest.mark.parametrize("X", [blobs(257, 2)[0], grid(257, 2, 7)], ids=["distinct", "tied"])
def test_the_cutoff_is_the_pair_distance_of_the_exact_rank(backend, X, percent):
    check(backend, X, 2, density="cutoff", percent=percent)


@pytest.mark.parametrize(("percent", "cutoff"), [(1, 1), (14, 1), (15, 2), (25, 3), (44, 4), (45, 6), (100, 15)])
def test_the_rank_rounds_halves_up_and_never_interpolates(backend, percent, cutoff):
    # The ten pair distances are 1, 2, 3, 4, 6, 7, 8, 12, 14 and 15.
    assert fit(backend, column([0, 1, 3, 7, 15]), percent=percent).cutoff_ == cutoff


def test_a_cutoff_of_zero_becomes_the_smallest_positive_distance(backend):
    assert check(backend, column([0] * 20 + [3] * 20 + [3.25, 9]), 2).cutoff_ == 0.25


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("percent", [3, 5, 10, 20])
def test_passing_the_fitted_cutoff_back_gives_the_same_model(backend, percent, dtype):
    # The cut-off is a rounded root such as sqrt(2), whose square is not the squared distance it came from.
    X = grid(150, 2, 15, dtype=dtype)
    first = check(backend, X, 3, density="cutoff", percent=percent, halo=True)
    second = fit(backend, X, 3, density="cutoff", cutoff=first.cutoff_, halo=True)
    np.testing.assert_equal(arrays(backend, second), arrays(backend, first))


def test_a_given_cutoff_is_not_narrowed_to_single_precision(backend):
    X = np.array([[0, 0], [1, 0], [2, 0]], dtype=np.float32)
    model = fit(backend, X, density="cutoff", cutoff=np.nextafter(1.0, 2.0))
    assert_array_equal(backend.to_host(model.rho_), [1, 2, 1])


# Ties, duplicates and arithmetic


def test_equal_densities_give_one_root_and_no_cycle(backend):
    found = arrays(backend, fit(backend, TWO_TRIPLES, 2, density="cutoff", cutoff=1.5))
    assert_array_equal(found["rho_"], [1, 2, 1, 1, 2, 1])
    assert_array_equal(found["delta_"], [1, 11, 1, 1, 10, 1])
    assert_array_equal(found["parent_"], [1, -1, 1, 4, 1, 4])
    assert_array_equal(found["labels_"], [0, 0, 0, 1, 1, 1])


def test_a_row_exactly_at_the_cutoff_is_not_counted(backend):
    model = fit(backend, TWO_TRIPLES, density="cutoff", cutoff=1.0)
    assert not backend.to_host(model.rho_).any()
    assert_array_equal(backend.to_host(model.parent_), [-1, 0, 1, 2, 3, 4])
    assert model.n_clusters_ == 1


def test_the_densest_of_equally_near_rows_is_the_parent(backend):
    # Row 0 is 5 from row 1 (one neighbour) and from row 3 (two neighbours).
    model = fit(backend, column([0, -5, -5.5, 5, 5.25, 5.5]), density="cutoff", cutoff=1.0)
    assert backend.to_host(model.parent_)[0] == 3


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_integer_grid_gives_exactly_the_clusters_asked_for(backend, dtype, density):
    X = np.indices((12, 12)).reshape(2, -1).T.astype(dtype)
    model = check(backend, X, 5, density=density, percent=5, halo=density != "oas")
    assert_array_equal(np.unique(backend.to_host(model.labels_)), np.arange(5))


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_duplicates_get_equal_density_and_the_later_one_no_delta(backend, dtype, density):
    source = np.random.default_rng(0).integers(0, 150, 300)
    X = blobs(150, 2, dtype=dtype)[0][source]
    first = np.argmax(source[:, None] == source, axis=1)
    later = first != np.arange(300)
    found = arrays(backend, check(backend, X, 3, density=density))
    assert_array_equal(found["rho_"], found["rho_"][first])
    assert_array_equal(found["delta_"] == 0, later)
    assert_array_equal(found["parent_"][later], first[later])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [2, 17])
def test_far_outliers_keep_their_tiny_gaussian_densities(backend, d, dtype):
    X = np.random.default_rng(0).normal(scale=0.05, size=(200, d))
    X[:5, :2] += [[4, 0], [0, 9], [-14, 0], [0, -25], [500, 500]]
    rho = backend.to_host(check(backend, X.astype(dtype), 2, cutoff=1.0).rho_)
    assert 0 < rho[3] < 1e-250
    assert rho[4] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.needs_card("it has thousands of rows")
def test_gaussian_sums_stay_accurate_among_many_rows(fast_backend, dtype):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.uniform(-40, 40, (100, 2)), blobs(19_900, 2, 10)[0]]).astype(dtype)
    rho = fast_backend.to_host(fit(fast_backend, X, 10, cutoff=0.5).rho_)[:300]
    terms = np.exp(-((dense.distances(X[:300], X) / 0.5) ** 2))
    np.fill_diagonal(terms, 0)
    assert_allclose(rho, terms.sum(axis=1), rtol=dense.TOLERANCE[dtype], atol=np.finfo(np.float64).tiny)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e9)])
def test_an_offset_costs_no_accuracy(backend, dtype, offset, density):
    check(backend, (blobs(100, 2)[0] + offset).astype(dtype), 3, density=density)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e20), (np.float32, 1e-20), (np.float32, 1e-24), (np.float64, 1e200), (np.float64, 1e-200)],
)
def test_scale_changes_only_the_distances(backend, dtype, scale, density):
    X = blobs(100, 2, dtype=dtype)[0]
    scale = 2.0 ** round(np.log2(scale))  # the scaled rows are then exact
    plain, scaled = (fit(backend, X * factor, 3, density=density, percent=10) for factor in (1.0, scale))
    expected, found = arrays(backend, plain), arrays(backend, scaled)
    assert_allclose(found["rho_"], expected["rho_"], rtol=dense.TOLERANCE[dtype])
    assert_allclose(found["delta_"], expected["delta_"] * scale, rtol=dense.TOLERANCE[dtype])
    assert_array_equal(found["labels_"], expected["labels_"])
    assert_array_equal(backend.to_host(scaled.predict(backend.asarray(X * scale))), expected["labels_"])
    if density != "oas":
        assert_allclose(scaled.cutoff_, plain.cutoff_ * scale, rtol=dense.TOLERANCE[dtype])


@pytest.mark.parametrize("density", DENSITIES)
def test_a_denser_row_is_found_beyond_any_neighbor_list(backend, density):
    X = column([start + i / 1000 for start in (0, 0.5) for i in range(40)])
    found = arrays(backend, fit(backend, X, 2, density=density, cutoff=None if density == "oas" else 0.1))
    assert np.count_nonzero(found["parent_"] == -1) == 1
    assert 0.461 - 1e-12 <= found["delta_"][found["center_indices_"]].min() <= 0.539
    assert_array_equal(found["labels_"] == found["labels_"][0], np.arange(80) < 40)


# Degenerate input


@pytest.mark.parametrize(("n", "density"), [(1, "gaussian"), (1, "cutoff"), *[(40, name) for name in DENSITIES]])
def test_equal_rows_are_one_cluster(backend, n, density):
    model = fit(backend, np.full((n, 2), 7.0), density=density)
    found = arrays(backend, model)
    assert model.n_clusters_ == 1
    assert np.isfinite(found["rho_"]).all()
    assert_array_equal(found["parent_"], [-1] + [0] * (n - 1))
    for name in ("labels_", "delta_", "gamma_", "halo_"):
        assert not found[name].any(), name


@pytest.mark.parametrize("density", CLASSIC)
@pytest.mark.parametrize("n_clusters", [None, 1, 2])
def test_two_rows(backend, n_clusters, density):
    check(backend, column([1, 4]), n_clusters, density=density)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("n_clusters", [1, 40])
def test_one_cluster_and_only_singletons(backend, n_clusters, density):
    model = check(backend, grid(40, 2, 6), n_clusters, density=density)
    assert_array_equal(np.unique(backend.to_host(model.labels_)), np.arange(n_clusters))


def test_the_automatic_count_stops_where_gamma_reaches_zero(backend):
    assert check(backend, column([0] * 9 + [5] * 7 + [20] * 5)).n_clusters_ == 3


# The OAS density


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [2, 3, 16, 17, 18, 69])
def test_oas_is_the_same_with_fewer_or_more_neighbors_than_features(backend, k, dtype):
    check(backend, blobs(70, 17, dtype=dtype)[0], 3, density="oas", n_neighbors=k)


@pytest.mark.parametrize("omega", [0, 0.5, 6])
def test_omega_weighs_the_boundary_term(backend, omega):
    check(backend, blobs(70, 2)[0], 3, density="oas", omega=omega)


@pytest.mark.parametrize(
    ("n", "n_neighbors", "k"),
    [(3, None, 2), (5, None, 3), (56, None, 7), (57, None, 8), (50, 0.01, 3), (50, 0.25, 13), (10, 0.99, 9)],
)
def test_the_neighbor_count_comes_from_the_default_or_a_fraction(backend, n, n_neighbors, k):
    X, _ = blobs(n, 2)
    assert_follows_definition(backend, fit(backend, X, 2, density="oas", n_neighbors=n_neighbors), X, k=k)


@pytest.mark.needs_card("it has thousands of rows")
def test_the_default_neighbor_count_stops_at_64(fast_backend):
    X, _ = blobs(4500, 2)
    models = (fit(fast_backend, X, 3, density="oas", n_neighbors=k) for k in (None, 64))
    assert_array_equal(*(fast_backend.to_host(model.rho_) for model in models))


@pytest.mark.parametrize("d", [2, 17])
@pytest.mark.parametrize("shape", ["coincident", "collinear", "constant"])
def test_oas_handles_singular_neighborhoods(backend, shape, d):
    X, _ = blobs(40, d)
    if shape == "coincident":  # rows 0 to 5 see only themselves, and row 6 only them
        X[:6], X[6] = 50.1, 51
    elif shape == "collinear":
        X = np.outer(X[:, 0], np.arange(1, d + 1))
    else:
        X[:, 1:] = 3.3
    check(backend, X, 2, density="oas", n_neighbors=4)


def test_oas_ignores_rotation_translation_and_uniform_scale(backend):
    X, _ = blobs(70, 17)
    rotation, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(17, 17)))
    plain, moved = (fit(backend, rows, 3, density="oas") for rows in (X, 37 * X @ rotation + 5))
    assert_allclose(backend.to_host(moved.rho_), backend.to_host(plain.rho_), rtol=1e-10)


# Centres, halo and cut


@pytest.mark.parametrize(
    "thresholds", [{"min_rho": 3.0, "min_delta": 1.0}, {"min_rho": 7.0}, {"min_delta": 1.5}, {"min_delta": 0}], ids=str
)
def test_thresholds_pick_the_centers(backend, thresholds):
    assert check(backend, blobs(150, 2)[0], percent=5, **thresholds).n_clusters_ > 1


@pytest.mark.parametrize(
    ("thresholds", "centers"), [({"min_delta": 10}, [1]), ({"min_delta": 9.5}, [1, 4]), ({"min_rho": 1}, [1, 4])]
)
def test_a_center_must_exceed_the_thresholds(backend, thresholds, centers):
    model = fit(backend, TWO_TRIPLES, density="cutoff", cutoff=1.5, **thresholds)
    assert_array_equal(backend.to_host(model.center_indices_), centers)


@pytest.mark.parametrize("density", CLASSIC)
def test_the_halo_is_a_mask_that_leaves_labels_alone(backend, density):
    X, _ = blobs(150, 2)
    marked, plain = (arrays(backend, check(backend, X, 6, density=density, percent=5, halo=on)) for on in (True, False))
    assert 0 < marked["halo_"].sum() < 150
    assert_array_equal(marked["labels_"], plain["labels_"])


@pytest.mark.parametrize(("gap", "halo"), [(2.0, True), (2.001, False)])
def test_clusters_exactly_a_cutoff_apart_have_a_border(backend, gap, halo):
    X = column([-1.75, 0, 0.5, 1, 1 + gap, 1.5 + gap, 2 + gap])
    model = check(backend, X, 2, density="cutoff", cutoff=2.0, halo=True)
    assert_array_equal(backend.to_host(model.halo_), [halo] + [False] * 6)


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(
    "choice", [{}, {"n_clusters": 1}, {"n_clusters": 7}, {"min_delta": 1.5}, {"min_rho": 2, "min_delta": 1}], ids=str
)
def test_cut_equals_a_new_fit_and_changes_the_model_only_on_request(backend, choice, density):
    X, _ = blobs(100, 2)
    params = {"density": density, "percent": 5, "halo": density != "oas"}
    model, refitted = fit(backend, X, 4, **params), fit(backend, X, **choice, **params)
    before, expected = arrays(backend, model), arrays(backend, refitted)

    assert_array_equal(backend.to_host(model.cut(**choice)), expected["labels_"], strict=True)
    np.testing.assert_equal(arrays(backend, model), before)
    assert model.n_clusters_ == 4

    assert_array_equal(backend.to_host(model.cut(**choice, inplace=True)), expected["labels_"])
    np.testing.assert_equal(arrays(backend, model), expected)
    assert model.n_clusters_ == refitted.n_clusters_
    assert_array_equal(backend.to_host(model.predict(backend.asarray(X))), expected["labels_"])


def test_cut_and_predict_need_a_fitted_model():
    with pytest.raises(NotFittedError):
        DensityPeaks().cut(2)
    with pytest.raises(NotFittedError):
        DensityPeaks().predict(TWO_TRIPLES)


# Metrics


@pytest.mark.parametrize("density", CLASSIC)
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("manhattan", {}),
        ("sqeuclidean", {}),
        ("cosine", {}),
        ("mahalanobis", {}),
        ("canberra", {}),
        ("minkowski", {"p": 3}),
    ],
)
def test_fit_under_other_metrics(backend, metric, options, density):
    X, _ = blobs(70, 17)
    model = fit(backend, X, 5, density=density, percent=10, halo=True, metric=metric, metric_params=options)
    assert_follows_definition(backend, model, X, D=dense.distances(X, None, metric, **options))


@pytest.mark.parametrize("metric", ["chebyshev", "hamming", "jaccard", "russellrao"])
def test_fit_under_metrics_with_few_distinct_distances(fast_backend, metric):
    X = grid(70, 17, 3)
    model = fit(fast_backend, X, 5, density="cutoff", percent=10, halo=True, metric=metric)
    assert_follows_definition(fast_backend, model, X, D=dense.distances(X, None, metric))


def test_zero_rows_under_cosine_are_a_cluster_of_their_own(backend):
    X = np.vstack([np.zeros((5, 17)), 10 + blobs(20, 17, 1)[0]])
    D = np.ones((25, 25))
    D[:5, :5], D[5:, 5:] = 0, dense.distances(X[5:], None, "cosine")
    model = fit(backend, X, 2, cutoff=0.5, metric="cosine")
    assert_follows_definition(backend, model, X, D=D)
    assert_array_equal(backend.to_host(model.labels_), [1] * 5 + [0] * 20)


@pytest.mark.parametrize("density", CLASSIC)
@pytest.mark.parametrize("form", [np.asarray, squareform], ids=["square", "condensed"])
def test_fit_and_predict_from_precomputed_distances(backend, form, density):
    X, new = grid(70, 2, 12), grid(9, 2, 12, seed=1)
    model = fit(backend, form(dense.distances(X)), 4, density=density, percent=10, halo=True, metric="precomputed")
    assert_follows_definition(backend, model, X)
    to_fitted = dense.distances(new, X)
    expected = backend.to_host(model.labels_)[to_fitted.argmin(axis=1)]
    assert_array_equal(backend.to_host(model.predict(backend.asarray(to_fitted))), expected)


def test_fit_under_a_callable(backend):
    def stretched_manhattan(u, v, stretch):
        xp = array_namespace(u, v)
        return stretch * float(xp.sum(xp.abs(u - v)))

    X = grid(10, 2, 9)
    model = fit(backend, X, 2, percent=30, metric=stretched_manhattan, metric_params={"stretch": 2})
    assert_follows_definition(backend, model, X, D=2 * dense.distances(X, None, "manhattan"))


# Weights


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("n_clusters", [None, 5])
@pytest.mark.parametrize("lightest", [0, 1])
def test_weights_equal_repeated_rows(backend, lightest, n_clusters, density):
    X, _ = blobs(80, 2)
    weights = np.random.default_rng(1).integers(lightest, 5, 80)
    source = np.repeat(np.arange(80), weights)
    present, first_copy = np.unique(source, return_index=True)
    params = {"density": density, "percent": 6, "halo": density != "oas"}
    repeated = check(backend, X[source], n_clusters, **params)
    weighted = fit(backend, X, n_clusters, sample_weight=backend.asarray(weights), **params)
    expected, found = arrays(backend, repeated), arrays(backend, weighted)

    assert weighted.cutoff_ == repeated.cutoff_
    for name in ("rho_", "delta_", "gamma_"):
        assert_allclose(found[name][present], expected[name][first_copy], rtol=1e-10, err_msg=name)
    for name in ("labels_", "halo_"):
        assert_array_equal(found[name][present], expected[name][first_copy], err_msg=name)
    parent = expected["parent_"][first_copy]
    assert_array_equal(found["parent_"][present], np.where(parent < 0, -1, source[parent]))
    assert_array_equal(found["center_indices_"], source[expected["center_indices_"]])


@pytest.mark.parametrize("density", DENSITIES)
def test_few_heavy_rows_equal_their_copies(backend, density):
    # The copies' zero gammas decide the automatic count, and copies fill whole neighbour lists.
    X, weights = column([0, 1, 7, 20]), [30, 2, 12, 5]
    repeated = check(backend, np.repeat(X, weights, axis=0), density=density)
    weighted = fit(backend, X, sample_weight=weights, density=density)
    first_copy = [0, 30, 32, 44]
    assert weighted.n_clusters_ == repeated.n_clusters_
    assert_allclose(backend.to_host(weighted.rho_), backend.to_host(repeated.rho_)[first_copy], rtol=1e-10)
    assert_array_equal(backend.to_host(weighted.labels_), backend.to_host(repeated.labels_)[first_copy])


@pytest.mark.parametrize("density", DENSITIES)
def test_a_row_without_weight_follows_its_nearest_fitted_row(backend, density):
    X, _ = blobs(60, 2)
    X[0] = 1000
    weights = np.arange(60) % 3
    absent, present = np.flatnonzero(weights == 0), np.flatnonzero(weights)
    nearest = present[dense.distances(X[absent], X[present]).argmin(axis=1)]
    model = fit(backend, X, 12, sample_weight=weights.tolist(), density=density)
    found = arrays(backend, model)
    assert not found["rho_"][absent].any()
    assert_array_equal(found["parent_"][absent], nearest)
    assert_array_equal(found["labels_"][absent], found["labels_"][nearest])
    assert set(found["center_indices_"]) <= set(present)

    new, _ = blobs(200, 2, seed=0)
    expected = found["labels_"][present[dense.distances(new, X[present]).argmin(axis=1)]]
    assert_array_equal(backend.to_host(model.predict(backend.asarray(new))), expected)


@pytest.mark.parametrize("heavy", [20_000_001, 3_000_000_001])
def test_counts_go_past_single_precision_and_32_bits(backend, heavy):
    X = np.array([[0, 0], [1, 0], [9, 0]], dtype=np.float32)
    model = fit(backend, X, 2, sample_weight=[heavy, 1, 2], density="cutoff", cutoff=2.0)
    assert_array_equal(backend.to_host(model.rho_), [heavy, heavy, 1])


# Predict


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predict_gives_the_label_of_the_nearest_row_and_ties_to_the_lower(backend, dtype):
    X, new = grid(130, 2, 15, dtype=dtype) * 2, grid(129, 2, 30, dtype=dtype, seed=1)
    model = fit(backend, X, 20)
    expected = backend.to_host(model.labels_)[dense.distances(new, X).argmin(axis=1)]
    assert_array_equal(backend.to_host(model.predict(backend.asarray(new))), expected, strict=True)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_predict_measures_with_the_spread_of_the_fitted_rows(backend, metric):
    X, new = blobs(70, 17)[0], blobs(40, 17, seed=1)[0] * np.arange(1, 18)
    options = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X.T))}
    model = fit(backend, X, 30, metric=metric)
    expected = backend.to_host(model.labels_)[dense.distances(new, X, metric, **options).argmin(axis=1)]
    assert_array_equal(backend.to_host(model.predict(backend.asarray(new))), expected)
    assert_array_equal(backend.to_host(model.predict(backend.asarray(new[:1]))), expected[:1])


def test_predict_takes_rows_of_another_type(backend):
    model = fit(backend, TWO_TRIPLES, 2, density="cutoff", cutoff=1.5)
    for dtype in (np.uint8, np.float32):
        assert_array_equal(backend.to_host(model.predict(backend.asarray(column([250, 3], dtype)))), [1, 0])


def test_fit_predict_returns_the_labels_and_uses_the_weights(backend):
    model = DensityPeaks(2, density="cutoff", cutoff=1.5)
    labels = model.fit_predict(backend.asarray(TWO_TRIPLES), sample_weight=[1, 1, 1, 5, 5, 5])
    assert_array_equal(backend.to_host(labels), [1, 1, 1, 0, 0, 0])
    assert_array_equal(backend.to_host(model.labels_), [1, 1, 1, 0, 0, 0])


def test_an_unpickled_model_still_cuts_and_predicts():
    X, _ = blobs(60, 2)
    model = DensityPeaks(3, halo=True).fit(X)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.cut(5, inplace=True), model.cut(5, inplace=True))
    assert_array_equal(restored.halo_, model.halo_)
    assert_array_equal(restored.predict(X + 0.3), model.predict(X + 0.3))


@pytest.mark.parametrize("seed", range(4))
def test_many_zeros_in_a_float32_matrix_leave_the_smallest_positive_cutoff(backend, seed):
    D = dense.distances(np.random.default_rng(seed).integers(0, 4, (300, 2))).astype(np.float32)
    assert fit(backend, D, metric="precomputed").cutoff_ == 1
