"""Progress bars: silent in logs, true to the work, and gone after the call."""

import io
import re
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import gpuclust
from gpuclust import _progress
from gpuclust._engine.reductions.reducers import Distances
from gpuclust._engine.sweep.contract import OMIT_LOWER, OMIT_NOTHING, Plan
from gpuclust._engine.sweep.progress import pass_stage

X = np.random.default_rng(0).normal(size=(1200, 3))
ESTIMATORS = [
    gpuclust.AgglomerativeClustering,
    gpuclust.DBSCAN,
    gpuclust.DensityPeaks,
    gpuclust.DivisiveClustering,
    gpuclust.HDBSCAN,
    gpuclust.KMeans,
    gpuclust.KMedoids,
    gpuclust.OPTICS,
]


@pytest.fixture
def stages(monkeypatch):
    """Each stage's name, its work done at the start and at the end, and its total."""
    seen, original = [], _progress.stage

    @contextmanager
    def recorded(what, done=int, total=None):
        first = done()
        with original(what, done, total):
            yield
        seen.append((what, first, done(), total))

    monkeypatch.setattr(_progress, "stage", recorded)
    return seen


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_verbose_shows_a_bar_and_changes_nothing(estimator, capsys):
    settings = {"random_state": 0} if "random_state" in estimator().get_params() else {}
    quiet = estimator(**settings).fit(X)
    assert capsys.readouterr() == ("", "")
    loud = estimator(verbose=1, **settings).fit(X)
    assert "%|" in capsys.readouterr().err
    np.testing.assert_array_equal(loud.labels_, quiet.labels_)


def test_the_setting_covers_functions_and_lasts_for_its_block(capsys):
    with gpuclust.config_context(progress=True):
        gpuclust.distance.nearest_neighbors(X, n_neighbors=2)
    assert "%|" in capsys.readouterr().err
    gpuclust.distance.nearest_neighbors(X, n_neighbors=2)
    assert capsys.readouterr() == ("", "")
    with pytest.raises(ValueError, match="progress must be True, False or None"):
        gpuclust.set_config(progress="yes")


def test_calls_inside_a_call_share_its_line(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "TICK", 1000)
    gpuclust.select_n_clusters(gpuclust.KMedoids(verbose=1), X[:100], [2, 3, 4])
    assert capsys.readouterr().err.count("working") == 1


@pytest.mark.parametrize(
    ("call", "what", "total"),
    [
        (lambda X: gpuclust.hierarchy.linkage(X, "ward"), "merges", 1199),
        (lambda X: gpuclust.hierarchy.linkage(X, "single"), "spanning tree", np.log(1200)),
        (lambda X: gpuclust.KMedoids(5).fit(X), "medoids", 5),
        (lambda X: gpuclust.KMeans(4, random_state=0).fit(X), "seeds", 4),
        (lambda X: gpuclust.KMeans(2, n_init=3, random_state=0).fit(X), "runs", 3),
        (lambda X: gpuclust.select_n_clusters(gpuclust.KMeans(), X, [2, 3]), "candidates", 2),
        (lambda X: gpuclust.distance.pairwise_distances(np.tile(X, 3)), "distances", 1),
    ],
)
def test_a_stage_runs_from_nothing_to_its_total(stages, call, what, total):
    call(X)
    assert (what, 0, pytest.approx(total), pytest.approx(total)) in stages


def test_a_launch_of_kernels_is_a_stage(engine_backend, stages):
    gpuclust.distance.pairwise_distances(engine_backend.asarray(np.tile(X, 3)))
    assert ("distances", 0, 1, 1) in stages


@pytest.mark.parametrize("omit", [OMIT_NOTHING, OMIT_LOWER])
def test_a_pass_is_measured_in_pairs_and_not_in_tasks(omit):
    n, group, columns = 1000, 50, 250
    plan = Plan(*[None] * len(Plan._fields))._replace(
        column_bounds=np.arange(0, n + 1, columns), n_groups=20, omit=omit
    )
    wanted = np.triu(np.ones((n, n)), 1) if omit == OMIT_LOWER else np.ones((n, n))
    by_task = wanted.reshape(-1, group, n // columns, columns).sum(axis=(1, 3)).T.ravel()
    with _progress.showing(verbose=1):
        for n_tasks, pairs in enumerate(np.cumsum(by_task), 1):
            with pass_stage(plan, Distances(None, 1, 1, 0), lambda n_tasks=n_tasks: n_tasks):
                assert _progress._line.get().stages[-1].share() == pytest.approx(pairs / wanted.sum(), abs=1e-3)


def test_the_line_is_drawn_while_the_caller_is_busy(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "TICK", 0.001)
    monkeypatch.setattr(_progress, "LONG_CALL", 0)
    text, pattern = "", r"swaps 1,234, merges: +25%\|.* left, sums 50%"
    with (
        _progress.showing(verbose=1),
        _progress.stage("swaps", lambda: 1234),
        _progress.stage("merges", lambda: 2, 8),
        _progress.stage("sums", lambda: 0.5, 1),
    ):
        for _ in range(10_000):
            time.sleep(0.002)
            if re.search(pattern, text := text + capsys.readouterr().err):
                break
    assert re.search(pattern, text)
    assert re.search(r"done: 100%[^\r]*\n$", capsys.readouterr().err)


def test_an_error_ends_the_bar_without_calling_it_done(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "LONG_CALL", 0)
    with pytest.raises(ValueError, match="finite"):
        gpuclust.DBSCAN(verbose=1).fit([[0.0], [np.nan]])
    assert "done" not in capsys.readouterr().err
    assert not [thread for thread in threading.enumerate() if thread.name == "gpuclust progress"]
    gpuclust.DBSCAN().fit(X)
    assert capsys.readouterr() == ("", "")


class Terminal(io.StringIO):
    def isatty(self):
        return True


class NotebookStream(io.StringIO):
    __module__ = "ipykernel.iostream"


def long_call(stream, wait_for):
    """Lasts until the text appears, or for many times the delay of a line."""
    with _progress.showing(), _progress.stage("compiling"):
        for _ in range(5000 if wait_for else 25):
            time.sleep(0.002)
            if wait_for and wait_for in stream.getvalue():
                break
    return stream.getvalue()


@pytest.mark.parametrize("kind", [Terminal, NotebookStream])
def test_a_long_call_shows_a_line_to_a_person_and_a_short_one_does_not(monkeypatch, kind):
    monkeypatch.setattr(sys, "stderr", stream := kind())
    monkeypatch.setattr(_progress, "LONG_CALL", 1000)
    assert long_call(stream, None) == ""
    monkeypatch.setattr(_progress, "LONG_CALL", 0.001)
    text = long_call(stream, "compiling")
    assert "compiling" in text
    assert "\n" not in text  # The line is cleared again.


def test_logs_other_threads_and_the_setting_keep_a_long_call_silent(monkeypatch):
    monkeypatch.setattr(_progress, "LONG_CALL", 0.001)
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    assert long_call(log, None) == ""
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with gpuclust.config_context(progress=False):
        assert long_call(terminal, None) == ""
    thread = threading.Thread(target=long_call, args=(terminal, None))
    thread.start()
    thread.join()
    assert terminal.getvalue() == ""
