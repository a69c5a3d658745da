"""OPTICS against the plain quadratic walk, scikit-learn and R."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from gpuclust import OPTICS
from gpuclust._space.density import Visits
from gpuclust.density._optics import xi_labels
from gpuclust.distance import pairwise_distances
from tests.support import dense
from tests.support.datasets import TWO_RUNS, blobs, grid, on_a_line, reference_cases, reference_data
from tests.support.dense_trees import by_first_row

FIELDS = ("ordering_", "core_distances_", "reachability_", "predecessor_")


def fitted(model, fetch=np.asarray):
    return [fetch(getattr(model, name)) for name in FIELDS]


def walk(D, min_samples, max_eps=np.inf, order=None):
    """The four fields. Given an order, asserts that every step of it is a shortest one."""
    n, cores = len(D), np.sort(D)[:, min_samples - 1]
    cores[cores > max_eps] = np.inf
    reach, sources, waiting, visited = np.full(n, np.inf), np.full(n, -1), np.ones(n, bool), []
    for turn in range(n):
        row = np.flatnonzero(waiting)[reach[waiting].argmin()]
        if order is not None:
            assert waiting[order[turn]] and reach[order[turn]] == reach[row]
            row = order[turn]
        waiting[row], steps = False, np.maximum(D[row], cores[row])
        better = waiting & (steps < reach) & (steps <= max_eps)
        reach[better], sources[better] = steps[better], row
        visited.append(row)
    return np.array(visited), cores, reach, sources


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


def assert_valid(found, D, min_samples, max_eps=np.inf):
    order, cores, reach, sources = found
    assert_same((cores, reach), walk(D, min_samples, max_eps, order)[1:3])
    (rows,) = np.nonzero(sources >= 0)
    assert_array_equal(sources < 0, np.isinf(reach))
    assert_array_equal(reach[rows], np.maximum(D[sources[rows], rows], cores[sources[rows]]))
    assert (np.argsort(order)[sources[rows]] < np.argsort(order)[rows]).all()


def assert_scikit_learns_valleys_without_outliers(found, theirs, plot, sources, min_size):
    """Its valleys may end in a row above their left wall. ``sources`` has positions, or is None without correction."""
    expected = []
    for start, end in theirs.reshape(-1, 2).tolist():
        while plot[end] > plot[start]:
            end -= 1
        while sources is not None and end > start and plot[end] == plot[start] and not start <= sources[end] < end:
            end -= 1
        if end - start + 1 >= min_size:
            expected.append([start, end])
    is_lone = expected and all(start <= expected[0][1] for start, _ in expected)
    assert found.tolist() == expected or (is_lone and found[1:].tolist() == expected)


@pytest.mark.parametrize("pruned", [False, True])
def test_the_order_is_that_of_the_plain_walk(backend, routes, pruned):
    routes.prune(pruned)
    routes.walk_optics_in_short_steps()
    X = blobs(257, 2, 5)[0]
    for max_eps in (np.inf, 0.5):
        model = OPTICS(min_samples=6, max_eps=max_eps).fit(backend.asarray(X))
        assert_same(fitted(model, backend.to_host), walk(dense.distances(X), 6, max_eps))
    assert_array_equal(backend.to_host(model.predict(backend.asarray(X + 1e-9))), backend.to_host(model.labels_))
    assert_array_equal(backend.to_host(model.cut(0.3)), pickle.loads(pickle.dumps(model)).cut(0.3))


@pytest.mark.parametrize("seed", range(24))
def test_every_step_is_a_shortest_one_under_ties(fast_backend, routes, seed):
    routes.prune(bool(seed % 2))
    rng = np.random.default_rng(seed)
    X, min_samples = grid(200, 2, int(rng.integers(2, 25)), seed=seed), int(rng.choice([2, 3, 5, 12, 90]))
    max_eps = np.inf if seed % 3 else 8.0
    model = OPTICS(min_samples=min_samples, max_eps=max_eps).fit(fast_backend.asarray(X))
    assert_valid(fitted(model, fast_backend.to_host), dense.distances(X), min_samples, max_eps)


@pytest.mark.parametrize(
    "metric", ["cosine", "sqeuclidean", "seuclidean", "jaccard", "jensenshannon", lambda a, b: abs(a - b).max()]
)
def test_other_metrics_give_a_valid_order(metric):
    X = np.maximum(blobs(90, 6)[0], 0) + np.eye(6)[np.arange(90) % 6]
    assert_valid(fitted(OPTICS(metric=metric).fit(X)), pairwise_distances(X, metric=metric), 5)


@pytest.mark.parametrize("seed", range(16))
def test_everything_but_outliers_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X = blobs(int(rng.integers(30, 130)), int(rng.integers(1, 5)), 4, seed=seed)[0]
    options = {
        "min_samples": [2, 4, 7, 0.1][rng.integers(4)],
        "max_eps": rng.choice([np.inf, 2.5]),
        "xi": rng.choice([0.01, 0.05, 0.2]),
        "min_cluster_size": [None, 3, 0.15][rng.integers(3)],
        "predecessor_correction": bool(seed % 2),
        "metric": "precomputed",
    }
    D = dense.distances(X)
    theirs = sklearn.cluster.OPTICS(**options).fit(D)
    for ours in (OPTICS(**options).fit(D), OPTICS(**options | {"metric": "minkowski"}).fit(X)):
        assert_same(fitted(ours), fitted(theirs))
        order, size = ours.ordering_, options["min_cluster_size"] or options["min_samples"]
        assert_scikit_learns_valleys_without_outliers(
            ours.cluster_hierarchy_,
            theirs.cluster_hierarchy_,
            ours.reachability_[order],
            np.append(np.argsort(order), -1)[ours.predecessor_[order]] if seed % 2 else None,
            size if size > 1 else max(2, int(size * len(X))),
        )
        if np.array_equal(ours.cluster_hierarchy_, theirs.cluster_hierarchy_):
            assert_array_equal(ours.labels_, theirs.labels_)
    graph = {name: getattr(theirs, f"{name}_") for name in ("reachability", "core_distances", "ordering")}
    assert_array_equal(ours.cut(0.9), sklearn.cluster.cluster_optics_dbscan(**graph, eps=0.9))


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_xi_equals_scikit_learns_but_for_outliers_on_any_plot():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n, patience, corrected = int(rng.integers(6, 80)), int(rng.integers(2, 5)), bool(rng.integers(2))
        plot = np.abs(np.cumsum(rng.integers(-2, 3, n))) + rng.choice([0.0, 9.0])
        plot[rng.random(n) < 0.04], xi, rows = np.inf, rng.choice([0, 0.05, 0.3]), np.arange(n)
        sources = (rng.random(n) ** 0.2 * rows).astype(np.int64) - (rows == 0)
        visits = Visits(rows, plot, sources, rows >= 0)
        labels, clusters = xi_labels(visits, None, xi, patience, patience, corrected)
        expected = sklearn.cluster.cluster_optics_xi(
            reachability=plot,
            predecessor=sources,
            ordering=rows,
            min_samples=patience,
            xi=xi,
            predecessor_correction=corrected,
        )
        assert_scikit_learns_valleys_without_outliers(
            clusters, expected[1], plot, sources if corrected else None, patience
        )
        assert_array_equal(labels, sklearn.cluster._optics._extract_xi_labels(rows, clusters))


@pytest.mark.parametrize("n_runs", [1, 2])
@pytest.mark.parametrize("outliers", [[1e6], [-1e6], [1e6, -1e6], [1e6, 3e6], [1e3, 1e6, 1e9]], ids=str)
def test_outliers_are_noise_in_any_order(n_runs, outliers):
    X = on_a_line([*range(6), *range(100, 106 * n_runs - 106), *outliers])
    is_outlier = np.arange(len(X)) >= 6 * n_runs
    for seed in range(12):
        order = np.random.default_rng(seed).permutation(len(X)) if seed else np.arange(len(X))
        assert_array_equal(OPTICS().fit_predict(X[order]) < 0, is_outlier[order])


@pytest.mark.parametrize("case", reference_cases("optics"))
def test_reference_values_from_r(fast_backend, case):
    X, params, expected = reference_data(case)[0], case["params"], case["expected"]
    model = OPTICS(min_samples=params["min_samples"]).fit(fast_backend.asarray(X))
    found = fitted(model, fast_backend.to_host)
    assert_allclose(found[1], expected["core_distances"], rtol=1e-9, atol=1e-11)
    assert_valid(found, pairwise_distances(X), params["min_samples"])
    is_core, labels = found[1] <= params["cut_eps"], fast_backend.to_host(model.cut(params["cut_eps"]))
    assert_array_equal(is_core, np.array(expected["core_labels"]) >= 0)
    assert_array_equal(by_first_row(labels[is_core]), np.array(expected["core_labels"])[is_core])


def test_duplicates_give_two_clusters_without_a_warning(backend):
    model = OPTICS(min_samples=3).fit(backend.asarray(on_a_line([0, 0, 0, 5, 5, 5])))
    assert backend.to_host(model.reachability_).tolist() == [np.inf, 0, 0, 5, 0, 0]
    assert backend.to_host(model.labels_).tolist() == [0, 0, 0, 1, 1, 1]


def test_groups_larger_than_any_neighbour_list_are_connected(backend):
    model = OPTICS().fit(backend.asarray(TWO_RUNS))
    assert backend.to_host(model.reachability_)[40] == pytest.approx(0.461)
    assert backend.to_host(model.cut(1)).tolist() == [0] * 80


def test_a_cut_in_place_equals_a_fit():
    X = blobs(100, 2)[0]
    model, expected = OPTICS(max_eps=3).fit(X), OPTICS(max_eps=3, cluster_method="dbscan", eps=0.6).fit(X)
    before = model.labels_.copy()
    assert_array_equal(model.cut(0.6), expected.labels_)
    assert_array_equal(model.labels_, before)
    model.cut(0.6, inplace=True)
    assert model.get_params() == expected.get_params() and not hasattr(model, "cluster_hierarchy_")
    assert_array_equal(model.predict(X), expected.labels_)
    with pytest.raises(ValueError, match="at most max_eps=3"):
        model.cut(4)
    assert OPTICS(cluster_method="dbscan").fit_predict(X).tolist() == [0] * 100


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("sparse", [False, True])
def test_weights_stand_for_repeated_rows(seed, sparse):
    rng = np.random.default_rng(seed)
    X, weights = blobs(70, 2, seed=seed)[0], rng.choice([0, 1, 2, 3, 30], 70, p=[0.1, 0.4, 0.3, 0.17, 0.03])
    options = {"min_samples": 6, "max_eps": np.inf if seed % 2 else 1.0, "min_cluster_size": [None, 20][seed % 3 == 0]}
    data = radius_neighbors_graph(X, 99, mode="distance") if sparse else X
    model = OPTICS(metric="precomputed" if sparse else "euclidean", **options).fit(data, sample_weight=weights)
    rows, kept = np.repeat(np.arange(70), weights), weights > 0
    firsts = (np.cumsum(weights) - weights)[kept]
    order, cores, reach, sources = walk(dense.distances(X[rows]), 6, options["max_eps"])
    assert_array_equal(model.ordering_, np.r_[rows[order[np.isin(order, firsts)]], np.flatnonzero(~kept)])
    assert_same([v[kept] for v in fitted(model)[1:]], [cores[firsts], reach[firsts], np.r_[rows, -1][sources[firsts]]])
    visits = Visits(order, reach[order], sources[order], order >= 0)
    labels = xi_labels(visits, None, 0.05, 6, options["min_cluster_size"] or 6, True)[0][firsts]
    assert_array_equal(by_first_row(np.r_[-1, model.labels_[kept]]), by_first_row(np.r_[-1, labels]))
    assert_array_equal(model.labels_[~kept], model.predict(data[np.flatnonzero(~kept)]))
    reach = np.maximum(dense.distances(X[~kept], X[kept]), cores[firsts])
    labels = model.cut(0.8)
    assert_array_equal(labels[~kept], np.where(reach.min(axis=1) <= 0.8, labels[kept][reach.argmin(axis=1)], -1))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")  # from the peer, in its older versions
def test_a_sparse_graph_is_followed_as_stored():
    X = blobs(120, 2)[0]
    graph = kneighbors_graph(X, 12, mode="distance")
    ours, theirs = (kind(metric="precomputed").fit(graph) for kind in (OPTICS, sklearn.cluster.OPTICS))
    assert_same(fitted(ours), fitted(theirs))
    near = radius_neighbors_graph(X, 0.7, mode="distance")  # some rows have too few neighbours
    assert_same(fitted(OPTICS(metric="precomputed").fit(near)), fitted(OPTICS(max_eps=0.7).fit(X)))
    new = scipy.sparse.csr_array(([2.0, 0.0], [3, 8], [0, 2, 2]), (2, 120))
    assert ours.predict(new).tolist() == [ours.labels_[8], -1]


def test_unreachable_rows_are_noise_with_a_warning():
    with pytest.warns(UserWarning, match="Raise max_eps"):
        model = OPTICS(max_eps=1e-9).fit(blobs(20, 2)[0])
    assert model.labels_.tolist() == [-1] * 20 and model.cluster_hierarchy_.shape == (0, 2)


@pytest.mark.parametrize(
    "options",
    [
        *({"min_samples": value} for value in (1, 21, 1.5, True, "5")),
        *({"max_eps": value} for value in (-1, np.nan, None)),
        {"eps": 2, "max_eps": 1, "cluster_method": "dbscan"},
        {"xi": 2},
        {"min_cluster_size": 21},
        {"cluster_method": "leaf"},
        {"predecessor_correction": "no"},
        {"algorithm": "tree"},
        {"p": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
        OPTICS(**options).fit(blobs(20, 2)[0])


def test_the_defaults_are_scikit_learns():
    assert OPTICS().get_params() == sklearn.cluster.OPTICS().get_params() | {"verbose": 0}


def test_memory_does_not_grow_with_the_weights():
    X, weights = np.array([[0], [1], [2], [10], [11], [12]]), np.full(6, 10**12)
    assert OPTICS(min_samples=0.5).fit(X, sample_weight=weights).labels_.tolist() == [0, 0, 0, 1, 1, 1]
