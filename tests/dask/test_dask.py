"""Work spread over a real cluster of two worker processes, and Dask arrays and data frames as input."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import attrgetter

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

import gpuclust
from benchmarks.cluster import Traffic, local_client
from gpuclust import hierarchy, metrics
from gpuclust._engine.dask import cluster
from gpuclust._engine.dask import cost_model as sharing
from gpuclust._engine.dask import map_rows as lines
from gpuclust._engine.device.cpu.lanes import LANES
from gpuclust._engine.sweep.sweep import Sweep
from gpuclust._input import Source, arrays_for
from tests.support.datasets import blobs, grid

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
@pytest.mark.parametrize("backend", ["strict", "cupy"], indirect=True)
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


@pytest.mark.parametrize("n_units", [4, 5, 31, 63, 64, 65, 1000])
def test_a_probe_runs_no_unit_twice_and_leaves_the_rest(n_units):
    with arrays_for() as arrays:
        probe = sharing.Probe(arrays.backend, n_units)
    probed = [unit for span in probe for unit in span]
    assert sorted([*probed, *np.flatnonzero(probe.left)]) == list(range(n_units))
    assert 2 <= len(probed) <= max(n_units // 9, 2)


def test_few_rows_against_many_are_timed_before_the_many_are_sent(spread, monkeypatch):
    rows, columns, probes = X[:200], np.tile(X, (10, 1)), []
    expected = gpuclust.distance.nearest_neighbors(rows, columns, n_neighbors=3)
    monkeypatch.setattr(sharing.Probe, "seconds", lambda probe: probes.append(probe) or 0.0)
    monkeypatch.setattr(sharing, "seconds_for", lambda *_: 8.0)
    with spread() as traffic:
        monkeypatch.setattr(sharing, "overhead", lambda n_bytes: n_bytes / columns.nbytes + 1e-9)  # a second for them
        assert_same(gpuclust.distance.nearest_neighbors(rows, columns, n_neighbors=3), expected)
    assert probes and not traffic.pieces


def test_calls_from_several_threads_share_a_client(spread, client):
    def call(name):
        with gpuclust.config_context(client=client):
            return CALLS[name](np.asarray)

    names = ["silhouette", "many small clusters", "Dunn", "neighbours"]
    with spread() as traffic, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, names))
    assert traffic.pieces
    for name, found in zip(names, results, strict=True):
        assert_same(found, CALLS[name](np.asarray))


def silhouette_as_a_task(seceded):
    if seceded:
        distributed.secede()
    with pytest.MonkeyPatch.context() as patch, gpuclust.config_context(client=distributed.get_client()):
        patch.setattr(sharing, "overhead", lambda n_bytes: 1e-9)
        return metrics.silhouette_score(X, LABELS)


@pytest.mark.parametrize("seceded", [False, True])
def test_a_task_that_holds_its_workers_only_thread_can_spread_a_call(spread, client, seceded):
    with spread() as traffic:
        task = client.submit(silhouette_as_a_task, seceded)
        found = task.result(timeout=60)
        task.release()
    assert len({piece.worker for piece in traffic.pieces}) == 2
    assert found == metrics.silhouette_score(X, LABELS)


@pytest.mark.parametrize("n_paused", [1, 2])
def test_a_paused_worker_is_left_out_or_waited_for(spread, client, monkeypatch, n_paused):
    def set_status(name, dask_worker):
        dask_worker.status = distributed.Status[name]

    def resume():
        client.run(set_status, "running")

    monkeypatch.setattr(cluster, "PAUSE", 0.05)
    expected, paused = metrics.silhouette_score(X, LABELS), sorted(client.nthreads())[:n_paused]
    timer = threading.Timer(20 if n_paused == 1 else 1, resume)
    client.run(set_status, "paused", workers=paused)
    while len(client.cluster.scheduler.running) > 2 - n_paused:
        time.sleep(0.01)
    timer.start()
    with spread() as traffic:
        found = metrics.silhouette_score(X, LABELS)
        timer.cancel()
        resume()
    assert found == expected and traffic.pieces
    assert n_paused == 2 or paused[0] not in {piece.worker for piece in traffic.pieces}


def test_a_closed_client_is_named(spread, client):
    with distributed.Client(client.cluster, set_as_default=False) as closed:
        pass
    with spread(), gpuclust.config_context(client=closed), pytest.raises(RuntimeError, match=r"closed.*client=None"):
        metrics.silhouette_score(X, LABELS)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_works_without_the_client(spread, client):
    expected = metrics.silhouette_score(X, LABELS)
    gpuclust.set_config(client=client)
    try:
        with spread(), multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(metrics.silhouette_score, (X, LABELS)).get(30) == expected
    finally:
        gpuclust.set_config(client=None)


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


def test_lazy_chunks_keep_the_budget_and_take_one_silent_thread_each(monkeypatch, capsys):
    model, seen, run = gpuclust.KMedoids(3, n_jobs=2, verbose=1).fit(X[:100]), set(), Sweep.run
    with gpuclust.config_context(memory=2**20):
        labels = model.predict(da.from_array(X, chunks=(1000, 5)))
    monkeypatch.setattr(Sweep, "run", lambda *args: seen.add(gpuclust._config.current()) or run(*args))
    capsys.readouterr()
    labels.compute()
    assert {(settings.n_threads, settings.memory) for settings in seen} == {(1, 2**20)}
    assert capsys.readouterr().err == ""


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_dask_data_frame_gives_the_results_of_the_pandas_one(client):
    table = pd.DataFrame({"size": np.where(LABELS == 0, np.nan, X[:, 0]), "kind": np.array([*"abcd"])[LABELS]})[:300]
    frame, model = dd.from_pandas(table, npartitions=3), gpuclust.KMedoids(3, metric="gower")
    expected = model.fit(table).transform(table)
    assert_array_equal(model.fit(frame).transform(frame), expected)
    assert model.feature_names_in_.tolist() == ["size", "kind"]
    labels = model.predict(frame)
    assert isinstance(labels, da.Array)
    assert_array_equal(labels.compute(scheduler=client), model.labels_, strict=True)
    assert_array_equal(frame.assign(label=labels).compute()["label"], model.labels_)
    assert model.predict(frame[frame["kind"] == "z"]).compute().shape == (0,)
    numbers = dd.from_pandas(pd.DataFrame(X[:300]), npartitions=3)
    assert metrics.silhouette_score(numbers, frame["kind"]) == metrics.silhouette_score(X[:300], table["kind"])
    assert_array_equal(hierarchy.linkage(numbers, "ward"), hierarchy.linkage(X[:300], "ward"))
    objects = gpuclust.uncertain.UncertainObjects.from_table(frame.dropna()[["size"]], frame.dropna()["kind"])
    assert objects.feature_names.tolist() == ["size"] and objects.ids.tolist() == [*"bcd"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["kind", "size"]])
    with pytest.raises(ValueError, match=r"must be 2-D.*Dask Series"):
        model.predict(frame["size"])


def test_a_dask_data_frame_that_does_not_fit_is_refused_with_its_size():
    def part(_):  # 64 GiB that take no memory
        return pd.DataFrame(np.broadcast_to(0.0, (2**33, 1)), copy=False)

    huge = dd.from_map(part, range(16), meta=part(0)[:0], enforce_metadata=False)
    for call in gpuclust.KMeans().fit, hierarchy.linkage:
        with pytest.raises(MemoryError, match=r"Dask data frame of 1,024\.0 GiB.*predict"):
            call(huge)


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
    def nearest_denser():  # one sweep, with a window for each group of rows
        with arrays_for(X) as arrays:
            return Source(arrays, X[:700]).space().nearest_denser(np.arange(700)[::-1])

    local, narrow = client.cluster, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    options = local.new_spec["options"] | {"nthreads": 2, "env": narrow}
    local.worker_spec["narrow"] = local.new_spec | {"options": options}
    local.scale(3)
    client.wait_for_workers(3)
    with spread() as traffic:
        found = nearest_denser()
    assert len({piece.worker for piece in traffic.pieces}) == 3
    assert_same(found, nearest_denser())
