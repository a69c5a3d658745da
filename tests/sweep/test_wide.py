"""The product sweep gives the dense sweep's answers, on data chosen to make products cancel."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import gpuclust
from gpuclust._engine.device.cpu.backend import CPU, CpuBackend
from gpuclust._engine.kmeans import dense as kmeans_dense
from gpuclust._engine.kmeans import structs as kmeans_structs
from gpuclust._engine.kmeans.cpu import steps as kmeans_cpu
from gpuclust._engine.linkage import cost_model
from gpuclust._engine.reductions import nearest
from gpuclust._engine.sweep import pairs
from gpuclust._engine.sweep.cpu.runner import CpuRunner
from gpuclust._engine.sweep.cuda.quantize import CudaQuantizer
from gpuclust._engine.sweep.metrics import Products
from gpuclust._engine.sweep.sweep import runner_for
from gpuclust._input import Arrays, Source
from tests.support import dense
from tests.support.datasets import blobs, grid
from tests.support.examples import run_example
from tests.support.routes import Routes

N, D = 523, 37  # enough for mirrored sums, and no multiple of any tile or word
LABELS = np.arange(N) % 3
ORDER = np.random.default_rng(1).permutation(N)


@cache
def rows(name, dtype=np.float32):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, D))
    if name == "near-duplicates":
        X = X[np.arange(N) % 60] * (1 + np.finfo(dtype).eps * rng.integers(-2, 3, X.shape))
    elif name == "offset":
        X = X + 1e-2 / np.finfo(dtype).eps
    elif name == "far clumps":
        X = X + 300 * rng.normal(size=(3, D))[LABELS]
    elif name == "outlier":
        X[0] *= 1e9
    elif name == "mixed scales":
        X = X * 10 ** rng.uniform(-4, 4, D)
    elif name == "ties":
        X = grid(N, D, 2)
    elif name == "tiny":
        X = X * np.sqrt(np.finfo(dtype).tiny)
    return X.astype(dtype)


NAMES = ["normal", "near-duplicates", "offset", "far clumps", "outlier", "mixed scales", "ties", "tiny"]


def space_of(engine, X, metric="euclidean"):
    return Source(Arrays(engine), engine.np.asarray(X), metric).space()


@contextmanager
def dense_sweep():
    """Makes sweeps measure every pair directly, as for narrow rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CpuBackend, "ordering_pays", lambda *_: False)
        patch.setattr(CudaQuantizer, "fewest", (2**31, 2**31))
        patch.setattr(CpuRunner, "fastest_form", lambda _, pairs, *__: pairs.rows.metric)
        patch.setattr(kmeans_cpu, "WIDE", ())
        patch.setattr(kmeans_structs, "WIDE", ())
        yield


@pytest.fixture
def screened(engine_backend, routes, monkeypatch):
    """A back end that takes products at any size. The test must get to them."""
    routes.take_products()
    kind, forms = type(runner_for(engine_backend.engine)), []
    choose = kind.fastest_form
    monkeypatch.setattr(kind, "fastest_form", lambda *args: forms.append(choose(*args)) or forms[-1])
    yield engine_backend
    assert any(isinstance(form, Products) for form in forms)


def assert_as_dense(device, X, reduce, metric="euclidean"):
    """``reduce`` takes a space, a way to move vectors to it, and a radius at which some pair lies exactly."""

    def run(engine):
        results = reduce(space_of(engine, X, metric), engine.np.asarray, radius)
        return [engine.to_host(value) if hasattr(value, "shape") else value for value in results]

    with dense_sweep():
        radius = float(np.quantile(space_of(CPU, X, metric).distances(), 0.01, method="lower"))
        # Other metrics first transform the rows, with sums that each device adds in its own order.
        expected = run(CPU if metric == "euclidean" else device.engine)
    assert_equal(run(device.engine), expected)


REDUCTIONS = {
    "neighbours": lambda space, move, radius: space.k_nearest(3),
    "earlier": lambda space, move, radius: space.nearest_denser(move(ORDER)),
    "lowest": lambda space, move, radius: [space.lowest_within(move(ORDER), radius, move(LABELS))],
    "reachability": lambda space, move, radius: space.reachability_tree(4, None),
    "diameter": lambda space, move, radius: [space.largest_diameter(move(LABELS), 3)],
    "counts": lambda space, move, radius: [space.count_within(radius, None, inclusive=v) for v in (False, True)],
    "cut-off": lambda space, move, radius: [space.pair_distance_at(3000, None)],
    "components": lambda space, move, radius: [space.components(radius, move(LABELS < 3))],
}


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_comparisons_are_those_of_the_dense_sweep(screened, reduction):
    for name in NAMES:
        assert_as_dense(screened, rows(name), REDUCTIONS[reduction])


@pytest.mark.parametrize("reduction", ["earlier", "reachability", "cut-off"])
def test_a_table_of_few_wide_rows_changes_no_bit(engine_backend, reduction, monkeypatch):
    def run(X):
        space = space_of(engine_backend.engine, X)
        results = REDUCTIONS[reduction](space, engine_backend.engine.np.asarray, None)
        return [engine_backend.engine.to_host(v) if hasattr(v, "shape") else v for v in results], vars(space.items)

    for name in "ties", "tiny", "near-duplicates":
        X = rows(name, np.float64)
        with dense_sweep():
            expected = REDUCTIONS[reduction](space_of(CPU, X), np.asarray, None)
        with monkeypatch.context() as patch:
            Routes(patch, on_gpu=False).tabulate_from(D)
            results, remembered = run(X)
        assert "_table" in remembered
        assert_equal(results, list(expected))


def test_pruned_float64_neighbours_are_those_of_the_dense_sweep(screened, routes):
    routes.prune_wide_rows()

    def reduce(space, move, radius):
        return space.take(move(ORDER[:77])).k_nearest(20, space)

    for name in NAMES:
        assert_as_dense(screened, rows(name, np.float64), reduce)


@pytest.mark.kernels
def test_the_sweeps_that_need_the_most_registers_agree_with_the_dense_sweep(screened, routes):
    """Launching them also brings them before the audit, which finds spilled registers."""
    routes.prune_wide_rows()
    routes.list_few_neighbors()
    assert_as_dense(screened, rows("normal"), lambda space, move, radius: space.k_nearest(32))
    X = rows("far clumps", np.float64)
    assert_as_dense(screened, X, REDUCTIONS["reachability"])
    with dense_sweep():
        expected = gpuclust.metrics.dbcv_score(X, LABELS)
    assert gpuclust.metrics.dbcv_score(screened.engine.np.asarray(X), LABELS) == pytest.approx(expected, rel=1e-10)


@pytest.mark.kernels
def test_a_walk_through_clumps_of_several_leaves_misses_no_neighbour(screened, routes):
    """On a GPU, small boxes then go untested, and the products of a leaf's later tiles wait in shared memory."""
    routes.prune_wide_rows()
    assert_as_dense(screened, blobs(1201, 32, 2, dtype=np.float32)[0], REDUCTIONS["neighbours"])


@pytest.mark.parametrize("metric", ["cosine", "correlation", "seuclidean"])
def test_relatives_of_the_euclidean_metric_take_products_too(screened, metric):
    X = rows("near-duplicates").copy()
    X[[5, 9]] = 0
    assert_as_dense(screened, X, REDUCTIONS["neighbours"], metric)


def test_a_dead_feature_leaves_cosine_in_float32(monkeypatch):
    monkeypatch.setattr(CpuBackend, "block_bytes", 2**18)  # so that the rows are scaled in several blocks
    X = rows("normal") * np.where(np.arange(D) == 5, 1e-33, 1).astype(np.float32)
    space = space_of(CPU, X, "cosine")
    assert space.items.dtype == np.float32
    assert_allclose(space.distances(), dense.distances(X, None, "cosine"), rtol=dense.TOLERANCE[np.float32], atol=1e-15)


def with_dead_features(X, size=1e-33):
    return X * np.where(np.arange(D) % 9 == 0, size, 1).astype(np.float32)


@pytest.mark.parametrize(("size", "scale"), [(1e-33, 1), (1e-30, 2.0**30)])
def test_dead_features_leave_euclidean_work_in_float32(screened, size, scale):
    X = with_dead_features(rows("normal")[np.arange(200) % 190], size) * np.float32(scale)
    space, without = space_of(screened.engine, X), space_of(screened.engine, X[:, np.arange(D) % 9 > 0])
    assert space.items.dtype == np.float32
    assert_equal(*([*map(screened.to_host, s.k_nearest(3))] for s in (space, without)))


def test_dead_features_count_where_nothing_else_parts_two_rows():
    X = with_dead_features(rows("normal")[:50])
    Y = X * np.where(np.arange(D) == 0, 2, 1).astype(np.float32)
    assert_allclose(gpuclust.distance.pairwise_distances(X, Y).diagonal(), abs(X[:, 0]), rtol=1e-6)
    assert_allclose(gpuclust.distance.pairwise_distances(np.vstack([X, Y])).diagonal(50), abs(X[:, 0]), rtol=1e-6)


def test_k_means_keeps_the_means_of_dead_features():
    X = with_dead_features(rows("far clumps"))
    expected = [X[group == LABELS].mean(axis=0, dtype=np.float64) for group in range(3)]
    assert_allclose(gpuclust.KMeans(3, init=X[:3]).fit(X).cluster_centers_, expected, rtol=1e-6)


def test_new_rows_far_outside_the_fitted_ones_find_their_nearest(screened):
    """They are coded about the origin of another table."""
    X = rows("near-duplicates")
    new = np.vstack([X[:40], X[:40] + 1e3, X[:40] * 1e-6, X[:1] * 1e10])

    def reduce(space, move, radius):
        return space.take(move(np.arange(len(new)))).k_nearest(3, space.take(move(np.arange(N) + len(new))))

    assert_as_dense(screened, np.vstack([new, X]), reduce)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, D, 130])
def test_the_extent_sees_every_value(d, dtype):
    X = grid(1100, d, 5, dtype=dtype) * np.random.default_rng(0).normal(size=(1100, d)).astype(dtype)
    assert_equal(tuple(CPU.extent(X)), (X.min(axis=0), X.max(axis=0), np.where(X == 0, np.inf, abs(X)).min(axis=0)))
    for place in range(0, X.size, X.size // 41):
        spoiled = X.copy()
        spoiled.flat[place] = np.nan
        assert_array_equal(np.flatnonzero(np.isinf(CPU.extent(spoiled).high)), [place % d])


@pytest.mark.parametrize("d", [1, 7, 8, 13, D])
def test_the_nearest_of_few_columns_is_that_of_the_sweep(engine_backend, monkeypatch, d):
    space = space_of(engine_backend.engine, grid(2401, d, 3, dtype=np.float32))
    few = space.take(engine_backend.asarray(np.arange(18) % 17))
    monkeypatch.delattr(nearest, "search")
    found = [*map(engine_backend.to_host, space.nearest(few))]
    squares = dense.distances(*(engine_backend.to_host(s.coordinates) for s in (space, few)), "sqeuclidean")
    assert_equal(found, [np.sqrt(squares.min(axis=1).astype(np.float32)), squares.argmin(axis=1)])


@pytest.mark.parametrize("seed", range(6))
def test_neighbours_at_any_width(screened, seed):
    """With one row along an axis and one along the diagonal, whose codes are the largest and the most rounded."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(5, 40 if screened.name == "cupy" else 300), [32, 33, 64, 385, 1024, 4096][seed]
    X = (rng.normal(size=(n, 3)) @ rng.normal(size=(3, d))).round(1) * rng.lognormal(size=(n, 1)).round()
    X[0, 0], X[1] = 1e4, -1e4
    assert_as_dense(screened, X.astype(np.float32), REDUCTIONS["neighbours"])


def test_ward_builds_the_tree_of_the_dense_sweep(screened, monkeypatch):
    for name in ("CPU_COSTS", "GPU_COSTS"):
        monkeypatch.setattr(cost_model, name, getattr(cost_model, name)._replace(few_clusters=8, round_seconds=0))
    for name in ("normal", "far clumps", "ties"):
        X = rows(name)[:150]
        found = screened.to_host(gpuclust.hierarchy.linkage(screened.asarray(X), "ward"))
        with dense_sweep():
            assert_array_equal(found, gpuclust.hierarchy.linkage(X, "ward"))


def test_crowded_rows_are_counted_from_half_of_the_pairs(screened):
    weights = np.random.default_rng(0).integers(1, 4, N).astype(float)
    assert_as_dense(screened, rows("normal"), lambda space, move, r: [space.is_core(r, 9, move(weights))])


@pytest.mark.parametrize("engine_backend", ["cupy"], indirect=True)
def test_sums_keep_a_product_only_where_it_is_accurate(screened):
    for name in NAMES:
        ((_, sums),) = space_of(screened.engine, rows(name)).group_sums(screened.asarray(LABELS), 3, None)
        expected = np.eye(3)[LABELS].T @ dense.distances(rows(name))
        assert_allclose(screened.to_host(sums), expected, rtol=dense.TOLERANCE[np.float32])


@pytest.mark.parametrize("n", [1, 132, 259])
def test_the_matrix_from_half_of_the_pairs_has_the_same_bits(engine_backend, n):
    X = rows("near-duplicates")[:n]
    with dense_sweep():
        expected = space_of(CPU, X).distances(space_of(CPU, X))
    assert_array_equal(engine_backend.to_host(space_of(engine_backend.engine, X).distances()), expected)


@pytest.mark.parametrize("name", NAMES)
def test_k_means_takes_the_steps_of_the_dense_sweep(engine_backend, name):
    def run(engine):
        space = space_of(engine, rows(name)[: 141 if engine_backend.name == "cupy" else N])
        start = space.coordinates[:70].copy()
        start[3] = 1e30  # whose squares overflow
        (means,) = space.lloyd([start], None, 8, 0.0)
        return [*map(engine.to_host, means[:3]), *means[3:]]

    with dense_sweep():
        expected = run(CPU)
    assert_equal(run(engine_backend.engine), expected)


def test_k_means_in_clumps_takes_the_same_steps():
    X = blobs(2**13, D, 5, dtype=np.float32)[0]
    found = gpuclust.KMeans(40, init=X[:40], max_iter=5).fit(X)
    with dense_sweep(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(kmeans_dense, "is_clumped", lambda _: False)
        assert_array_equal(found.cluster_centers_, gpuclust.KMeans(40, init=X[:40], max_iter=5).fit(X).cluster_centers_)


def test_medoids_do_not_depend_on_whether_distances_are_stored(routes):
    X = rows("mixed scales", np.float64)[:330]
    with dense_sweep():  # whose code the other tests compile anyway
        expected = gpuclust.KMedoids(5).fit(X)
        routes.store_distances_for_medoids()
        assert not space_of(CPU, X).medoids(5, np.ones(N), 0).items.is_norm
        found = gpuclust.KMedoids(5).fit(X)
    assert_equal((found.medoid_indices_, found.inertia_), (expected.medoid_indices_, expected.inertia_))


def test_tables_of_distances_grow_with_a_set_budget_but_not_with_the_machine(monkeypatch, routes):
    monkeypatch.setattr(CpuBackend, "table_bytes", 2**18)
    routes.store_distances_for_medoids()
    space = space_of(CPU, rows("normal", np.float64))
    for memory, is_stored in (None, False), (2**30, True):
        with gpuclust.config_context(memory=memory), dense_sweep():
            assert space.medoids(5, np.ones(N), 0).items.is_norm != is_stored


def test_only_rows_in_clumps_get_a_tree():
    rng = np.random.default_rng(0)
    assert pairs.within(space_of(CPU, blobs(4000, 64, 8)[0]).items).tree is not None
    assert pairs.within(space_of(CPU, rng.normal(size=(4000, 64))).items).tree is None


def test_a_card_without_tensor_cores_takes_direct_differences(gpu, routes, monkeypatch):
    routes.take_products()
    monkeypatch.setattr(gpu.engine, "has_tensor_cores", False)
    monkeypatch.delattr(CudaQuantizer, "encoder")
    assert_as_dense(gpu, rows("normal"), REDUCTIONS["diameter"])


def test_public_calls_take_wide_rows_on_every_back_end(backend, routes):
    routes.take_products()
    X = rows("normal")
    found, _ = gpuclust.distance.nearest_neighbors(backend.asarray(X), n_neighbors=3, metric="cosine")
    expected = np.sort(dense.distances(X, None, "cosine"))[:, 1:4]
    assert_allclose(backend.to_host(found), expected, rtol=dense.TOLERANCE[np.float32])


def test_the_thread_count_changes_no_bit():
    """On one thread, but not on nine, tasks also work in teams."""
    X = np.random.default_rng(0).normal(size=(2500, 128)).astype(np.float32)

    def run(n_threads):
        with gpuclust.config_context(n_threads=n_threads):
            silhouettes = gpuclust.metrics.silhouette_samples(X, np.arange(len(X)) % 3)
            labels = gpuclust.DBSCAN(12.5, min_samples=3).fit_predict(X)
            return silhouettes, labels, gpuclust.distance.nearest_neighbors(X, n_neighbors=3)

    assert_equal(run(1), run(9))


def test_the_example_embeds_text_at_hand():
    assert "4 topics, with a silhouette of 0." in run_example("text_embeddings.py", "--rows", 300, "--topics", 4)


def test_the_example_reads_embeddings_and_their_texts(capsys, tmp_path):
    X, labels = blobs(90, 64, dtype=np.float32)
    vectors, texts = tmp_path / "vectors.npy", tmp_path / "texts.txt"
    np.save(vectors, X)
    texts.write_text("".join(f"about {label}\n" for label in labels))
    printed = run_example("text_embeddings.py", vectors, "--texts", texts, "--topics", 3)
    assert all(f"about {label}" in printed for label in range(3))
    np.savez(tmp_path / "both.npz", embeddings=X, labels=labels)
    assert run_example("text_embeddings.py", tmp_path / "both.npz", "--texts", texts, "--topics", 3) == printed
    texts.write_text("too\nfew\n")
    with pytest.raises(SystemExit):
        run_example("text_embeddings.py", vectors, "--texts", texts)
    assert "has 2 lines, but there are 90 embeddings" in capsys.readouterr().err
