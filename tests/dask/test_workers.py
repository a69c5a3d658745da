"""Work that is sent to a real cluster of two worker processes."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import distributed
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import gpuclust
from gpuclust import hierarchy, metrics
from gpuclust._engine.dask import cluster, cost_model, serialize
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.sweep.items import Items
from gpuclust._input import Source, arrays_for
from tests.support.datasets import blobs, grid

X, LABELS = blobs(2300, 5, 4, dtype=np.float32)
WEIGHTS = np.arange(len(X)) % 3 + 1
TIES = grid(1500, 5, 5, dtype=np.float32)
CLOUDS = X[:2100, :3].reshape(30, 70, 3)
WIDE = blobs(900, 30, dtype=np.float32)[0]


def fitted(model, *names, rows=X, **options):
    return lambda asarray: attrgetter(*names)(model.fit(asarray(rows), **options))


def peaks(rows=X, sample_weight=None, density="gaussian", **settings):
    names = "labels_", "rho_", "delta_", "parent_", "cutoff_"
    return fitted(gpuclust.DensityPeaks(4, density=density, **settings), *names, rows=rows, sample_weight=sample_weight)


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
    "DBCV": lambda asarray: metrics.dbcv_score(asarray(X), LABELS, per_cluster=True),
    "density peaks": peaks(halo=True),
    "density peaks by neighbours": fitted(gpuclust.DensityPeaks(4), "labels_", "rho_", "delta_", "parent_"),
    "density peaks with ties": peaks(TIES, WEIGHTS[: len(TIES)], density="cutoff"),
    "density peaks without a tree": peaks(X[:700]),
    "neighbours": lambda asarray: gpuclust.distance.nearest_neighbors(asarray(TIES), asarray(X), n_neighbors=70),
    "PAM": fitted(gpuclust.KMedoids(4), "medoid_indices_", "labels_", "inertia_", "n_iter_", rows=X[:600]),
    "DBSCAN": fitted(gpuclust.DBSCAN(1.0), "labels_", "core_sample_indices_"),
    "HDBSCAN": fitted(gpuclust.HDBSCAN(), "labels_", "probabilities_"),
    "Ward": lambda asarray: [hierarchy.linkage(asarray(X), "ward")],
    "average by centres": lambda asarray: [hierarchy.linkage(asarray(X), "average")],
    "complete by links": lambda asarray: [hierarchy.linkage(asarray(WIDE), "complete")],
    "DIANA": lambda asarray: [gpuclust.DivisiveClustering(2, compute_full_tree=False).fit(asarray(X[:1500])).labels_],
    "cophenetic": cophenetic,
    "sparse": lambda asarray: gpuclust.distance.nearest_neighbors(csr_array(WIDE * (WIDE > 4)), n_neighbors=3),
    "products": lambda asarray: gpuclust.distance.nearest_neighbors(asarray(np.tile(WIDE, 5)), n_neighbors=3),
    "Gower": lambda asarray: gpuclust.distance.nearest_neighbors(asarray(X[:600]), n_neighbors=3, metric="gower"),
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
def test_workers_give_the_bits_of_a_single_process(remotely, routes, name):
    routes.plan_small_tables()
    expected = CALLS[name](np.asarray)
    with remotely(from_seconds=2e-5) as traffic:
        found = CALLS[name](np.asarray)
    assert len(traffic.workers) == 2
    assert_same(found, expected)


@pytest.mark.parametrize("name", ["silhouette", "PAM", "KL"])
@pytest.mark.parametrize("backend", ["strict", "cupy"], indirect=True)
def test_workers_use_the_kind_of_device_that_holds_the_rows(remotely, backend, monkeypatch, name):
    monkeypatch.setattr(type(backend.engine), "tasks_in_flight", 2)
    expected = CALLS[name](backend.asarray)
    with remotely() as traffic:
        found = CALLS[name](backend.asarray)
    assert len(traffic.workers) == 2
    assert_same(found, expected, backend.to_host)


def test_the_rows_travel_once_and_a_job_is_linear(remotely, monkeypatch):
    (n, d), k = WIDE.shape, 3
    monkeypatch.setattr(serialize, "LEAST_FRAME_BYTES", WIDE.nbytes)
    with remotely() as traffic:
        gpuclust.KMedoids(k).fit(WIDE)
    assert len(traffic.pieces) > 2 * k
    assert traffic.uploads.count(WIDE.nbytes) <= 3  # As columns they also travel in the order of the clusters.
    assert max(traffic.uploads) < 4 * n * (d + 16)
    assert max(traffic.returned) < 16 * n * (k + 1)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_rows_travel_in_chunks(remotely):
    rows, columns = X[:70], np.tile(X, (250, 1))
    expected = gpuclust.distance.nearest_neighbors(rows, columns, n_neighbors=3)
    with remotely() as traffic:
        assert_same(gpuclust.distance.nearest_neighbors(rows, columns, n_neighbors=3), expected)
    assert max(traffic.uploads) == cluster.CHUNK_BYTES < columns.nbytes


def test_a_worker_with_other_code_is_named(remotely, monkeypatch):
    monkeypatch.setattr(cluster, "code_digest", lambda: "another")
    with remotely(), pytest.raises(RuntimeError, match=r"worker at tcp.* other code .* the client \(another\)"):
        metrics.silhouette_score(X, LABELS)


def test_any_change_of_the_code_changes_its_digest(monkeypatch, tmp_path):
    kernels = shutil.copytree(serialize.KERNELS, tmp_path / "kernels")
    installed = serialize.code_digest()
    monkeypatch.setattr(serialize, "KERNELS", kernels)
    assert serialize.code_digest.__wrapped__() == installed
    with next(kernels.rglob("*.cuh")).open("a") as file:
        file.write("// One more line.\n")
    assert serialize.code_digest.__wrapped__() != installed


def test_small_jobs_and_matrices_stay_local(remotely):
    with remotely(from_seconds=None) as traffic:
        gpuclust.DensityPeaks().fit(X)
    assert not traffic.pieces
    with remotely() as traffic:
        metrics.silhouette_score(gpuclust.distance.pairwise_distances(X[:600]), LABELS[:600], metric="precomputed")
        with gpuclust.config_context(client=None):
            metrics.silhouette_score(X, LABELS)
    assert not traffic.pieces


@pytest.mark.parametrize("n_units, n_pieces, strips_each", [(1000, 2, 2), (5003, 7, 2), (9000, 16, 16), (5, 5, 16)])
def test_pieces_cover_the_units_once_and_share_a_triangle_evenly(n_units, n_pieces, strips_each):
    units = np.delete(np.arange(n_units + 1), 3)
    pieces = [np.concatenate(cost_model.spans_of(piece)) for piece in cost_model.deal(units, n_pieces, strips_each)]
    assert len(pieces) == n_pieces
    assert_array_equal(np.sort(np.concatenate(pieces)), units)
    costs = [piece.sum() for piece in pieces]
    assert n_units < 100 or max(costs) < 1.02 * min(costs)


@pytest.mark.parametrize("n_units", [4, 5, 31, 63, 64, 65, 1000])
def test_a_probe_runs_no_unit_twice_and_leaves_the_rest(n_units):
    with arrays_for() as arrays:
        probe = cost_model.Probe(arrays.backend, n_units)
    probed = [unit for span in probe for unit in span]
    assert sorted([*probed, *np.flatnonzero(probe.is_left)]) == list(range(n_units))
    assert 2 <= len(probed) <= max(n_units // 9, 2)


def test_few_rows_against_many_are_timed_before_the_many_are_sent(remotely, monkeypatch):
    rows, columns, probes = X[:200], np.tile(X, (10, 1)), []
    expected = gpuclust.distance.nearest_neighbors(rows, columns, n_neighbors=3)
    monkeypatch.setattr(cost_model.Probe, "seconds", lambda probe: probes.append(probe) or 0.0)
    monkeypatch.setattr(Items, "seconds_for", lambda *_: 8.0)
    with remotely() as traffic:
        monkeypatch.setattr(
            cost_model, "overhead", lambda n_bytes: n_bytes / columns.nbytes + 1e-9
        )  # a second for them
        assert_same(gpuclust.distance.nearest_neighbors(rows, columns, n_neighbors=3), expected)
    assert probes and not traffic.pieces


def test_calls_from_several_threads_share_a_client(remotely, client):
    def call(name):
        with gpuclust.config_context(client=client):
            return CALLS[name](np.asarray)

    names = ["silhouette", "many small clusters", "Dunn", "neighbours"]
    with remotely() as traffic, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, names))
    assert traffic.pieces
    for name, found in zip(names, results, strict=True):
        assert_same(found, CALLS[name](np.asarray))


def silhouette_as_a_task(seceded):
    if seceded:
        distributed.secede()
    with pytest.MonkeyPatch.context() as patch, gpuclust.config_context(client=distributed.get_client()):
        patch.setattr(cost_model, "overhead", lambda n_bytes: 1e-9)
        return metrics.silhouette_score(X, LABELS)


@pytest.mark.parametrize("seceded", [False, True])
def test_a_task_that_holds_its_workers_only_thread_can_use_the_workers(remotely, client, seceded):
    with remotely() as traffic:
        task = client.submit(silhouette_as_a_task, seceded)
        found = task.result(timeout=60)
        task.release()
    assert len(traffic.workers) == 2
    assert found == metrics.silhouette_score(X, LABELS)


@pytest.mark.parametrize("n_paused", [1, 2])
def test_a_paused_worker_is_left_out_or_waited_for(remotely, client, n_paused):
    def set_status(name, dask_worker):
        dask_worker.status = distributed.Status[name]

    def resume():
        client.run(set_status, "running")

    expected, paused = metrics.silhouette_score(X, LABELS), sorted(client.nthreads())[:n_paused]
    timer = threading.Timer(20 if n_paused == 1 else 1, resume)
    client.run(set_status, "paused", workers=paused)
    while len(client.cluster.scheduler.running) > 2 - n_paused:
        time.sleep(0.01)
    timer.start()
    with remotely() as traffic:
        found = metrics.silhouette_score(X, LABELS)
        timer.cancel()
        resume()
    assert found == expected and traffic.pieces
    assert n_paused == 2 or paused[0] not in traffic.workers


def test_a_closed_client_is_named(remotely, client):
    with distributed.Client(client.cluster, set_as_default=False) as closed:
        pass
    with remotely(), gpuclust.config_context(client=closed), pytest.raises(RuntimeError, match=r"closed.*client=None"):
        metrics.silhouette_score(X, LABELS)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_works_without_the_client(remotely, client):
    expected = metrics.silhouette_score(X, LABELS)
    gpuclust.set_config(client=client)
    try:
        with remotely(), multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(metrics.silhouette_score, (X, LABELS)).get(30) == expected
    finally:
        gpuclust.set_config(client=None)


def test_an_error_on_a_worker_is_raised_and_frees_the_rest(remotely):
    here = os.getpid()

    def fails_there(u, v):
        return city_block(u, v) if os.getpid() == here else np.nan

    # `caught` holds the traceback, and so every future that was not released.
    with remotely() as traffic, gpuclust.config_context(memory=2**16), pytest.raises(ValueError) as caught:
        metrics.silhouette_score(X[:200], LABELS[:200], metric=fails_there)
    assert traffic.pieces and "finite distances" in str(caught.value)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("delay", [0.01, 0.5], ids=["while sending", "while computing"])
def test_ctrl_c_ends_a_call_that_would_take_minutes_and_frees_the_workers(remotely, delay):
    expected, main = metrics.silhouette_score(X, LABELS), threading.main_thread().ident
    rows, labels = np.tile(X, (1000, 1)), np.tile(LABELS, 1000)
    timer = threading.Timer(delay, signal.pthread_kill, (main, signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with remotely(lambda _: timer.ident or timer.start()), pytest.raises(KeyboardInterrupt):
            metrics.silhouette_score(rows, labels)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    with remotely():
        assert metrics.silhouette_score(X, LABELS) == expected


def test_only_a_client_is_accepted(client):
    for wrong in client.cluster, "tcp://127.0.0.1:0", True:
        with pytest.raises(ValueError, match=r"client must be a dask\.distributed\.Client"):
            gpuclust.set_config(client=wrong)


@pytest.mark.parametrize("n_killed", [1, 2])
def test_workers_killed_in_the_middle_of_a_fit_change_nothing(remotely, client, n_killed):
    """When both are killed, no copy of the rows is left on any worker."""
    processes = {address: psutil.Process(pid) for address, pid in client.run(os.getpid).items()}
    expected = CALLS["PAM"](np.asarray)
    killed = []

    def kill_once(worker):
        if len(traffic.pieces) == 5:
            killed.extend([worker] if n_killed == 1 else processes)
            for address in killed:
                processes[address].kill()

    with remotely(kill_once) as traffic:
        found = CALLS["PAM"](np.asarray)
    assert len(killed) == n_killed and not set(killed) & client.nthreads().keys()
    assert_same(found, expected)


@pytest.mark.skipif(LANES == 8, reason="needs a processor with AVX-512")
def test_a_worker_whose_processor_has_narrower_vectors_may_join(remotely, narrow_worker):
    def nearest_denser():  # one sweep, with a window for each group of rows
        with arrays_for(X) as arrays:
            return Source(arrays, X[:700]).space().nearest_denser(np.arange(700)[::-1])

    with remotely() as traffic:
        found = nearest_denser()
    assert len(traffic.workers) == 3
    assert_same(found, nearest_denser())


@pytest.mark.parametrize("list_length", [None, 4])
def test_workers_give_the_same_nearest_means(remotely, routes, list_length):
    routes.keep_only_nearest_means(list_length)
    expected = CALLS["many small clusters"](np.asarray)
    with remotely(from_seconds=2e-5) as traffic:
        assert_same(CALLS["many small clusters"](np.asarray), expected)
    assert len(traffic.workers) == 2
