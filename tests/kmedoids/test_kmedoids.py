"""``KMedoids`` against searches that try every step on a dense matrix."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform
from sklearn.exceptions import ConvergenceWarning

import gpuclust
from gpuclust import KMedoids
from gpuclust._engine.kmedoids.prices import Prices
from gpuclust._input import Arrays, Source
from gpuclust.distance import pairwise_distances
from gpuclust.partition._kmedoids import INITS, METHODS, Settings, find_medoids
from tests.support import dense, dense_medoids
from tests.support.datasets import blobs, column, grid, on_a_line
from tests.support.routes import Routes
from tests.support.strategies import tables


@pytest.fixture
def tables_always(routes):
    """Small inputs take the path of large ones."""
    routes.price_by_table()


def fit(backend, X, k, weights=None, **parameters):
    return KMedoids(k, **parameters).fit(backend.asarray(X), sample_weight=weights)


def matrix(backend, X, metric, **options):
    """The library's own distances, so that the oracle sees the same ties."""
    return backend.to_host(pairwise_distances(backend.asarray(X), metric=metric, **options)).astype(np.float64)


def assert_is_pam(backend, model, D, weights=1.0):
    expected = dense_medoids.pam(D, model.n_clusters, weights)
    assert_array_equal(backend.to_host(model.medoid_indices_), expected)
    assert_array_equal(backend.to_host(model.labels_), dense_medoids.labels(D, expected))
    assert_allclose(model.inertia_, dense_medoids.cost(D, expected, weights), rtol=1e-12)


def scaled_rows(X, factors):
    X[: len(factors)] *= column(factors, X.dtype)
    return X


def islands(X, labels):
    return (X + 1e5 * labels[:, None]).astype(np.float32)


CASES = {
    "blobs": (blobs(601, 5, 4, dtype=np.float32)[0], "euclidean", 6),
    "many clusters": (blobs(333, 2, dtype=np.float32)[0], "euclidean", 25),
    "outliers": (scaled_rows(blobs(400, 2, dtype=np.float32)[0], [1e3, 1e6, 1e9]), "euclidean", 7),
    "islands": (islands(*blobs(400, 2)), "euclidean", 5),
    "offset": (blobs(350, 2, dtype=np.float32)[0] + 1e6, "euclidean", 4),
    "ties": (grid(500, 3, 12), "manhattan", 9),
    "duplicates": (grid(700, 2, 7), "manhattan", 6),
}


@pytest.mark.parametrize("case", CASES)
def test_pam_takes_the_steps_of_the_definition(backend, tables_always, case):
    X, metric, k = CASES[case]
    D = matrix(backend, X, metric)
    start = fit(backend, X, k, metric=metric, max_iter=0)
    assert_array_equal(backend.to_host(start.medoid_indices_), dense_medoids.build(D, k))
    assert_is_pam(backend, fit(backend, X, k, metric=metric), D)


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("case", ["blobs", "outliers", "ties"])
def test_the_table_bounds_every_price_closely_after_many_steps(engine_backend, case, swap):
    X, metric, k = CASES[case]
    rng = np.random.default_rng(0)
    weights, D = rng.uniform(1, 2, len(X)), matrix(engine_backend, X, metric)
    space = Source(Arrays(engine_backend.engine), engine_backend.asarray(X), metric).space()
    medoids = space.medoids(k + 9, weights, dense_medoids.ROUNDING)
    medoids.reset(np.arange(k))
    prices = Prices(medoids, np.arange(len(X)), swap=swap)
    for row in range(k, k + 9):
        medoids.put(int(rng.integers(3, k)) if swap else row, row)
        low, high = prices._bounds()
        cost = dense_medoids.cost(D, medoids.chosen, weights)
        oracle = dense_medoids.swap_costs if swap else dense_medoids.costs_with_each_row
        exact = oracle(D, medoids.chosen, weights).reshape(len(X), -1).min(axis=1) - cost
        usable = (exact < cost) & ~np.isin(np.arange(len(X)), medoids.chosen)
        assert np.all((low <= exact) & (exact <= high), where=usable)
        assert (high[usable] - low[usable]).max() < 1e3 * dense.TOLERANCE[X.dtype.type] * cost


@pytest.mark.parametrize("n", [1, 2, 31, 33, 129])
def test_any_number_of_rows_and_clusters(backend, tables_always, n):
    X = blobs(n, 3)[0]
    for k in {1, (n + 3) // 4, n}:
        assert_is_pam(backend, fit(backend, X, k, metric="manhattan"), dense.distances(X, metric="manhattan"))


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("cosine", {}),
        ("correlation", {}),
        ("sqeuclidean", {}),
        ("seuclidean", {}),
        ("mahalanobis", {}),
        ("minkowski", {"p": 1, "w": np.arange(6.0)}),
    ],
)
def test_metrics_that_transform_the_rows(fast_backend, metric, options):
    X = blobs(350, 6, dtype=np.float32)[0]
    model = fit(fast_backend, X, 4, metric=metric, metric_params=options)
    D = matrix(fast_backend, X, metric, **options)
    assert_is_pam(fast_backend, model, D)
    new = fast_backend.to_host(model.transform(fast_backend.asarray(X[:9])))
    assert_allclose(new, D[:9, fast_backend.to_host(model.medoid_indices_)], rtol=1e-5, atol=1e-6)


def test_a_row_costs_nothing_at_itself_even_if_the_metric_says_otherwise(engine_backend, tables_always):
    X = grid(150, 12, 2)
    assert_is_pam(
        engine_backend, fit(engine_backend, X, 5, metric="russellrao"), dense.distances(X, None, "russellrao")
    )


@pytest.mark.parametrize("memory", [None, 2**16], ids=["stored", "in blocks"])
def test_a_callable_metric(tables_always, memory):
    X = blobs(95, 2)[0]
    with gpuclust.config_context(memory=memory):
        model = KMedoids(3, metric=lambda u, v: abs(u[0] - v[0]) + abs(u[1] - v[1])).fit(X)
    assert_array_equal(model.medoid_indices_, KMedoids(3, metric="manhattan").fit(X).medoid_indices_)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("n", [60, 530])
@pytest.mark.parametrize("layout", ["square", "condensed", "directed", "directed, by columns"])
def test_precomputed_matrices(backend, layout, n):
    D = dense.distances(blobs(n, 2)[0])
    if layout.startswith("directed"):
        D *= np.random.default_rng(0).uniform(1, 5, n)
    X = squareform(D) if layout == "condensed" else np.asfortranarray(D) if layout.endswith("columns") else D
    model = fit(backend, X, 4, metric="precomputed")
    assert_is_pam(backend, model, D)
    assert model.cluster_centers_ is None
    to_medoids = D[5:20, backend.to_host(model.medoid_indices_)]
    assert_array_equal(backend.to_host(model.transform(backend.asarray(D[5:20]))), to_medoids)
    assert_array_equal(backend.to_host(model.predict(backend.asarray(D[5:20]))), to_medoids.argmin(axis=1))
    together = KMedoids(4, metric="precomputed").fit_transform(backend.asarray(X))
    assert_array_equal(backend.to_host(together), D[:, backend.to_host(model.medoid_indices_)])


@pytest.mark.parametrize(("scale", "heavy"), [(1, 1e38), (1e8, 1e38), (1e8, 1e45), (1e-8, 1e30)])
def test_weights_and_terms_that_underflow_float32_still_count(engine_backend, scale, heavy):
    X = blobs(340, 2, dtype=np.float32)[0] * np.float32(scale)
    weights = np.append(heavy, np.random.default_rng(0).uniform(0.1, 3, 339))
    assert_is_pam(engine_backend, fit(engine_backend, X, 6, weights), matrix(engine_backend, X, "euclidean"), weights)


def test_fractional_weights(backend, tables_always):
    X, weights = blobs(200, 3)[0], np.random.default_rng(0).lognormal(-20, 3, 200)
    assert_is_pam(backend, fit(backend, X, 5, weights, metric="manhattan"), matrix(backend, X, "manhattan"), weights)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_weights_stand_for_repeated_or_absent_rows(backend, metric):
    X, counts = blobs(120, 2, dtype=np.float32)[0], np.random.default_rng(0).integers(0, 4, 120)
    weighted, repeated = fit(backend, X, 4, counts, metric=metric), fit(backend, X.repeat(counts, 0), 4, metric=metric)
    assert_array_equal(backend.to_host(weighted.cluster_centers_), backend.to_host(repeated.cluster_centers_))
    assert_array_equal(backend.to_host(weighted.labels_), backend.to_host(repeated.predict(backend.asarray(X))))
    assert weighted.inertia_ == pytest.approx(repeated.inertia_, rel=1e-6)
    assert weighted.score(backend.asarray(X), sample_weight=counts) == pytest.approx(-weighted.inertia_)


def test_weights_that_total_one_work_with_estimated_variances():
    X = blobs(50, 2)[0]
    weighted = KMedoids(3, metric="seuclidean").fit(X, sample_weight=np.full(50, 0.02))
    assert weighted.inertia_ == pytest.approx(KMedoids(3, metric="seuclidean").fit(X).inertia_ / 50)


@pytest.mark.parametrize("by_table", [True, False])
@pytest.mark.parametrize("method", ["fasterpam", "randomized"])
def test_eager_methods_equal_visiting_the_rows_one_by_one(backend, routes, method, by_table):
    routes.price_by_table(by_table)
    X, start = blobs(170, 2, dtype=np.float32)[0], np.arange(5)
    space = Source(Arrays(backend.engine), backend.asarray(X)).space()
    with gpuclust.config_context(memory=2**16):  # several blocks of candidates
        found, _ = find_medoids(space, 5, None, Settings(method, start), np.random.default_rng(3))
    oracle = getattr(dense_medoids, method)
    assert_array_equal(found, oracle(matrix(backend, X, "euclidean"), start, np.random.default_rng(3)))


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_and_start_ends_where_no_swap_helps(backend, method, init):
    X = grid(90, 2, 12)
    model = fit(backend, X, 5, method=method, init=init, random_state=0, metric="manhattan")
    D, medoids = dense.distances(X, metric="manhattan"), backend.to_host(model.medoid_indices_)
    assert model.inertia_ == dense_medoids.cost(D, medoids) <= dense_medoids.swap_costs(D, medoids).min()


@pytest.mark.parametrize("init", ["random", "k-medoids++"])
def test_random_starts_follow_the_seed_and_the_weights(init):
    X, weights = column(range(40)), np.where(np.arange(40) % 10, 1e-9, 1)

    def start(seed, weights=None):
        model = KMedoids(4, init=init, max_iter=0, random_state=seed).fit(X, sample_weight=weights)
        return model.medoid_indices_.tolist()

    assert start(0) == start(0) != start(1)
    assert start(0, weights) == [0, 10, 20, 30]


def test_seeding_finds_small_distant_groups():
    X = np.concatenate([blobs(97, 1, 1)[0], column([1e5, 2e5, 3e5])])
    assert KMedoids(4, init="k-medoids++", max_iter=0, random_state=0).fit(X).medoid_indices_[1:].tolist() == [
        97,
        98,
        99,
    ]


def test_max_iter_limits_the_swaps():
    X = blobs(80, 2)[0]
    models = [KMedoids(4, init=[0, 1, 2, 3], max_iter=limit).fit(X) for limit in (0, 1, 2)]
    assert [model.n_iter_ for model in models] == [0, 1, 2]
    assert [np.sum(model.medoid_indices_ > 3) for model in models] == [0, 1, 2]


@pytest.mark.parametrize("weighted", [False, True])
def test_clara_comes_close_to_pam_and_reports_the_cost_of_all_rows(backend, weighted):
    X = blobs(900, 2, 4, dtype=np.float32)[0]
    weights = np.where(X[:, 0] > np.quantile(X[:, 0], 0.97), 1e3, 1) if weighted else np.ones(900)
    model = fit(backend, X, 4, weights, method="clara", sample_size=100, random_state=0)
    cost = dense_medoids.cost(dense.distances(X), backend.to_host(model.medoid_indices_), weights)
    assert model.inertia_ == pytest.approx(cost, rel=1e-6)
    assert cost < 1.1 * fit(backend, X, 4, weights).inertia_


def test_clara_compares_samples_whatever_the_scale_of_the_weights():
    X, model = blobs(400, 2)[0] * 2.0**-100, KMedoids(6, method="clara", sample_size=30, random_state=0)
    light, plain = (model.fit(X, sample_weight=np.full(400, w)).medoid_indices_ for w in (2.0**-1000, 2))
    assert_array_equal(light, plain)


def test_clara_never_ends_above_a_given_start():
    X = blobs(500, 2, dtype=np.float32)[0]
    best = KMedoids(3).fit(X).medoid_indices_
    assert_array_equal(
        KMedoids(3, method="clara", init=best, sample_size=9, random_state=0).fit(X).medoid_indices_, best
    )


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
@pytest.mark.parametrize("values", [[1, 1, 1, 4, 4], [7] * 400], ids=["two rows", "one row"])
def test_more_clusters_than_distinct_rows(backend, method, init, metric, values):
    X = dense.distances(column(values)) if metric == "precomputed" else on_a_line(values)
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows"):
        model = KMedoids(3, method=method, init=init, metric=metric, random_state=0).fit(backend.asarray(X))
    assert model.inertia_ == 0
    assert len(set(backend.to_host(model.medoid_indices_))) == len(set(backend.to_host(model.labels_))) == 3


def test_memory_is_far_below_that_of_the_matrix():
    X = blobs(12_000, 2, dtype=np.float32)[0]
    KMedoids(3).fit(X[:600])
    tracemalloc.start()
    KMedoids(3).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.03 * 4 * len(X) ** 2


def test_a_search_that_cannot_fit_is_refused_with_a_way_out():
    with pytest.raises(MemoryError, match=r"GiB.*clara"):
        KMedoids(900_000).fit(column(range(1_000_000)))


def test_a_pickled_model_holds_only_the_medoids_rows(backend):
    X = blobs(300, 40, dtype=np.float32)[0]
    model = fit(backend, X, 3)
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes / 5
    assert_array_equal(pickle.loads(stored).predict(X), backend.to_host(model.labels_))
    assert_array_equal(backend.to_host(model.cluster_centers_), X[backend.to_host(model.medoid_indices_)])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        *(({"n_clusters": k}, "n_clusters must be an integer from 1 to 5") for k in (0, 7, 2.0, None, True, 6)),
        ({"method": "alternate"}, "method must be one of"),
        *(({"init": init}, "init must be one of") for init in ("best", None, [0], [0.0, 1.0], [[0, 1], [2, 3]])),
        ({"init": [[0], [1, 2]]}, "init must be"),
        ({"init": [0, 6]}, "from 0 to 5; got 6"),
        ({"init": [-1, 2]}, "from 0 to 5; got -1"),
        ({"init": [1, 1]}, "repeats"),
        ({"init": [0, 5]}, "row 5, whose sample_weight is 0"),
        ({"max_iter": -1}, "max_iter"),
        ({"sample_size": 1}, "sample_size"),
        ({"n_draws": 0}, "n_draws"),
        ({"random_state": "one"}, "random_state"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(**{"n_clusters": 2} | parameters).fit(column(range(6)), sample_weight=[1, 1, 1, 1, 1, 0])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(tables(), st.integers(1, 6), st.booleans())
def test_pam_keeps_the_tie_rules_on_any_small_table(X, k, by_table):
    k = min(k, len(np.unique(X, axis=0)))
    with pytest.MonkeyPatch.context() as patch:
        Routes(patch, on_gpu=False).price_by_table(by_table)
        model = KMedoids(k, metric="manhattan").fit(X.astype(np.float64))
    assert_array_equal(model.medoid_indices_, dense_medoids.pam(dense.distances(X, metric="manhattan"), k))


@pytest.mark.parametrize("order", ["C", "F"])
def test_huge_entries_do_not_hide_that_a_matrix_is_directed(backend, order):
    D = np.random.default_rng(0).uniform(1, 100, (60, 60)) * (1 - np.eye(60))
    D[:10, 10:] = D[10:, :10] = 1e9  # no route
    assert_is_pam(backend, fit(backend, np.asarray(D, order=order), 5, metric="precomputed"), D)


def _awkward_rows(kind, n, d):
    rng = np.random.default_rng(7)
    return {
        "blobs": lambda: blobs(n, d, 6)[0],
        "grid": lambda: rng.integers(40, size=(n, d)).astype(float),
        "heavy tails": lambda: rng.standard_cauchy((n, d)),
        "far offset": lambda: rng.normal(size=(n, d)) + 1e4,
        "unequal scales": lambda: rng.lognormal(size=(n, d)) * 1000.0 ** np.arange(d),
    }[kind]()


@pytest.mark.parametrize("kind", ["blobs", "grid", "heavy tails", "far offset", "unequal scales"])
@pytest.mark.parametrize(
    ("d", "dtype", "metric", "weighted"),
    [
        (1, np.float64, "euclidean", True),
        (2, np.float32, "euclidean", False),
        (2, np.float32, "manhattan", True),
        (3, np.float64, "euclidean", True),
        (3, np.float64, "manhattan", False),
    ],
)
def test_ruling_out_boxes_of_candidates_changes_no_medoid(engine_backend, routes, kind, d, dtype, metric, weighted):
    n = 1000 if engine_backend.name == "cupy" else 3000
    X = _awkward_rows(kind, n, d).astype(dtype)
    weights = np.random.default_rng(1).lognormal(sigma=4, size=n) if weighted else None
    expected = KMedoids(4, metric=metric).fit(X, sample_weight=weights)

    lists = routes.rule_out_boxes()
    found = KMedoids(4, metric=metric).fit(engine_backend.asarray(X), sample_weight=weights)
    assert_array_equal(engine_backend.to_host(found.medoid_indices_), expected.medoid_indices_)
    assert found.n_iter_ == expected.n_iter_
    assert min(map(len, lists)) < n / 2


def test_boxes_leave_few_candidates_in_every_step_on_blobs_of_three_features(routes):
    lists = routes.rule_out_boxes()
    KMedoids(10).fit(blobs(20_000, 3, 10, dtype=np.float32)[0])
    assert max(map(len, lists)) < 20_000 / 4
