"""More than 2^31 pairs, and arrays of more than 2^31 elements. Run with ``-m large``; one test holds up to 12 GB."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import KMeans, metrics
from gpuclust._engine.linkage.by_table import merge_by_table
from gpuclust._engine.linkage.forest import Forest
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.items import tree_size_for
from gpuclust._input import Arrays, Source
from gpuclust.distance import nearest_neighbors, pairwise_distances
from gpuclust.hierarchy import linkage
from tests.support.cases import CASES, assert_close, each_case, points

pytestmark = [pytest.mark.large, pytest.mark.needs_card("billions of pairs")]

SIDE = 46_400  # its square is just past 2^31
ROWS = 66_000  # and so is the number of their pairs
WIDTH, TAIL = 2048, 64


@pytest.fixture
def tall(engine_backend):
    """2^31 zeros, which take no memory on the host, and then rows that are all 1, all 2, and so on."""
    X = np.zeros((2**31 // WIDTH + TAIL, WIDTH), np.float32)
    X[-TAIL:] = np.arange(1, TAIL + 1)[:, None]
    return engine_backend.asarray(X)


def on_a_line(n):
    return np.random.default_rng(0).integers(0, 2**24, (n, 1)).astype(np.float32)


def test_rows_past_32_bit_offsets_are_measured(engine_backend, tall):
    fetch, n = engine_backend.to_host, len(tall)
    expected = (TAIL - np.r_[np.zeros(n - TAIL), 1 : TAIL + 1]) * WIDTH
    assert_array_equal(fetch(pairwise_distances(tall[-1:], tall, "manhattan"))[0], expected)


def test_columns_past_32_bit_offsets_are_searched(fast_backend):
    X = np.zeros((2**31 // WIDTH + TAIL, WIDTH), np.float32)
    X[-2:] = [[1], [2]]
    _, indices = nearest_neighbors(*map(fast_backend.asarray, (X[-1:], X)), n_neighbors=3)
    assert fast_backend.to_host(indices).tolist() == [[len(X) - 1, len(X) - 2, 0]]


def test_rows_past_32_bit_offsets_are_summed_and_boxed(engine_backend, tall):
    n, engine = len(tall), engine_backend.engine
    labels = engine_backend.asarray(np.arange(n) >= n - TAIL)
    assert metrics.inertia(tall, labels) == pytest.approx(WIDTH * TAIL * np.arange(TAIL).var())
    boxes = box_tree.ranges(engine, tall, tree_size_for(n))
    assert_array_equal(engine_backend.to_host(boxes[1]), [[0, TAIL]] * WIDTH)


def test_k_means_reads_rows_past_32_bit_offsets(engine_backend, tall):
    model = KMeans(2, init=np.repeat(np.float32([[0], [1]]), WIDTH, axis=1), max_iter=1, tol=0).fit(tall)
    assert_array_equal(engine_backend.to_host(model.cluster_centers_), [[0] * WIDTH, [(TAIL + 1) / 2] * WIDTH])
    assert_array_equal(np.flatnonzero(engine_backend.to_host(model.labels_)), np.arange(len(tall) - 48, len(tall)))


def test_a_result_past_32_bit_offsets_is_written_and_read_as_a_matrix(engine_backend):
    X, fetch = on_a_line(SIDE), engine_backend.to_host
    D = pairwise_distances(engine_backend.asarray(X), metric="manhattan")
    rows = np.r_[0:SIDE:1000, SIDE - 150 : SIDE]
    assert_array_equal(fetch(D[engine_backend.asarray(rows)]), np.abs(X[rows] - X.T))
    found = nearest_neighbors(D, n_neighbors=2, metric="precomputed")
    assert_array_equal(
        fetch(found[1]), fetch(nearest_neighbors(engine_backend.asarray(X), n_neighbors=2, metric="l1")[1])
    )


def test_a_condensed_matrix_past_32_bit_offsets_is_read(fast_backend):
    X, labels = on_a_line(ROWS), np.arange(ROWS) % 3
    D, at = np.empty(ROWS * (ROWS - 1) // 2, np.float32), 0
    for row in range(ROWS - 1):
        np.abs(X[row + 1 :, 0] - X[row], out=D[at : (at := at + ROWS - 1 - row)])
    found = metrics.silhouette_samples(fast_backend.asarray(D), labels, metric="precomputed")
    assert_allclose(fast_backend.to_host(found), metrics.silhouette_samples(X, labels), atol=1e-5)


def test_a_table_of_clusters_past_32_bit_offsets_gives_the_tree(fast_backend):
    X = fast_backend.asarray(points(SIDE, dtype=np.float32))
    forest = Forest(Source(Arrays(fast_backend.engine), X).space().items, "complete", None)
    forest.cost_model = forest.cost_model._replace(table_bytes=2**34)
    with gpuclust.config_context(memory=2**35):
        merge_by_table(forest, goal=1)
    assert_array_equal(forest.merges()[2], fast_backend.to_host(linkage(X, "complete"))[:, 2])


@each_case("shuffle")
def test_results_follow_their_rows_among_more_than_2_to_the_31_pairs(fast_backend, case):
    X, order = points(ROWS), np.random.default_rng(0).permutation(ROWS)
    found = case.run(fast_backend.asarray(X[order]), scale=0.1)
    assert_close(found, case.at(case.run(fast_backend.asarray(X), scale=0.1), order))


@pytest.mark.parametrize("name", ["counted peaks", "dbscan", "neighbors"])
def test_a_dense_sweep_of_more_than_2_to_the_31_pairs_agrees_with_the_pruned_one(fast_backend, routes, name):
    X, results = fast_backend.asarray(points(ROWS)), []
    for pruned in False, True:
        routes.prune(pruned)
        results.append(CASES[name].run(X, scale=0.1))
    assert_close(*results)
