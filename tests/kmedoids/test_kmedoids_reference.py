"""``KMedoids`` against R's ``cluster::pam`` and worked values, and its example."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import KMedoids, select_n_clusters
from tests.support import datasets, dense
from tests.support.datasets import blobs, column

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "pam_fifteen_points.py"))
POINTS = EXAMPLE["POINTS"]


def check_against_r(backend, case, dtype):
    X, (k, metric) = datasets.reference_data(case)[0], (case["params"][name] for name in ("k", "metric"))
    start, model = (KMedoids(k, metric=metric, max_iter=m).fit(backend.asarray(X.astype(dtype))) for m in (0, None))
    labels = backend.to_host(model.labels_).tolist()
    found = {
        "build_medoids": backend.to_host(start.medoid_indices_).tolist(),
        "build_cost": start.inertia_,
        "medoids": backend.to_host(model.medoid_indices_).tolist(),
        "cost": model.inertia_,
        "labels": list(map(list(dict.fromkeys(labels)).index, labels)),
        "silhouette_mean": dense.silhouette_samples(dense.distances(X, metric=metric), np.array(labels)).mean(),
    }
    exact = metric == "manhattan" and not (X % 1).any()  # then the tie rules settle even the marked fields
    skipped = [] if exact else case["tie_dependent"] + case["precision_dependent"] * (dtype == np.float32)
    for field, expected in case["expected"].items():
        if field not in skipped:
            assert found[field] == pytest.approx(expected, rel=1e-5 if dtype == np.float32 else 1e-9), field


@pytest.mark.parametrize("case", datasets.reference_cases("pam"))
def test_pam_equals_r(backend, case):
    check_against_r(backend, case, np.float64)


@pytest.mark.parametrize("case", datasets.reference_cases("pam"))
def test_pam_equals_r_through_the_table_in_float32(fast_backend, routes, case):
    routes.price_by_table()
    check_against_r(fast_backend, case, np.float32)


@pytest.mark.parametrize(
    ("parameters", "medoids", "cost"),
    [
        ({"n_clusters": 2, "max_iter": 0}, [5, 12], 41),
        ({"n_clusters": 2}, [5, 8], 37),
        ({"n_clusters": 2, "init": [8, 1], "max_iter": 0}, [1, 8], 45),
        ({"n_clusters": 4}, [5, 8, 11, 13], 21),
        ({"n_clusters": 4, "metric": "euclidean"}, [5, 6, 8, 13], 18.048627),
    ],
)
def test_the_fifteen_points(backend, parameters, medoids, cost):
    model = KMedoids(**{"metric": "manhattan"} | parameters).fit(backend.asarray(POINTS))
    assert backend.to_host(model.medoid_indices_).tolist() == medoids
    assert model.inertia_ == pytest.approx(cost)


def test_pam_is_a_local_search():
    assert KMedoids(7, metric="manhattan").fit(POINTS).inertia_ == 12  # 11 is possible


def test_the_silhouette_chooses_four_clusters_of_the_fifteen_points():
    selection = select_n_clusters(KMedoids(metric="manhattan"), POINTS, range(2, 15))
    assert selection.n_clusters == 4
    assert [selection.scores[k] for k in (2, 3, 4, 5)] == pytest.approx([0.345836, 0.367228, 0.433144, 0.375354], 1e-5)


def test_swapping_escapes_where_alternating_updates_stay(backend):
    model = KMedoids(3, init=backend.asarray([0, 2, 5])).fit(backend.asarray(column([0, 1, 2, 10, 11, 12, 30, 31, 32])))
    assert (backend.to_host(model.medoid_indices_).tolist(), model.inertia_) == ([1, 4, 7], 6)


def test_an_entry_is_from_its_row_to_the_medoid(backend):
    D = np.array([[0, 1, 1], [5, 0, 2], [5, 9, 0]])
    for X, expected in (D, ([2], 3)), (D.T, ([0], 2)):
        model = KMedoids(1, metric="precomputed").fit(backend.asarray(X))
        assert (backend.to_host(model.medoid_indices_).tolist(), model.inertia_) == expected


def test_the_rounding_of_a_float32_cosine_matrix_is_accepted():
    X = blobs(60, 20, dtype=np.float32)[0]
    U = X / np.linalg.norm(X, axis=1, keepdims=True)
    model = KMedoids(3, metric="precomputed").fit(1 - U @ U.T)
    assert_array_equal(model.labels_, KMedoids(3, metric="cosine").fit(X).labels_)


def test_large_float32_values_are_labelled_alike_in_any_batch(backend):
    X = column([20000, 20001, 20005], np.float32)
    model = KMedoids(2).fit(backend.asarray(X[::2]))
    assert backend.to_host(model.predict(backend.asarray(X))).tolist() == [0, 0, 1]
    assert [backend.to_host(model.predict(backend.asarray(row[None]))).item() for row in X] == [0, 0, 1]


def test_the_example_goes_from_build_to_four_clusters(capsys):
    EXAMPLE["main"]()
    output = capsys.readouterr().out
    assert re.search(r"BUILD.*\[5, 12\].*41\n.*SWAP.*\[5, 8\].*37\n", output)
    assert re.search(r"k = 4.*\[5, 8, 11, 13\].*21\n", output)
