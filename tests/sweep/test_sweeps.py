"""Every reduction gives the dense definition's answer under every sweep, budget and thread count."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import gpuclust
from gpuclust._engine.device.cpu.backend import CPU
from gpuclust._engine.peaks import quantile
from gpuclust._engine.sweep import box_tree
from gpuclust._engine.sweep.cuda import tree as cuda_tree
from gpuclust._engine.sweep.sampling import sample_distances
from gpuclust._input import Arrays, Source
from tests.support import dense
from tests.support.datasets import blobs, grid

N = 1100  # past the size from which sums are mirrored, and no multiple of any tile


def with_outliers(X):
    X[:3] *= np.array([[3], [30], [1e4]], X.dtype)
    return X


CASES = {
    "outliers": (with_outliers(blobs(N, 2, dtype=np.float32)[0]), "euclidean"),
    "ties": (grid(N, 3, 9), "manhattan"),
    "wide": (blobs(N, 17, dtype=np.float32)[0], "euclidean"),
}


class Case:
    def __init__(self, device, X, metric):
        self.device, self.X, self.metric = device, X, metric
        self.space = self.space_of(X)
        # The oracle takes the engine's own distances, so comparisons must agree exactly.
        self.D = device.to_host(self.space.distances()).astype(np.float64)
        self.others = np.where(np.eye(len(X), dtype=bool), np.inf, self.D)
        self.weights = np.random.default_rng(1).integers(1, 4, len(X)).astype(float)
        self.labels = (X[:, 0] > np.median(X[:, 0])) * (1 + (X[:, 1] > np.median(X[:, 1])))
        self.rtol = dense.TOLERANCE[X.dtype.type]

    def space_of(self, X):
        return Source(Arrays(self.device.engine), self.device.asarray(X), self.metric).space()


@pytest.fixture(params=[False, True], ids=["dense", "pruned"])
def sweep(request, engine_backend, routes):
    routes.prune(request.param)
    return engine_backend


@pytest.fixture(params=CASES)
def case(request, sweep):
    return Case(sweep, *CASES[request.param])


@pytest.mark.parametrize("k", [3, 70])
def test_neighbors_come_sorted_with_ties_to_the_lower_index(case, routes, k):
    routes.hold_several_lists()
    found, indices = map(case.device.to_host, case.space.k_nearest(k))
    assert_array_equal(found, np.sort(case.others)[:, :k])
    assert_array_equal(np.take_along_axis(case.others, indices, 1), found)
    if case.metric == "manhattan":  # a root can make two different distances look tied
        assert_array_equal(indices, np.argsort(case.others, kind="stable")[:, :k])


def test_nearest_among_other_rows(case):
    rows, columns = (case.space.take(case.device.asarray(np.arange(*span))) for span in ((400,), (400, N)))
    found, index = map(case.device.to_host, rows.nearest(columns))
    assert_array_equal(found, case.D[:400, 400:].min(axis=1))
    assert_array_equal(index, case.D[:400, 400:].argmin(axis=1))


def test_nearest_earlier_gives_ties_to_the_earliest(case):
    order = np.random.default_rng(0).permutation(N)
    found, index = map(case.device.to_host, case.space.nearest_denser(case.device.asarray(order)))
    earlier = np.where(np.tri(N, k=-1, dtype=bool), case.D[np.ix_(order, order)], np.inf)
    assert_array_equal(found[order], earlier.min(axis=1))
    assert_array_equal(index[order], [-1, *order[earlier[1:].argmin(axis=1)]])


def test_searches_across_groups(case):
    labels, across = case.device.asarray(case.labels), case.labels[:, None] != case.labels
    assert case.space.closest_across(labels) == case.D[across].min()
    assert case.space.largest_diameter(labels, 3) == case.D[~across].max()
    keys, radius = np.random.default_rng(0).permutation(N), np.quantile(case.D, 0.05, method="lower")
    expected = np.where(across & (radius >= case.D), keys, N).min(axis=1)
    found = case.space.lowest_within(case.device.asarray(keys), radius, labels)
    assert_array_equal(case.device.to_host(found), np.where(expected == N, -1, expected))


@pytest.mark.parametrize("share", [0.02, 0.6])
def test_counts_are_exact_on_the_boundary_and_for_huge_weights(case, share):
    radius, weights = np.quantile(case.D, share, method="lower"), case.weights * 1_000_003
    found = case.space.count_within(radius, None, inclusive=False)
    assert_array_equal(case.device.to_host(found), (case.others < radius).sum(axis=1))
    found = case.space.count_within(radius, case.device.asarray(weights), inclusive=True)
    assert_array_equal(case.device.to_host(found), (case.others <= radius) @ weights)


@pytest.mark.parametrize("share", [0.004, 0.1])
def test_gaussian_sums_keep_their_relative_accuracy_however_small(case, share):
    width, D = np.quantile(case.D, share), dense.distances(case.X, None, case.metric)
    expected = np.where(np.eye(N, dtype=bool), 0, np.exp(-((D / width) ** 2))) @ case.weights
    found = case.space.gaussian_sums(width, case.device.asarray(case.weights))
    assert_allclose(case.device.to_host(found), expected, rtol=case.rtol, atol=1e-300)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("bias", [1, 0.5, 2])
def test_the_order_statistic_is_exact_even_if_the_sample_misleads(case, weighted, bias, monkeypatch):
    monkeypatch.setattr(quantile, "sample_distances", lambda *args: sample_distances(*args) * bias)
    copies = np.repeat(np.arange(N), case.weights.astype(int) if weighted else 1)
    ranked = np.sort(case.D[np.ix_(copies, copies)][np.triu_indices(len(copies), 1)])
    for rank in (1, len(ranked) // 50, len(ranked) // 2, len(ranked)):
        with gpuclust.config_context(memory=2**16 if rank % 2 else None):
            found = case.space.pair_distance_at(rank, case.device.asarray(case.weights) if weighted else None)
        assert found == (ranked[rank - 1] or ranked[ranked > 0][0])


@pytest.mark.parametrize("memory", [None, 2**16], ids=["mirrored", "batched"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_group_sums_keep_their_relative_accuracy_next_to_a_huge_cluster(engine_backend, dtype, memory):
    labels = np.arange(1400) % 4
    X = (np.random.default_rng(0).normal(size=(1400, 2)) * np.array([1e-7, 1, 1, 1e7])[labels, None]).astype(dtype)
    case = Case(engine_backend, X, "euclidean")
    with gpuclust.config_context(memory=memory):
        batches = list(
            case.space.group_sums(*(engine_backend.asarray(labels), 4, engine_backend.asarray(case.weights)))
        )
    assert len(batches) == (4 if memory else 1)
    found = np.concatenate([engine_backend.to_host(sums) for _, sums in batches])
    assert_allclose(found, (np.eye(4)[labels].T * case.weights) @ dense.distances(X), rtol=case.rtol)


def test_a_callable_whose_answers_do_not_fit_is_swept_in_blocks(engine_backend):
    X, labels = grid(100, 2, 30), np.arange(100) % 3

    def run(metric):
        model = gpuclust.DensityPeaks(3, density="cutoff", percent=10, halo=True, metric=metric)
        model.fit(engine_backend.asarray(X))
        scores = gpuclust.metrics.evaluate(engine_backend.asarray(X), labels, metric=metric)
        return [engine_backend.to_host(a) for a in (model.rho_, model.parent_, model.halo_)], scores

    with gpuclust.config_context(memory=2**16):
        arrays, scores = run(lambda u, v: sum(abs(a - b) for a, b in zip(u.tolist(), v.tolist(), strict=True)))
    assert_equal(arrays, run("manhattan")[0])
    assert scores == pytest.approx(run("manhattan")[1], rel=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("name", ["outliers", "wide"])
def test_norms_have_the_bits_of_the_cpu(engine_backend, name, metric):
    X = CASES[name][0][:300]
    found = gpuclust.distance.pairwise_distances(engine_backend.asarray(X), metric=metric)
    assert_array_equal(engine_backend.to_host(found), Source(Arrays(CPU), X, metric).space().distances())


@pytest.mark.parametrize("n", [1, 32, 33, 1000, 40_000])
def test_the_spatial_order_is_a_permutation_with_tight_boxes(engine_backend, n):
    X = np.random.default_rng(0).uniform(size=(n, 2)).astype(np.float32)
    tree = Source(Arrays(engine_backend.engine), engine_backend.asarray(X)).space().items.tree
    order, boxes = engine_backend.to_host(tree.order), engine_backend.to_host(tree.boxes)
    assert_array_equal(np.sort(order), np.arange(n))
    assert_array_equal(boxes[1], np.stack([X.min(axis=0), X.max(axis=0)], axis=1))
    leaves = boxes[len(boxes) // 2 :][: -(-n // 32)]
    assert np.diff(leaves, axis=2).prod(axis=1).sum() <= 1.05  # cells that overlapped would cover the square many times


@pytest.mark.kernels
@pytest.mark.parametrize("ways", [2, 16])
def test_the_leaves_of_one_feature_are_sorted_despite_ties_and_an_offset(engine_backend, routes, ways):
    routes.merge_runs(ways)
    n, engine = 2 * cuda_tree.RUN + 77, engine_backend.engine
    values = 1e12 + np.random.default_rng(0).integers(0, 500, (n, 1))
    order, _ = box_tree.spatial_order(engine, engine_backend.asarray(values), 2**14)
    assert_array_equal(np.sort(engine.to_host(order)), np.arange(n))
    ranges = engine.to_host(box_tree.ranges(engine, engine_backend.asarray(values)[order], 2**14))[:, 0]
    for size in 32, 512, 2**13:
        cells = np.split(np.sort(values[:, 0]), range(size, n, size))
        assert_array_equal(ranges[2**14 // size :][: len(cells)], [(cell[0], cell[-1]) for cell in cells])
