"""Every algorithm of ``cases.py`` under Ctrl-C, a memory limit, other threads and processes, and on a busy GPU."""

import gc
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload
from numpy.testing import assert_equal

import gpuclust
from gpuclust._engine.device.cpu import memory
from gpuclust._engine.device.cpu.backend import CPU
from gpuclust._engine.device.cpu.jit import kernel
from gpuclust._engine.sparse.items import steps_for
from gpuclust._engine.sweep import box_tree
from gpuclust.distance import pairwise_distances
from gpuclust.hierarchy import cut, linkage
from tests.support.cases import CASES, each_case, points, takes_a_count
from tests.support.routes import Routes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, fork and limits on memory")
gpu_only = pytest.mark.parametrize("fast_backend", ["cupy"], indirect=True)

SMALL = points(400)
MB = 2**20


@cache
def noise(n):
    """Nothing prunes here, so that a fit of many rows takes minutes."""
    return np.random.default_rng(0).random((n, 31))  # one more, and the product sweep would have to be compiled


def run_all(X=SMALL):
    return [case.run(X) for case in CASES.values()]


@contextmanager
def leaving_nothing_behind():
    """No thread, and no array, even before the cycle collector has run.

    NumPy also traces an allocation that failed, so the caller adds its size to the list that this gives.
    """
    threads, refused = set(threading.enumerate()), []
    tracemalloc.start()
    try:
        yield refused
        for thread in set(threading.enumerate()) - threads:
            thread.join(20)
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    assert set(threading.enumerate()) <= threads
    assert sum(trace.size for trace in arrays.traces if trace.size not in refused) < MB / 10


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def interrupt(call, after):
    """Presses Ctrl-C once the call has had so many seconds of processor time, which a busy machine does not stretch."""
    over, pressed = threading.Event(), []

    def watch(start):
        while not over.wait(0.005):
            if time.process_time() - start > after:
                pressed.append(time.process_time())
                return press_ctrl_c()

    watcher = threading.Thread(target=watch, args=[time.process_time()])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        watcher.start()
        call()
    except KeyboardInterrupt:
        assert time.process_time() - pressed[0] < 2
    else:
        pytest.fail("the call went on to its end")
    finally:
        over.set()
        watcher.join()
        signal.signal(signal.SIGINT, handler)


@contextmanager
def limited(room, kind="RLIMIT_AS"):
    """As ``ulimit`` would, leaves this process so many more bytes."""
    import resource

    used, kind = (
        getattr(psutil.Process().memory_info(), "vms" if kind == "RLIMIT_AS" else "data"),
        getattr(resource, kind),
    )
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (used + room, before[1]))
    try:
        yield used + room
    finally:
        resource.setrlimit(kind, before)


@contextmanager
def without_spare_heap():
    """Holds the large free blocks that earlier tests left with the allocator, and which a limit would not count."""
    held = []
    with limited(8 * MB), suppress(MemoryError):
        while True:
            held.append(np.empty(16 * MB, np.uint8))
    yield


# Ctrl-C


@pytest.mark.needs_card("it is about real times; tests/device/test_pacing.py is its twin")
@each_case("bulk")
def test_ctrl_c_ends_a_long_call_and_the_next_one_works(fast_backend, case):
    X = fast_backend.asarray(noise(case.many * (12 if fast_backend.name == "cupy" else 1)))
    params = {"n_clusters": 400} if takes_a_count(case) else {}
    params |= {"sample_size": 20_000} if hasattr(case.subject, "sample_size") else {}
    case.run(X[: min(case.many // 8, 1100)], scale=3)  # compiles
    if hasattr(case.subject, "linkage"):  # and so do the rounds of merging, which a table would spare few rows
        with pytest.MonkeyPatch.context() as patch:
            Routes(patch, on_gpu=False).plan_small_tables()
            case.run(X[:200])
    X, expected = case.form(X, 3), case.run(fast_backend.asarray(SMALL))
    with leaving_nothing_behind():
        interrupt(lambda: case.run_formed(X, scale=3, n_jobs=2, **params), 0.15)
    assert_equal(case.run(fast_backend.asarray(SMALL)), expected)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_ctrl_c_ends_a_single_long_step_of_k_means(init):
    gpuclust.KMeans(40, init=init).fit(noise(80_000)[:100])
    interrupt(lambda: gpuclust.KMeans(50_000, init=init, n_jobs=2).fit(noise(80_000)), 0.2)


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize("share", [CPU.map, lambda *args: steps_for(CPU).share(*args)], ids=["map", "sparse"])
def test_ctrl_c_while_a_thread_starts_leaves_none_behind(monkeypatch, share, started):
    threads, start = set(threading.enumerate()), threading.Thread.start

    def interrupted_start(thread):
        if started:
            start(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with gpuclust.config_context(n_threads=2), pytest.raises(KeyboardInterrupt):
        share(lambda _: time.sleep(0.2), [(0,), (1,)])
    assert set(threading.enumerate()) <= threads


def test_ctrl_c_during_a_compilation_is_neither_lost_nor_breaks_it(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    add_one = kernel(_add_one)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            add_one(1)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert list(tmp_path.rglob("*.bin"))
    assert add_one(1) == 2


def _add_one(value):
    return _interrupting(value) + 1


def _interrupting(value):
    """Compiling a call of this presses Ctrl-C."""


@overload(_interrupting)
def _(value):
    time.sleep(0.05)
    press_ctrl_c()
    return lambda value: value


# Memory


@each_case()
def test_a_call_frees_its_arrays_without_the_cycle_collector(case):
    case.run(SMALL)  # The compiler leaves cycles of its own.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        case.run(SMALL)
        gc.collect()
        assert not [held for held in gc.get_referents(*gc.garbage) if isinstance(held, np.ndarray)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@each_case("bulk")
def test_a_call_that_runs_out_of_memory_says_how_much_it_needs_and_the_next_one_works(case):
    X, expected = case.form(noise(300_000), 1), case.run(SMALL)
    message, params = "", {"sample_size": 250_000} if hasattr(case.subject, "sample_size") else {}
    with without_spare_heap(), leaving_nothing_behind() as refused, limited(40 * MB):
        try:
            case.run_formed(X, n_jobs=1, **params)
        except MemoryError as error:
            message = str(error)
            refused.append(getattr(error, "_total_size", None))
    assert "iB" in message
    assert_equal(case.run(SMALL), expected)


@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pairwise_distances(points(16_384)), "16,384 x 16,384 distance matrix needs 2.0 GiB"),
        (lambda: gpuclust.KMeans().fit(np.broadcast_to(np.uint8(1), (2**20, 256))), "copy of the input needs 2.0 GiB"),
        (lambda: linkage(np.broadcast_to(0, (2**14,) * 2), metric="precomputed"), "copy of the input needs 2.0 GiB"),
        (lambda: cut(linkage(points(16_384)), range(1, 16_385)), "16,384 ways needs 2.0 GiB"),
    ],
    ids=["result", "rows", "matrix", "cuts"],
)
def test_a_job_beyond_the_shells_limit_is_refused_with_its_size(kind, call, message):
    linkage(points(1100))  # compiles
    with limited(1000 * MB, kind) as limit, pytest.raises(MemoryError, match=message):
        assert CPU.budget() <= limit // 8
        call()


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/jobs/mine\n",
            "sys/fs/cgroup/jobs/mine/memory.max": "max\n",
            "sys/fs/cgroup/jobs/memory.max": f"{800 * MB}\n",
            "sys/fs/cgroup/jobs/memory.current": f"{700 * MB}\n",
            "sys/fs/cgroup/jobs/memory.stat": f"anon {600 * MB}\nactive_file {30 * MB}\ninactive_file {70 * MB}\n",
        },
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/hidden/from/the/container\n0::/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{800 * MB}\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{700 * MB}\n",
            "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {100 * MB}\n",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limit_sets_the_budget_and_what_is_refused(monkeypatch, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "ROOT", tmp_path)
    monkeypatch.setattr(memory, "_groups", memory._groups.__wrapped__)
    assert (CPU.budget(), memory.free_memory()) == (100 * MB, 200 * MB)
    with pytest.raises(MemoryError, match=r"0\.3 GiB"):
        pairwise_distances(points(6000))
    with pytest.raises(MemoryError, match=r"copy of the input needs 0\.2 GiB"):
        gpuclust.KMeans().fit(np.zeros((2**20, 30)))


# Other threads and processes


@pytest.mark.needs_card("it is too large; the next test is its twin")
def test_concurrent_callers_get_the_answers_of_a_lone_one(fast_backend):
    X, cases = fast_backend.asarray(points(1100)), [case for case in CASES.values() for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda case: case.run(X), cases))
    expected = run_all(X)
    assert_equal((found[::2], found[1::2]), (expected, expected))


def test_concurrent_callers_share_a_gpu(gpu):
    X = gpu.asarray(points(100))
    cases = [CASES["neighbors"]] * 6
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda case: case.run(X), cases))
    assert_equal(found, [case.run(X) for case in cases])


def _in_a_child(X):
    with global_compiler_lock:
        pass
    return run_all(X)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("busy_with", ["compiling", "a tree"])
def test_a_child_forked_while_another_thread_is_busy_works(monkeypatch, busy_with):
    X, parent = points(1100), os.getpid()
    expected, busy, spatial_order = run_all(X), threading.Event(), box_tree.spatial_order

    def linger():
        if os.getpid() == parent:
            busy.set()
            time.sleep(0.3)

    monkeypatch.setattr(box_tree, "spatial_order", lambda *args: linger() or spatial_order(*args))
    work = global_compiler_lock(linger) if busy_with == "compiling" else lambda: CASES["neighbors"].run(X)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(work)
        assert busy.wait(60)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_equal(pool.apply_async(_in_a_child, [X]).get(timeout=120), expected)


def test_joblib_workers_on_read_only_maps_of_the_rows_agree():
    expected = run_all()
    try:
        (found,) = joblib.Parallel(2, max_nbytes=1)([joblib.delayed(run_all)(SMALL)])
    finally:
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    assert_equal(found, expected)


def test_an_installation_works_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(Path(gpuclust.__file__).parent, tmp_path / "gpuclust", ignore=shutil.ignore_patterns("__pycache__"))
    for package in tmp_path.rglob("__init__.py"):  # a file in a folder's place stops the superuser too
        package.with_name("__pycache__").touch()
    nowhere = str(tmp_path / "gpuclust" / "__pycache__")
    settings = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    code = "import gpuclust; print(gpuclust.__file__, gpuclust.hierarchy.cut([[0, 2, 1, 2], [1, 3, 2, 3]], 2))"
    printed = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", code], text=True, cwd=tmp_path, env=settings
    )
    assert printed.strip() == f"{tmp_path / 'gpuclust' / '__init__.py'} [0 1 0]"
    assert not list(tmp_path.rglob("*.bin"))


# A busy GPU


@gpu_only
@pytest.mark.needs_card("the simulator does all work at once, whatever the stream")
@each_case()
def test_work_runs_on_the_current_stream(fast_backend, case):
    import cupy

    X = cupy.asarray(points(5000, dtype=np.float32))
    expected = case.run(X)
    with cupy.cuda.Stream(non_blocking=True):
        busy = cupy.ones((4000, 4000))
        rows = X * ((busy @ busy)[0, 0] / 4000).astype(np.float32)  # not ready when the call starts
        assert_equal(case.run(rows), expected)


@gpu_only
@pytest.mark.needs_card("it is too large; tests/device/test_cards.py has its twins")
@each_case()
def test_a_nearly_full_card_serves_what_fits_and_refuses_the_rest(fast_backend, case):
    """The pool's limit stands in for other programs, so that tests in other processes keep their room."""
    import cupy

    pool, X, huge = cupy.get_default_memory_pool(), cupy.asarray(points(5000)), cupy.asarray(noise(1_000_000))
    with gpuclust.config_context(memory=16 * MB):
        expected = case.run(X)
        pool.free_all_blocks()
        used, limit = pool.used_bytes(), pool.get_limit()
        pool.set_limit(pool.total_bytes() + 128 * MB)
        try:
            with pytest.raises(MemoryError, match="GiB"):
                pairwise_distances(X)
            with pytest.raises(MemoryError):
                case.run(huge)
            assert_equal(case.run(X), expected)
            assert pool.used_bytes() == used
        finally:
            pool.set_limit(limit)
