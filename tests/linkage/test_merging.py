"""The six methods that merge clusters by a distance between them, along every route that the engine can take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import adjusted_rand_score

from gpuclust._engine.linkage import driver, rounds
from gpuclust._engine.linkage.clusters import METHODS
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.linkage.steps import steps_for
from gpuclust._input import Arrays, Source
from gpuclust.hierarchy import cut, linkage
from tests.support.closest_pairs import assert_every_merge_is_closest
from tests.support.datasets import blobs, column, grid, reference_cases, reference_data

BY_MEMBERS = METHODS[:3]
SMALL_TABLE = {"table_bytes": 3 * 2**14}


def tree(backend, X, *args, **options):
    return backend.to_host(linkage(backend.asarray(X), *args, **options))


@pytest.mark.parametrize(
    ("method", "heights"),
    [
        ("complete", [1, 3, 7, 15]),
        ("average", [1, 2.5, 5.666667, 12.25]),
        ("weighted", [1, 2.5, 5.25, 10.625]),
        ("ward", [1, 2.886751, 6.940221, 15.495161]),
        ("centroid", [1, 2.5, 5.666667, 12.25]),
        ("median", [1, 2.5, 5.25, 10.625]),
    ],
)
def test_five_points_by_hand(backend, method, heights):
    X = column([0, 1, 3, 7, 15])
    for Z in tree(backend, X, method), tree(backend, pdist(X), method):
        assert_allclose(Z[:, 2], heights, rtol=1e-6)
        assert Z[:, :2].tolist() == [[0, 1], [2, 5], [3, 6], [4, 7]]
    assert tree(backend, X[3:], method).tolist() == [[0, 1, 8, 2]]


def test_duplicates_and_falling_heights(backend):
    assert_allclose(tree(backend, column([0, 0, 0, 2, 7, 7]), "ward")[:, 2], [0, 0, 0, 2.449490, 10.614456], rtol=1e-6)
    assert_allclose(tree(backend, np.array([[0, 0], [2, 0], [1, 1.8]]), "centroid"), [[0, 1, 2, 2], [2, 3, 1.8, 3]])


@pytest.mark.parametrize("case", [case for case in reference_cases("linkage") if not case.id.endswith("single")])
def test_reference_values_from_r(fast_backend, case):
    (X, _), params, expected = reference_data(case), case["params"], case["expected"]
    Z = tree(fast_backend, X, params["method"], params["metric"])
    if "heights" not in case["tie_dependent"]:
        assert_allclose(Z[:, 2], expected["heights"], rtol=1e-9, atol=1e-11)
    elif len(X) <= 300:
        D = cdist(X, X, params["metric"].replace("manhattan", "cityblock"))
        assert_every_merge_is_closest(Z, D, params["method"])
    if "coefficient" in expected.keys() - case["tie_dependent"]:
        first_joins = np.repeat(Z[:, 2], (Z[:, :2] < len(X)).sum(axis=1))
        assert 1 - first_joins.mean() / Z[-1, 2] == pytest.approx(expected["coefficient"], rel=1e-9)
    for k in params["cuts"]:
        if f"cut_{k}" not in case["tie_dependent"]:
            assert adjusted_rand_score(expected[f"cut_{k}"], cut(Z, n_clusters=k)) == 1


@pytest.mark.parametrize("method", METHODS)
def test_every_route_gives_scipys_tree(along, route, method):
    X = blobs(333, 3)[0]
    assert_allclose(along(route, X, method), hierarchy.linkage(X, method), rtol=1e-11)


@pytest.mark.kernels
def test_rounds_and_a_table_with_missing_lines_advance_a_chain(along):
    X = 1.3 ** np.arange(150.0)[:, None] * [1, 0, 0]
    assert_allclose(along("rounds over members", X, "average"), hierarchy.linkage(X, "average"), rtol=1e-11)
    assert_allclose(along("pruned rounds", X[:40], "ward"), hierarchy.linkage(X[:40], "ward"), rtol=1e-11)


@pytest.mark.parametrize("method", METHODS)
def test_every_merge_joins_a_closest_pair_on_tied_and_chained_data(along, route, method):
    steps = np.arange(150.0)[:, None] * [1, 0, 0]
    for X in grid(300, 3, 6), steps, steps**2, 1.3**steps:
        weights = np.random.default_rng(0).choice([0.25, 1, 3], len(X))
        assert_every_merge_is_closest(along(route, X, method), cdist(X, X), method)
        assert_every_merge_is_closest(along(route, X, method, sample_weight=weights), cdist(X, X), method, weights)


def test_the_checker_refuses_a_wrong_pair_and_a_wrong_height():
    X = column([0, 1, 3])
    with pytest.raises(AssertionError, match="closer pair"):
        assert_every_merge_is_closest(np.array([[1, 2, 2, 2], [0, 3, 3, 3]]), cdist(X, X), "complete")
    with pytest.raises(AssertionError, match="height"):
        assert_every_merge_is_closest(np.array([[0, 1, 1, 2], [2, 3, 2, 3]]), cdist(X, X), "complete")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_complete_linkage_has_the_cpus_bits_on_every_route_ties_included(along, route, metric):
    tied, untied = grid(400, 3, 7, dtype=np.float32), blobs(200, 3, dtype=np.float32)[0]
    expected = [linkage(X, "complete", metric) for X in (tied, untied)]
    assert_array_equal(along(route, tied, "complete", metric), expected[0])
    assert_array_equal(along(route, untied, "complete", metric), expected[1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("route", ["pruned rounds", "in turn", "table"])
def test_float32_far_from_zero_keeps_its_accuracy(along, route, method):
    X, labels = blobs(200, 3)
    X = (X + np.array([-1e5, 0, 1e6])[labels, None]).astype(np.float32)
    assert_every_merge_is_closest(along(route, X, method), cdist(X, X), method, rtol=1e-6)


@pytest.mark.parametrize("method", BY_MEMBERS)
@pytest.mark.parametrize("route", ["rounds over members", "in turn"])
@pytest.mark.parametrize("metric", ["cosine", "chebyshev", "canberra", "precomputed"])
def test_other_metrics_within_the_smallest_budget(along, metric, route, method):
    X = blobs(200, 3)[0]
    D = cdist(X, X, "cityblock" if metric == "precomputed" else metric)
    Z = along(route, D if metric == "precomputed" else X, method, metric, memory=2**16)
    assert_every_merge_is_closest(Z, D, method, rtol=1e-8)


@pytest.mark.parametrize("method", ["average", "weighted"])
@pytest.mark.parametrize("route", ["rounds", "pruned rounds", "in turn"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "sqeuclidean"])
def test_means_of_squares_need_no_table(along, watch, metric, route, method):
    tables = watch(driver, "merge_by_table")
    rng = np.random.default_rng(0)
    tied = [grid(150, 3, 6)] if metric == "sqeuclidean" else []  # SciPy's cosine of parallel rows is not quite 0.
    for X in blobs(150, 4)[0], blobs(70, 33)[0], *tied:
        weights = rng.choice([1e-6, 0.25, 1, 3e4], len(X))
        Z = along(route, X, method, metric, sample_weight=weights)
        assert_every_merge_is_closest(Z, cdist(X, X, metric), method, weights, rtol=1e-8)
    assert not tables


@pytest.mark.parametrize("route", ["rounds", "in turn"])
def test_a_chain_of_wide_rows_gives_up_its_variances_for_a_table(along, watch, routes, route):
    routes.make_wide_turns_dear()
    counts = watch(Forest, "drop_variances", lambda forest: forest.count)
    X = np.random.default_rng(0).normal(size=(60, 33)) * 1.1 ** np.arange(60)[:, None]
    Z = along(route, X, "average", "sqeuclidean", changes={"round_seconds": 1})
    assert_every_merge_is_closest(Z, cdist(X, X, "sqeuclidean"), "average")
    assert 1 < counts[0] < 60


@pytest.mark.parametrize("route", ["pruned rounds", "in turn"])
def test_means_of_squares_in_float32_with_tight_clusters_inside_wide_ones(along, route):
    X, labels = blobs(200, 3)
    X = (X * np.array([1e-3, 1, 1e3])[labels, None] + np.array([0, 1e4, 0])[labels, None]).astype(np.float32)
    Z = along(route, X, "average", "sqeuclidean")
    assert_every_merge_is_closest(Z, cdist(X, X, "sqeuclidean"), "average", rtol=1e-10)


@pytest.mark.needs_card("200 features")
@pytest.mark.parametrize("method", BY_MEMBERS)
@pytest.mark.parametrize("route", ["pruned rounds", "rounds over members"])
def test_chains_in_many_features_advance_on_tables_of_some_lines(along, watch, route, method):
    goals = watch(driver, "merge_by_table", lambda forest, goal: goal)
    rng = np.random.default_rng(0)
    star = np.diag(rng.permutation(np.linspace(1, 2, 200)))
    for X in star, 2.5 ** np.arange(200)[:, None] * rng.uniform(1, 2, 17):
        goals.clear()
        assert_every_merge_is_closest(along(route, X, method, changes=SMALL_TABLE), cdist(X, X), method)
        assert goals[0] > 100


@pytest.mark.parametrize("route", ["pruned rounds", "in turn"])
def test_clusters_that_outgrow_their_centres_are_swept(along, routes, route):
    routes.outgrow_centres_early()
    X = blobs(333, 3)[0]
    assert_allclose(along(route, X, "weighted", changes=SMALL_TABLE), hierarchy.linkage(X, "weighted"), rtol=1e-11)


@pytest.mark.parametrize("method", BY_MEMBERS)
@pytest.mark.parametrize("route", ["pruned rounds", "in turn"])
def test_no_thread_measures_large_groups_beside_a_long_chain(along, watch, route, method):
    def largest_product(forest, _):
        sizes = np.sort(np.bincount(forest.backend.to_host(forest.clusters.owners)))
        return sizes[-1] * sizes[-2]

    in_rounds = watch(rounds, "search_centres", largest_product)
    in_turn = watch(driver, "merge_in_turn", largest_product)
    X = np.r_[blobs(300, 3, 1)[0], 100 * 1.05 ** np.arange(400)[:, None] * [1, 0, 0]]
    Z = along(route, X, method, changes=SMALL_TABLE | {"member_pairs": 300})
    assert_allclose(Z, hierarchy.linkage(X, method), rtol=1e-11)
    assert 0 < max(in_rounds + in_turn) < 4 * 300  # The halves of the group have some 20,000 pairs.


@pytest.mark.parametrize("values", [[0, 1, 2, 3], [1, 2, 0, 3]])
def test_tied_pairs_merge_by_the_rule_of_the_cpu(backend, values):
    Z = tree(backend, column(values), "complete")
    assert Z[:, 2].tolist() in ([1, 1, 3], [1, 2, 3])
    assert_array_equal(Z, linkage(column(values), "complete"))


def test_a_callable_too_large_to_store(along):
    X = blobs(100, 2)[0]
    Z = along("rounds over members", X, "average", lambda u, v: abs(float(u[0]) - float(v[0])), memory=2**16)
    assert_allclose(Z, hierarchy.linkage(X[:, :1], "average"), rtol=1e-11)


@pytest.mark.parametrize("method", METHODS)
def test_matrices_give_the_tree_of_their_points(backend, method):
    X, weights = blobs(140, 3)[0], np.random.default_rng(0).uniform(0.1, 5, 140)
    expected = tree(backend, X, method, sample_weight=weights)
    for D in pdist(X), cdist(X, X):
        assert_allclose(tree(backend, D, method, "precomputed", sample_weight=weights), expected, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_matrices_of_zeros_equal_distances_and_a_star(along, method):
    star = 2 * (1 - np.eye(120))
    star[0, 1:] = star[1:, 0] = 1.5
    X = grid(120, 2, 4)
    for D in np.zeros((120, 120)), 1 - np.eye(120), star, cdist(X, X):
        assert_every_merge_is_closest(along("rounds over members", D, method, "precomputed"), D, method)


@pytest.mark.parametrize("method", METHODS)
def test_whole_weights_are_repeated_rows(backend, method):
    X, weights = blobs(40, 3)[0], np.random.default_rng(0).integers(1, 4, 40)
    expected = hierarchy.linkage(np.repeat(X, weights, axis=0), method)[-39:, 2]
    assert_allclose(tree(backend, X, method, sample_weight=weights)[:, 2], expected, rtol=1e-10)


@pytest.mark.parametrize("route", ["pruned rounds", "in turn"])
@pytest.mark.parametrize(("scale", "low", "high"), [(1e20, 1e-9, 1e-8), (1e-24, 1e60, 1e61), (1e10, 1e-12, 1e12)])
def test_ward_in_float32_at_extreme_scales_and_weights(along, route, scale, low, high):
    X = (blobs(100, 3)[0] * scale).astype(np.float32)
    weights = np.random.default_rng(0).permutation(np.geomspace(low, high, 100))
    Z = along(route, X, "ward", sample_weight=weights)
    assert_every_merge_is_closest(Z, cdist(X, X), "ward", weights, rtol=1e-6)


def test_ward_refuses_weights_beyond_its_range():
    with pytest.raises(ValueError, match="sample_weight"):
        linkage(column([0, 1, 3]), "ward", sample_weight=[1e-40, 1, 1])


def test_a_ring_of_partners_is_broken(engine_backend):
    move = engine_backend.asarray
    forest = Forest(Source(Arrays(engine_backend.engine), move(np.eye(3))).space().items, "average", None)
    forest.partners = move(np.array([1, 2, 0]))
    forest.costs = move(np.full(3, 2**0.5))
    assert rounds.merge_mutual(forest) == 0 and forest.n_stale == 0
    rounds.break_rings(forest)
    assert rounds.merge_mutual(forest) == 1


@pytest.mark.kernels
def test_slots_are_listed_in_order_across_many_warps(engine_backend):
    rng = np.random.default_rng(0)
    slots = np.arange(34 * 1024 + 5)
    is_occupied, is_stale = rng.random((2, len(slots))) < 0.6
    move, steps = engine_backend.engine.np.asarray, steps_for(engine_backend.engine)
    inverses = move(np.where(is_occupied, -1.0, -np.inf))
    for partners, expected in (None, is_occupied), (move(slots * is_stale), is_occupied & (is_stale | (slots == 0))):
        listed = steps.list_slots(engine_backend.engine, inverses, partners, int(expected.sum()))
        assert_array_equal(engine_backend.engine.to_host(listed), slots[expected])


@pytest.mark.needs_card("5,000 rows")
@pytest.mark.parametrize("method", ["ward", "median", "average"])
def test_large_inputs_match_scipy_with_the_same_bits_on_any_threads(fast_backend, method):
    X = blobs(5000, 3)[0]
    Z = tree(fast_backend, X, method, n_jobs=1)
    assert_allclose(Z, hierarchy.linkage(X, method), rtol=1e-10)
    assert_array_equal(tree(fast_backend, X, method, n_jobs=3), Z)


@pytest.mark.needs_card("6,400 rows")
@pytest.mark.parametrize("method", ["ward", "complete"])
@pytest.mark.parametrize("spacing", ["even", "grid", "geometric"])
def test_ties_and_chains_take_few_rounds(fast_backend, watch, spacing, method):
    steps = np.arange(6400.0)
    X = {"even": column(steps), "grid": np.stack(divmod(steps, 80), axis=1), "geometric": column(1.01**steps)}[spacing]
    made = watch(rounds, "merge_mutual")
    assert hierarchy.is_valid_linkage(tree(fast_backend, X, method))
    assert 0 < len(made) < 60


@pytest.mark.needs_card("up to 1,500 rows of 40 features")
@pytest.mark.parametrize("seed", range(6))
def test_shuffling_rows_keeps_the_heights(fast_backend, seed):
    rng = np.random.default_rng(seed)
    X, method = rng.normal(size=(rng.integers(2, 1500), rng.integers(1, 40))), METHODS[seed]
    heights = tree(fast_backend, X, method)[:, 2]
    assert_allclose(tree(fast_backend, rng.permutation(X), method)[:, 2], heights, rtol=1e-11)
    assert_allclose(heights, hierarchy.linkage(X, method)[:, 2], rtol=1e-11)
