"""Sparse rows, frames, tensors, Gower and haversine in combination."""

import pickle
import sys
import tracemalloc
import warnings
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import gpuclust
from gpuclust import DBSCAN, KMeans, KMedoids, hierarchy, metrics, plot
from gpuclust._engine.device.cpu.backend import CPU
from gpuclust.distance import pairwise_distances
from tests.support.datasets import blobs
from tests.support.libraries import library_named
from tests.support.models import each_model
from tests.support.sparse_rows import compressed, rows

X, LABELS = rows(60, 12), np.arange(60) % 3
PLACES = blobs(60, 2)[0] / 20
TABLE = pd.DataFrame({"size": X[:, 0], "kind": list("abc") * 20})


def sparse_frame(values):
    return pd.DataFrame(values).add_prefix("word ").astype(pd.SparseDtype(values.dtype, 0))


def marked(ax):
    return ax.lines[-1].get_xydata()


@pytest.mark.parametrize("metric", ["gower", "haversine"])
def test_sparse_rows_are_refused_by_the_name_of_the_metric(metric):
    S, model = sp.csr_array(PLACES), KMedoids(2, metric=metric).fit(PLACES)
    for call in model.fit, model.predict, lambda S: pairwise_distances(PLACES, S, metric):
        with pytest.raises(ValueError, match=f"Sparse rows cannot be measured by metric='{metric}'"):
            call(S)


def test_a_model_of_a_mixed_table_refuses_sparse_rows_too():
    with pytest.raises(ValueError, match="metric='gower'"):
        KMedoids(2, metric="gower").fit(TABLE.to_numpy()).predict(sp.csr_array(PLACES))


@pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled)")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_a_sparse_tensor_is_sparse_rows(layout):
    torch, S = library_named("torch"), sp.csr_array(X)
    tensor = getattr(torch.asarray(X).requires_grad_(), f"to_sparse_{layout}")()
    assert torch.equal(
        pairwise_distances(tensor, metric="cosine"), torch.asarray(pairwise_distances(S, None, "cosine"))
    )
    assert metrics.silhouette_score(tensor, torch.asarray(LABELS)) == metrics.silhouette_score(S, LABELS)
    model, plain = KMedoids(3).fit(tensor), KMedoids(3).fit(S)
    assert sp.issparse(model.cluster_centers_) and b"torch" not in pickle.dumps(model)
    assert torch.equal(model.predict(tensor), torch.asarray(plain.labels_))
    assert_allclose(marked(plot.clusters(tensor, model)), marked(plot.clusters(S, plain)))


def test_a_frame_of_sparse_columns_is_sparse_rows():
    frame, S = sparse_frame(X), sp.csr_array(X)
    model = KMedoids(3, metric="cosine").fit(frame)
    assert sp.issparse(model.cluster_centers_) and model.feature_names_in_[0] == "word 0"
    assert_array_equal(model.predict(frame), KMedoids(3, metric="cosine").fit(S).labels_)
    assert_allclose(marked(plot.clusters(frame, LABELS)), marked(plot.clusters(S, LABELS)))
    dummies = pd.get_dummies(np.arange(100_000) % 200, sparse=True)
    metrics.inertia(dummies[:400], np.arange(400) % 2)  # which compiles
    tracemalloc.start()
    assert metrics.inertia(dummies, np.arange(100_000) % 200) == 0
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 8 * dummies.size / 4


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "gower"])
def test_other_sparse_columns_mean_what_they_show(metric):
    frame = sparse_frame(X)
    for given in frame, frame.assign(**{"word 0": X[:, 0]}), pd.DataFrame(X).astype(pd.SparseDtype(float, 1.0)):
        assert_allclose(pairwise_distances(given, metric=metric), pairwise_distances(X, metric=metric), 1e-12)
    with pytest.raises(ValueError, match="column 'a' contains NaN"):
        pairwise_distances(pd.DataFrame({"a": pd.arrays.SparseArray([1, np.nan])}))


@pytest.mark.parametrize("width", [2, 12])
def test_sparse_centres_are_drawn_where_their_rows_are(fast_backend, width):
    S = compressed(fast_backend, X[:, :width])
    model = KMedoids(3).fit(S)
    for table in S, X[:, :width]:
        found = marked(plot.clusters(table, model.labels_, centers=model.cluster_centers_))
        assert_allclose(found, marked(plot.clusters(table, model)), atol=1e-12)
    with pytest.raises(ValueError, match="centers must be finite"):
        plot.clusters(S, LABELS, centers=sp.csr_array(np.full((1, width), np.nan)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_and_their_columns_serve_everywhere(frame):
    table, weights = frame({"u": PLACES[:, 0], "v": PLACES[:, 1]}), LABELS + 1
    extra = frame({"label": list("xyz") * 20, "weight": weights})
    found = metrics.evaluate(table, extra["label"], sample_weight=extra["weight"])
    assert found == metrics.evaluate(PLACES, LABELS, sample_weight=weights)
    chosen = gpuclust.select_n_clusters(KMedoids(), table, [2, 3], sample_weight=extra["weight"])
    assert chosen.scores == gpuclust.select_n_clusters(KMedoids(), PLACES, [2, 3], sample_weight=weights).scores
    assert_array_equal(chosen.estimator.predict(table), chosen.estimator.labels_)
    assert_array_equal(hierarchy.linkage(table), hierarchy.linkage(PLACES))
    assert plot.clusters(table, extra["label"]).get_xlabel() == "u"


def test_sparse_rows_may_start_k_means():
    S, expected = sp.csr_array(X), KMeans(3, init=X[:3]).fit(X).labels_
    for init in S[:3], lambda S, k, random_state: S[:k]:
        assert_array_equal(KMeans(3, init=init, n_init=1).fit(S).labels_, expected)


@pytest.mark.parametrize("metric", ["gower", "haversine"])
def test_an_index_of_centroids_does_not_judge_rows_that_have_none(metric):
    with pytest.raises(ValueError, match=f"needs coordinates; with metric='{metric}'"):
        gpuclust.select_n_clusters(KMedoids(metric=metric), PLACES, [2, 3], score="davies_bouldin")


def test_one_row_or_column_of_a_mixed_table_is_not_a_table():
    model = KMedoids(2, metric="gower").fit(TABLE)
    for call, given in (model.predict, TABLE.iloc[0]), (model.fit, TABLE["kind"]):
        with pytest.raises(ValueError, match="must be 2-D"):
            call(given)


def test_the_chunks_of_a_dask_array_may_be_sparse_or_mixed():
    chunks = library_named("dask.array").from_array
    S = sp.csr_matrix(X)
    assert_array_equal(pairwise_distances(chunks(X, 30).map_blocks(sp.csr_matrix)), pairwise_distances(S))
    assert_array_equal(*(pairwise_distances(table, metric="gower") for table in (chunks(TABLE.to_numpy(), 30), TABLE)))


@pytest.mark.parametrize("path", ["rows.csv", Path("rows.csv")])
def test_a_path_is_not_taken_for_text(path):
    mixed = KMedoids(2, metric="gower").fit(TABLE)
    for call in KMeans(2).fit, mixed.fit, mixed.predict, DBSCAN(metric="precomputed").fit, hierarchy.linkage:
        with pytest.raises(ValueError, match=r"not a path.*'rows\.csv'.*read_csv"):
            call(path)
    with pytest.raises(ValueError, match=r"not text.*vectorizer"):
        KMeans(2).fit(["a cat", "a mouse"])


@each_model
def test_a_fit_that_fails_at_its_last_step_changes_nothing(estimator, monkeypatch):
    model = clone(estimator).fit(PLACES * 20)
    before = vars(model).copy()

    def interrupted(model, *_, **__):
        if hasattr(model, "labels_"):
            raise KeyboardInterrupt

    for module in gpuclust._estimator, sys.modules[KMeans.__module__]:
        monkeypatch.setattr(module, "validate_data", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(PLACES[:40] * 20)
    assert vars(model).keys() == before.keys() and all(getattr(model, name) is before[name] for name in before)


def test_a_warning_that_is_an_error_leaves_a_model_unfitted():
    model = KMeans(3)
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        model.fit_transform(np.zeros((5, 2)))
    assert vars(model) == vars(KMeans(3))


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (sp.csr_array(X), {"metric": "cosine"}),
        (TABLE, {"metric": "gower", "metric_params": {"weights": {"kind": 2}}}),
        (PLACES, {"metric": "haversine", "metric_params": {"radius": 6371}}),
    ],
)
def test_every_kind_is_cloned_and_stored(table, settings, tmp_path):
    model = KMedoids(3, **settings).fit(table)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(joblib.load(tmp_path / "model", mmap_mode="r").predict(table), model.labels_)
    assert_array_equal(clone(model).fit_predict(table), model.labels_)


@pytest.mark.parametrize("backend", ["strict", "cupy"], indirect=True)
@each_model
def test_a_model_predicts_rows_from_another_device(backend, estimator):
    host, device = PLACES * 20, backend.asarray(PLACES * 20)
    expected = clone(estimator).fit(host).predict(host)
    assert_array_equal(clone(estimator).fit(device).predict(host), expected, strict=True)
    assert_array_equal(backend.to_host(clone(estimator).fit(host).predict(device)), expected, strict=True)


@pytest.mark.parametrize("backend", ["strict", "cupy"], indirect=True)
def test_so_do_models_of_sparse_rows_and_mixed_tables(backend):
    S, device, codes = sp.csr_array(X), backend.asarray(X), np.column_stack([X[:, 0], LABELS])
    for model in KMedoids(3), KMeans(3, random_state=0):
        assert_array_equal(backend.to_host(model.fit(S).predict(device)), model.labels_)
        assert_array_equal(model.fit(device).predict(S), backend.to_host(model.labels_))
    model = KMedoids(3, metric="gower", metric_params={"types": {1: "nominal"}})
    assert_array_equal(backend.to_host(model.fit(codes.tolist()).predict(backend.asarray(codes))), model.labels_)
    assert_array_equal(model.fit(backend.asarray(codes)).predict(codes.tolist()), backend.to_host(model.labels_))
    with pytest.raises(ValueError, match="two devices"):
        pairwise_distances(S, device)


def test_cosine_survives_a_maximum_that_rounds_as_cupys_does(monkeypatch):
    def at(target, places, values):
        np.maximum.at(target, places, values.astype(np.float32) if values.dtype.kind == "f" else values)

    monkeypatch.setattr(CPU, "np", SimpleNamespace(**vars(np) | {"maximum": SimpleNamespace(at=at)}))
    assert_allclose(pairwise_distances(sp.csr_array([[1e-60, 0], [3e60, 4e60]]), metric="cosine")[0, 1], 0.4)


def test_mahalanobis_takes_a_covariance():
    table = X[:, [0, 1, 3]] * [1e-6, 1, 1e6]
    V = np.cov(table.T)
    expected = pairwise_distances(table, metric="mahalanobis")
    assert_allclose(pairwise_distances(table, metric="mahalanobis", V=4 * V), expected / 2, 1e-10)
    both = pairwise_distances(table, metric="mahalanobis", V=V, VI=np.eye(3))
    assert_allclose(both, pairwise_distances(table), 1e-10)
    model = KMedoids(3, metric="mahalanobis", metric_params={"V": V}).fit(table)
    assert_allclose(model.transform(table), expected[:, model.medoid_indices_], 1e-10)
    for bad, message in (np.ones((3, 3)), "invertible"), (np.ones(3), r"shape \(3, 3\)"), (-V, "positive"):
        with pytest.raises(ValueError, match=message):
            pairwise_distances(table, metric="mahalanobis", V=bad)
