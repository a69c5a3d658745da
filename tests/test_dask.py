"""Work spread over a real cluster of two worker processes, and Dask arrays as input."""

import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from operator import attrgetter

import dask.array as da
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

import gpuclust
from benchmarks.cluster import Traffic, local_client
from gpuclust import hierarchy, metrics
from gpuclust._engine.cpu.lanes import LANES
from gpuclust._engine.spread import lines, sharing
from gpuclust._space import Source, arrays_for
from tests.datasets import blobs, grid

X, LABELS = blobs(2300, 5, 4, dtype=np.float32)
WEIGHTS = np.arange(len(X)) % 3 + 1
TIES = grid(1500, 5, 5, dtype=np.float32)
CLOUDS = X[:2100, :3].reshape(30, 70, 3)
WIDE = blobs(900, 30, dtype=np.float32)[0]


@pytest.fixture(scope="module")
def client():
    with local_client(2, memory_limit=0) as client:
        yield client


@pytest.fixture
def spread(client, monkeypatch):
    """A block in which rounds of any size leave this process. Afterwards the workers must hold nothing."""

    @contextmanager
    def block(on_start=lambda piece: None, from_seconds=1e-9):
        with monkeypatch.context() as patch, Traffic(client, on_start) as traffic:
            patch.setattr(sharing, "LATENCY", from_seconds / 4)
            patch.setattr(sharing, "BANDWIDTH", np.inf)
            patch.setattr(lines, "BATCH_SECONDS", from_seconds)
            with gpuclust.config_context(client=client, n_threads=1):
                yield traffic
        wait_until_empty(client)

    client.wait_for_workers(2)
    return block


def wait_until_empty(client):
    deadline = time.monotonic() + 60
    while any((held := client.run(lambda dask_worker: list(dask_worker.state.tasks))).values()):
        assert time.monotonic() < deadline, held
        time.sleep(0.01)


def fitted(model, *names, rows=X, **options):
    return lambda asarray: attrgetter(*names)(model.fit(asarray(rows), **options))


def peaks(rows=X, sample_weight=None, **settings):
    names = "labels_", "rho_", "delta_", "parent_", "cutoff_"
    return fitted(gpuclust.DensityPeaks(4, **settings), *names, rows=rows, sample_weight=sample_weight)


def within_memory(memory, call):
    def limited(asarray):
        with gpuclust.config_context(memory=memory):
            return call(asarray)

    return limited


def city_block(u, v):
    return abs(u[0] - v[0]) + abs(u[1] - v[1])


def cophenetic(asarray):
    return [hierarchy.cophenetic_correlation(Z=hierarchy.linkage(X[:500]), X=asarray(X[:500]))]


CALLS = {
    "silhouette": lambda asarray: [metrics.silhouette_samples(asarray(X), LABELS, sample_weight=WEIGHTS)],
    "many small clusters": lambda asarray: [metrics.silhouette_samples(asarray(X), np.arange(len(X)) % 90)],
    "Dunn": lambda asarray: [metrics.dunn_score(asarray(X), LABELS)],
    "density peaks": peaks(halo=True),
    "density peaks with ties": peaks(TIES, WEIGHTS[: len(TIES)], density="cutoff"),
    "density peaks without a tree": peaks(X[:700]),
    "neighbours": lambda asarray: gpuclust.distance.nearest_neighbors(asarray(TIES), asarray(X), n_neighbors=70),
    "PAM": fitted(gpuclust.KMedoids(4), "medoid_indices_", "labels_", "inertia_", "n_iter_", rows=X[:600]),
    "DBSCAN": fitted(gpuclust.DBSCAN(1.0), "labels_", "core_sample_indices_"),
    "HDBSCAN": fitted(gpuclust.HDBSCAN(), "labels_", "probabilities_"),
    "Ward": lambda asarray: [hierarchy.linkage(asarray(X), "ward")],
    "average by centres": within_memory(2**19, lambda asarray: [hierarchy.linkage(asarray(X), "average")]),
    "complete by links": within_memory(2**21, lambda asarray: [hierarchy.linkage(asarray(WIDE), "complete")]),
    "DIANA": lambda asarray: [gpuclust.DivisiveClustering(2, compute_full_tree=False).fit(asarray(X[:1500])).labels_],
    "cophenetic": cophenetic,
    "sparse": lambda asarray: gpuclust.distance.nearest_neighbors(csr_array(WIDE * (WIDE > 4)), n_neighbors=3),
    "products": lambda asarray: gpuclust.distance.nearest_neighbors(asarray(np.tile(WIDE, 5)), n_neighbors=3),
    "Gower": lambda asarray: [metrics.silhouette_samples(asarray(X[:600]), LABELS[:600], metric="gower")],
    "KL": lambda asarray: [gpuclust.uncertain.kl_divergence(asarray(CLOUDS))],
    "possible worlds": fitted(gpuclust.uncertain.FOPTICS(random_state=0), "reachability_", "ordering_", rows=CLOUDS),
    "callable": lambda asarray: [metrics.silhouette_samples(asarray(X[:100]), LABELS[:100], metric=city_block)],
    "callable in blocks": within_memory(
        2**16, lambda asarray: [metrics.silhouette_samples(asarray(X[:140]), LABELS[:140], metric=city_block)]
    ),
}


def assert_same(found, expected, to_host=np.asarray):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(*(value if np.isscalar(value) else to_host(value) for value in (ours, theirs)), strict=True)


@pytest.mark.parametrize("name", CALLS)
def test_workers_give_the_bits_of_a_single_process(spread, name):
    expected = CALLS[name](np.asarray)
    with spread(from_seconds=2e-5) as traffic:
        found = CALLS[name](np.asarray)
    assert len({piece.worker for piece in traffic.pieces}) == 2
    assert_same(found, expected)


@pytest.mark.parametrize("name", ["silhouette", "PAM", "KL"])
@pytest.mark.parametrize("backend", ["strict", "host_cuda", "cupy"], indirect=True)
def test_workers_use_the_kind_of_device_that_holds_the_rows(spread, backend, monkeypatch, name):
    monkeypatch.setattr(type(backend.engine), "wave", 2)
    expected = CALLS[name](backend.asarray)
    with spread() as traffic:
        found = CALLS[name](backend.asarray)
    assert len({piece.worker for piece in traffic.pieces}) == 2
    assert_same(found, expected, backend.to_host)


def test_the_rows_travel_once_and_a_round_is_linear(spread, client):
    (n, d), k = WIDE.shape, 3
    with spread() as traffic:
        gpuclust.KMedoids(k).fit(WIDE)
    for worker in client.nthreads():
        assert traffic.tables(worker) == [4 * n * d]
        assert len(traffic.letters(worker)) > k and max(traffic.letters(worker)) < 4 * n * d
    assert max(traffic.returned) < 16 * n * (k + 1)


def test_small_rounds_and_matrices_stay_local(spread, client):
    with Traffic(client) as traffic, gpuclust.config_context(client=client):
        gpuclust.DensityPeaks().fit(X)
    assert not traffic.pieces
    with spread() as traffic:
        metrics.silhouette_score(gpuclust.distance.pairwise_distances(X[:600]), LABELS[:600], metric="precomputed")
        with gpuclust.config_context(client=None):
            metrics.silhouette_score(X, LABELS)
    assert not traffic.pieces


@pytest.mark.parametrize("n_units, n_pieces, strips_each", [(1000, 2, 2), (5003, 7, 2), (9000, 16, 16), (5, 5, 16)])
def test_pieces_cover_the_units_once_and_share_a_triangle_evenly(n_units, n_pieces, strips_each):
    units = np.delete(np.arange(n_units + 1), 3)
    pieces = [np.concatenate(sharing.spans_of(piece)) for piece in sharing.deal(units, n_pieces, strips_each)]
    assert len(pieces) == n_pieces
    assert_array_equal(np.sort(np.concatenate(pieces)), units)
    costs = [piece.sum() for piece in pieces]
    assert n_units < 100 or max(costs) < 1.02 * min(costs)


def test_an_error_on_a_worker_is_raised_and_frees_the_rest(spread):
    here = os.getpid()

    def fails_there(u, v):
        return city_block(u, v) if os.getpid() == here else np.nan

    # `caught` holds the traceback, and so every future that was not released.
    with spread() as traffic, gpuclust.config_context(memory=2**16), pytest.raises(ValueError) as caught:
        metrics.silhouette_score(X[:200], LABELS[:200], metric=fails_there)
    assert traffic.pieces and "finite distances" in str(caught.value)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("delay", [0.01, 0.5], ids=["while sending", "while computing"])
def test_ctrl_c_ends_a_call_that_would_take_minutes_and_frees_the_workers(spread, delay):
    expected, main = metrics.silhouette_score(X, LABELS), threading.main_thread().ident
    rows, labels = np.tile(X, (1000, 1)), np.tile(LABELS, 1000)
    timer = threading.Timer(delay, signal.pthread_kill, (main, signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with spread(lambda _: timer.ident or timer.start()), pytest.raises(KeyboardInterrupt):
            metrics.silhouette_score(rows, labels)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    with spread():
        assert metrics.silhouette_score(X, LABELS) == expected


ESTIMATORS = [
    gpuclust.AgglomerativeClustering(3),
    gpuclust.DBSCAN(1.5),
    gpuclust.DensityPeaks(3),
    gpuclust.DivisiveClustering(3),
    gpuclust.HDBSCAN(),
    gpuclust.KMeans(3, random_state=0),
    gpuclust.KMedoids(3),
    gpuclust.OPTICS(),
]


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_predict_maps_lazily_over_chunks(client, model):
    def unreadable(chunk):
        raise OSError("a chunk was read")

    chunked = da.from_array(X[:300], chunks=((100, 0, 199, 1), (2, 3)))
    labels = model.fit(chunked[:80]).predict(chunked)
    assert labels.chunks == chunked.chunks[:1]
    assert model.predict(chunked.map_blocks(unreadable, meta=X[:0])).shape == (300,)
    expected = model.fit(X[:80]).predict(X[:300])
    model.fit(X[100:150])  # which the lazy labels must not notice
    assert labels.dtype == expected.dtype
    assert_array_equal(labels.compute(scheduler=client), expected, strict=True)


def test_predict_maps_over_chunks_of_uncertain_objects(client):
    model, chunked = gpuclust.uncertain.KMedoidsKL(3).fit(CLOUDS), da.from_array(CLOUDS, chunks=(16, 40, 3))
    assert_array_equal(model.predict(chunked).compute(scheduler=client), model.predict(CLOUDS), strict=True)
    with pytest.raises(ValueError, match="must be 3-D"):
        model.predict(chunked[0])


def test_predict_takes_unknown_lengths_and_refuses_what_it_can_at_once():
    chunked, model = da.from_array(X, chunks=(1000, 5)), gpuclust.KMedoids(3)
    with pytest.raises(NotFittedError):
        model.predict(chunked)
    model.fit(X[:100])
    assert_array_equal(model.predict(chunked[chunked[:, 0] > 0]).compute(), model.predict(X[X[:, 0] > 0]))
    with pytest.raises(ValueError, match="4 features"):
        model.predict(chunked[:, :4])
    with pytest.raises(ValueError, match=r"row per item.*\(2300,\)"):
        model.predict(chunked[:, 0])


def test_other_calls_gather_what_fits(client):
    rows, labels, weights = (da.from_array(values[:300], chunks=100) for values in (X, LABELS, WEIGHTS))
    kept, model = LABELS[:300] > 0, gpuclust.DensityPeaks()
    expected = metrics.silhouette_score(X[:300][kept], LABELS[:300][kept], sample_weight=WEIGHTS[:300][kept])
    with gpuclust.config_context(client=client):
        kept = labels > 0
        assert metrics.silhouette_score(rows[kept], labels[kept], sample_weight=weights[kept]) == expected
        assert (
            gpuclust.select_n_clusters(model, rows, [3, 4]).scores
            == gpuclust.select_n_clusters(model, X[:300], [3, 4]).scores
        )


@pytest.mark.parametrize(
    "call",
    [
        gpuclust.KMeans().fit,
        gpuclust.HDBSCAN().fit_predict,
        hierarchy.linkage,
        lambda huge: gpuclust.uncertain.kl_divergence(huge[:, :, None]),
        lambda huge: metrics.adjusted_rand_score(huge.reshape(-1), [0]),
        lambda huge: gpuclust.select_n_clusters(gpuclust.KMeans(), huge, [2]),
    ],
)
def test_other_calls_refuse_what_does_not_fit_with_its_size(call):
    with pytest.raises(MemoryError, match=r"Dask array of 65,536\.0 GiB.*predict"):
        call(da.zeros((2**27, 2**16), chunks=(2**24, -1)))


def test_only_a_client_is_accepted(client):
    for wrong in client.cluster, "tcp://127.0.0.1:0", True:
        with pytest.raises(ValueError, match=r"client must be a dask\.distributed\.Client"):
            gpuclust.set_config(client=wrong)


def test_a_worker_killed_in_the_middle_of_a_fit_changes_nothing(spread, client):
    processes = {address: psutil.Process(pid) for address, pid in client.run(os.getpid).items()}
    expected, killed = CALLS["PAM"](np.asarray), []

    def kill_once(piece):
        if len(traffic.pieces) == 5:
            processes[piece.worker].kill()
            killed.append(piece.worker)

    with spread(kill_once) as traffic:
        found = CALLS["PAM"](np.asarray)
    assert killed and killed[0] not in client.nthreads()
    assert_same(found, expected)


@pytest.mark.skipif(LANES == 8, reason="needs a processor with AVX-512")
def test_a_worker_whose_processor_has_narrower_vectors_may_join(spread, client):
    def nearest_earlier():  # one sweep, with a window for each group of rows
        with arrays_for(X) as arrays:
            return Source(arrays, X[:700]).space().nearest_earlier(np.arange(700)[::-1])

    cluster, narrow = client.cluster, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    options = cluster.new_spec["options"] | {"nthreads": 2, "env": narrow}
    cluster.worker_spec["narrow"] = cluster.new_spec | {"options": options}
    cluster.scale(3)
    client.wait_for_workers(3)
    with spread() as traffic:
        found = nearest_earlier()
    assert len({piece.worker for piece in traffic.pieces}) == 3
    assert_same(found, nearest_earlier())
