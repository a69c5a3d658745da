"""Dask arrays and data frames as input."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import gpuclust
from gpuclust import hierarchy, metrics
from gpuclust._engine.sweep.sweep import Sweep
from tests.support.datasets import blobs

X, LABELS = blobs(2300, 5, 4, dtype=np.float32)
WEIGHTS = np.arange(len(X)) % 3 + 1
CLOUDS = X[:2100, :3].reshape(30, 70, 3)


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
