"""``DBSCAN`` against a plain dense version, scikit-learn and values from R."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import gpuclust
from gpuclust import DBSCAN
from tests.support import datasets, dense
from tests.support.datasets import TWO_RUNS, blobs, grid, on_a_line


def plain(D, eps, min_samples, weights=None):
    """Labels and core rows, from the definition."""
    near = eps >= D
    core = np.flatnonzero(near @ (np.ones(len(D)) if weights is None else weights) >= min_samples)
    parts = connected_components(near[np.ix_(core, core)])[1]  # numbered by their first row
    labels = np.where(near[:, core], parts, len(D)).min(axis=1, initial=len(D))
    return np.where(labels == len(D), -1, labels), core


def fitted(device, X, eps, min_samples, weights=None, **params):
    X = X if scipy.sparse.issparse(X) else device.asarray(X)
    model = DBSCAN(eps, min_samples=min_samples, **params).fit(X, sample_weight=weights)
    return device.to_host(model.labels_), device.to_host(model.core_sample_indices_)


def from_sklearn(X, eps, min_samples, weights=None, **params):
    model = sklearn.cluster.DBSCAN(eps, min_samples=min_samples, **params).fit(X, sample_weight=weights)
    return model.labels_, model.core_sample_indices_


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_array_equal(a, b)


@pytest.fixture(params=[False, True], ids=["dense", "pruned"])
def device(request, engine_backend, routes):
    routes.leave_out_the_cells()
    routes.prune(request.param)
    return engine_backend


def test_the_attributes_and_predictions_follow_the_definition(backend):
    X, new = np.split(blobs(500, 2)[0], [300])
    labels, core = plain(dense.distances(X), 0.4, 5)
    model = DBSCAN(0.4).fit(backend.asarray(X))
    assert_same(map(backend.to_host, (model.labels_, model.core_sample_indices_)), (labels, core))
    assert_array_equal(backend.to_host(model.components_), X[core])
    assert model.n_clusters_ == labels.max() + 1 > 2
    D = dense.distances(new, X[core])
    expected = np.where(D.min(axis=1) <= 0.4, labels[core][D.argmin(axis=1)], -1)
    model.set_params(eps=9)  # takes effect at the next fit
    assert_array_equal(backend.to_host(model.predict(backend.asarray(new))), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), expected)


@pytest.mark.parametrize("case", datasets.reference_cases("dbscan"))
def test_values_from_r(backend, case):
    params, expected = case["params"], case["expected"]
    labels, core = fitted(backend, datasets.reference_data(case)[0], **params)
    reference = np.array(expected["core_labels"])
    assert_array_equal(core, np.flatnonzero(reference >= 0))
    assert_array_equal(labels[core, None] == labels[core], reference[core, None] == reference[core])
    assert_array_equal(labels < 0, np.array(expected["labels"]) < 0)


def test_eps_is_inclusive(backend):
    assert fitted(backend, on_a_line([0, 1, 2, 10]), 1, 3)[0].tolist() == [0, 0, 0, -1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_eps_is_never_narrowed(backend, dtype):
    assert fitted(backend, on_a_line([0, 1, 2, 10]).astype(dtype), np.nextafter(1, 0), 3)[0].tolist() == [-1] * 4


def test_squares_are_compared_as_in_scikit_learn():
    X = np.array([[0.0, 0, 0], [1, 1, 1]])  # the square of the rounded root of 3 is below 3
    assert DBSCAN(3**0.5, min_samples=2).fit_predict(X).tolist() == [-1, -1]
    assert from_sklearn(X, 3**0.5, 2, algorithm="brute")[0].tolist() == [-1, -1]


@pytest.mark.parametrize("second", [9, 8.5])
def test_a_shared_border_row_joins_the_first_cluster(device, second):
    labels, core = fitted(device, on_a_line([0, 1, 2, 3, 6, second, 10, 11, 11.5]), 3, 4)
    assert labels.tolist() == [0] * 5 + [1] * 4
    assert 4 not in core


def test_no_cap_on_neighbours_splits_a_cluster(device):
    assert not fitted(device, TWO_RUNS, 1, 5)[0].any()


@pytest.mark.parametrize("seed", range(12))
def test_random_inputs_get_the_labels_of_scikit_learn(device, seed):
    rng = np.random.default_rng(seed)
    n = [1, 2, 33, 257, 700, 2500][seed % 6]
    X = grid(n, 2, int(n**0.5) + 1, seed=seed) if seed % 4 == 1 else blobs(n, 2, 5, seed=seed)[0]
    weights = [None, rng.integers(0, 4, n) + np.eye(1, n)[0], rng.exponential(size=n), rng.normal(1, 1, n)]
    for w in weights:
        args = X, rng.choice([0.2, 0.5, 1, 2]), int(rng.integers(1, 16)), w
        assert_same(fitted(device, *args), from_sklearn(*args, algorithm="kd_tree"))


def labels_and_cores(X, eps, min_samples, weights=None):
    model = DBSCAN(eps, min_samples=min_samples).fit(X, sample_weight=weights)
    return model.labels_, model.core_sample_indices_


IN_THE_PLANE = {
    "blobs": blobs(1500, 2, 5)[0],
    "ties at eps": grid(1500, 2, 40) / 2,
    "tenths": grid(1500, 2, 70) / 10,  # Rounding decides the pairs that are 0.5 apart.
    "offset": blobs(1500, 2, 5)[0] + 1e5,
    "outliers": np.r_[blobs(1500, 2, 5)[0], [[-1e6, 3], [2, 1e5]]],
    "across": np.c_[np.random.default_rng(0).uniform(0, 150, 700), np.zeros(700)],
    "upright": np.c_[np.zeros(700), np.random.default_rng(0).uniform(0, 150, 700)],
    "one row": np.ones((1, 2)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", IN_THE_PLANE)
def test_the_grid_gives_the_labels_of_all_pairs(routes, name, dtype):
    routes.insist_on_cells()
    X = IN_THE_PLANE[name].astype(dtype)
    for eps, min_samples in (0.1, 1), (0.2, 3), (0.5, 5), (0.5, 24), (2, 70), (1e9, 5), (1, 10**400):
        routes.prune(False)
        expected = labels_and_cores(X, eps, min_samples)
        routes.prune(True)
        assert_same(labels_and_cores(X, eps, min_samples), expected)


@pytest.mark.parametrize("allowance", [0, 8, 2**10])
def test_the_tree_takes_over_the_steps_that_the_grid_cannot_do(routes, allowance):
    routes.allow_cells(allowance)
    X = blobs(1500, 2, 5, dtype=np.float64)[0]
    for weights in None, np.random.default_rng(0).normal(1, 2, len(X)):
        assert_same(labels_and_cores(X, 0.3, 6, weights), from_sklearn(X, 0.3, 6, weights))


@pytest.mark.parametrize("eps", [1e-8, 1e-12, 1e-20, 1e-200])
def test_a_radius_too_small_for_a_grid_joins_only_copies(eps):
    X = np.tile(blobs(600, 2, dtype=np.float64)[0], (2, 1))
    assert_array_equal(labels_and_cores(X, eps, 2)[0], np.arange(1200) % 600)


@pytest.mark.parametrize("eps", [1.0, 1.4, 3.0])
def test_rounds_over_many_features(engine_backend, routes, eps):
    routes.prune(True)
    X = blobs(4200, 6, 4, dtype=np.float64 if engine_backend.name == "numpy" else np.float32)[0]
    assert_same(fitted(engine_backend, X, eps, 8), from_sklearn(X, eps, 8))


@pytest.mark.parametrize("length", [300, pytest.param(20_000, marks=pytest.mark.needs_card("60,000 rows"))])
@pytest.mark.parametrize("zeros", [0, 1], ids=["plane", "space"])
def test_a_chain_in_random_order_is_one_cluster_on_any_threads_and_budget(fast_backend, routes, length, zeros):
    routes.prune(True)
    steps = np.random.default_rng(0).permutation(3 * length)
    X = np.c_[steps % length, steps // length * 2.0, np.zeros((3 * length, zeros))]
    expected = np.argsort(np.argsort([np.flatnonzero(X[:, 1] == y)[0] for y in (0, 2, 4)]))[steps // length]
    for settings in {"n_threads": 1}, {"n_threads": 8}, {"n_threads": 3, "memory": 2**20}:
        with gpuclust.config_context(**settings):
            assert_array_equal(fitted(fast_backend, X, 1, 2)[0], expected)


@pytest.mark.needs_card("a million rows; the chain above takes the same path")
@pytest.mark.parametrize("n_features", [2, 3])
def test_a_million_rows_within_eps_need_linear_memory(fast_backend, n_features):
    X = fast_backend.asarray(np.random.default_rng(0).random((1_000_000, n_features)))
    tracemalloc.start()
    model = DBSCAN(2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert not model.labels_.any()
    assert len(model.core_sample_indices_) == len(X)


@pytest.mark.parametrize(("parts", "heavy"), [(3, 1e300), (10, 1.0), (49, 5.0)])
def test_fractions_add_up_however_they_were_rounded(backend, parts, heavy):
    X = on_a_line([0] * parts + [5] * (parts - 1) + [9])
    weights = np.r_[np.full(2 * parts - 1, 1 / parts), heavy]
    assert fitted(backend, X, 1, 1, weights)[0].tolist() == [0] * parts + [-1] * (parts - 1) + [1]


def test_without_core_rows_everything_is_noise(backend):
    X = backend.asarray(blobs(20, 2)[0])
    model = DBSCAN(min_samples=21).fit(X)
    assert (model.n_clusters_, model.components_.shape) == (0, (0, 2))
    assert backend.to_host(model.labels_).tolist() == backend.to_host(model.predict(X)).tolist() == [-1] * 20


@pytest.mark.parametrize("metric", ["cosine", "seuclidean", lambda u, v: abs(u - v).max()])
def test_other_metrics(metric):
    X = blobs(129, 5)[0]  # The last group has one row, and so no later column.
    D = dense.distances(X, metric=metric)
    eps = np.quantile(D, 0.03) * (1 + 1e-9)
    with gpuclust.config_context(memory=2**16):  # a callable's answers no longer fit
        model = DBSCAN(eps, metric=metric).fit(X)
    assert_same((model.labels_, model.core_sample_indices_), plain(D, eps, 5))


@pytest.mark.parametrize(
    ("params", "label"),
    [({}, 0), ({"p": 1}, -1), ({"p": 1, "metric_params": {"p": 2}}, 0), ({"p": 1, "metric": "euclidean"}, 0)],
)
def test_p_is_the_power_of_minkowski_alone(params, label):
    model = DBSCAN(6, min_samples=2, metric="minkowski", algorithm="ball_tree", leaf_size=5).set_params(**params)
    assert model.fit_predict([[0, 0], [3, 4]]).tolist() == [label] * 2


@pytest.mark.parametrize("backend", ["numpy", "strict", "cupy"], indirect=True)
@pytest.mark.parametrize("condensed", [False, True])
def test_a_matrix_gives_the_result_of_its_rows(backend, condensed):
    X, new = np.split(blobs(200, 2)[0], [150])
    D, expected = dense.distances(X), DBSCAN().fit(X)
    model = DBSCAN(metric="precomputed").fit(backend.asarray(D[np.triu_indices(150, 1)] if condensed else D))
    assert_array_equal(backend.to_host(model.labels_), expected.labels_)
    assert_array_equal(backend.to_host(model.components_), D[expected.core_sample_indices_])
    assert_array_equal(backend.to_host(model.predict(backend.asarray(dense.distances(new, X)))), expected.predict(new))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")  # from the peer, in its older versions
def test_sparse_graphs_get_the_labels_of_scikit_learn(seed):
    X = np.repeat(blobs(150, 2, seed=seed)[0], 2, axis=0)  # copies are stored zeros
    weights = np.random.default_rng(seed).exponential(size=300) if seed % 2 else None
    for graph in radius_neighbors_graph(X, 0.7, mode="distance"), kneighbors_graph(X, 6, mode="distance"):
        model = DBSCAN(metric="precomputed").fit(graph.tocoo(), sample_weight=weights)
        labels, core = from_sklearn(graph, 0.5, 5, weights, metric="precomputed")
        assert_same((model.labels_, model.core_sample_indices_), (labels, core))
        assert_array_equal(model.components_.toarray(), graph.toarray()[core])


def test_a_model_of_a_graph_predicts_from_sparse_and_dense_distances():
    X, new = np.split(blobs(300, 2)[0], [200])
    model = DBSCAN(metric="precomputed").fit(radius_neighbors_graph(X, 0.5, mode="distance"))
    D, expected = dense.distances(new, X), DBSCAN().fit(X).predict(new)
    assert_array_equal(model.predict(D), expected)
    assert_array_equal(model.predict(scipy.sparse.csr_array(D * (D < 1))), expected)


def test_the_parameters_are_those_of_scikit_learn():
    assert DBSCAN().get_params() == sklearn.cluster.DBSCAN().get_params() | {"verbose": 0}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("eps", value) for value in (0, -1, np.nan, np.inf, "1", None)],
        *[("min_samples", value) for value in (0, 2.5, None)],
        ("algorithm", "grid"),
        ("leaf_size", 0),
        ("p", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        DBSCAN(metric="minkowski", **{name: value}).fit([[0.0], [1.0]])


@pytest.mark.parametrize("weights", [None, [1, 2.5, 3]])
def test_a_min_samples_beyond_any_float_leaves_noise(fast_backend, weights):
    model = DBSCAN(min_samples=10**400).fit(fast_backend.asarray(np.zeros((3, 1))), sample_weight=weights)
    assert model.n_clusters_ == 0
