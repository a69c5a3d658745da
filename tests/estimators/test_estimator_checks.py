"""Every estimator behaves as scikit-learn expects."""

import os
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from gpuclust import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    AgglomerativeClustering,
    DensityPeaks,
    DivisiveClustering,
    KMeans,
    KMedoids,
)
from gpuclust.metrics import silhouette_score
from tests.support import dense
from tests.support.datasets import blobs

with mock.patch.dict(os.environ, SCIPY_ARRAY_API="1"):  # scikit-learn 1.6 demands it of this import
    from sklearn.utils.estimator_checks import parametrize_with_checks

ESTIMATORS = [
    DBSCAN(),
    DensityPeaks(),
    DensityPeaks(density="gaussian"),
    DensityPeaks(density="cutoff", halo=True),
    DensityPeaks(density="oas"),
    HDBSCAN(),
    OPTICS(),
    AgglomerativeClustering(),
    DivisiveClustering(),
    KMeans(3, random_state=0),
    KMedoids(3),
]


def expected_failures(estimator):
    """Check name -> the reason why the estimator cannot pass it. Sparse rows fare as dense ones do."""
    failures = dense_failures(estimator)
    return failures | {name.replace("dense", "sparse"): reason for name, reason in failures.items()}


def dense_failures(estimator):
    if isinstance(estimator, DensityPeaks) and estimator.density in ("cutoff", "oas"):
        return {
            "check_sample_weight_equivalence_on_dense_data": (
                "the check shuffles the weighted rows; their densities are equal to those of the repeated rows, "
                "but some are tied, and ties go to the lower row"
            )
        }
    if isinstance(estimator, HDBSCAN):
        return {
            "check_sample_weight_equivalence_on_dense_data": (
                "the check shuffles the weighted rows, and as in scikit-learn the numbers of clusters depend on row 0"
            )
        }
    if isinstance(estimator, KMeans):
        return {
            "check_sample_weight_equivalence_on_dense_data": (
                "the check shuffles the weighted rows, so the same draws pick other starts; scikit-learn's fails it too"
            )
        }
    if isinstance(estimator, KMedoids):
        reason = "the check shuffles the weighted rows, and clusters are numbered by the rows of their medoids"
        return {"check_sample_weight_equivalence_on_dense_data": reason}
    return {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_density_peaks_has_the_documented_defaults():
    assert DensityPeaks().get_params() == {
        "n_clusters": None,
        "density": "auto",
        "cutoff": None,
        "percent": None,
        "n_neighbors": None,
        "omega": 3.0,
        "min_rho": None,
        "min_delta": None,
        "halo": False,
        "metric": "euclidean",
        "metric_params": None,
        "n_jobs": None,
        "verbose": 0,
    }


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_pipeline_gives_the_labels_of_its_steps(estimator):
    X, _ = blobs(90, 2)
    labels = make_pipeline(StandardScaler(), clone(estimator)).fit_predict(X)
    assert_array_equal(labels, clone(estimator).fit_predict(scale(X)))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_kept_and_checked(estimator):
    frame = pd.DataFrame(blobs(40, 2)[0], columns=["east", "north"])
    model = clone(estimator).fit(frame)
    assert model.feature_names_in_.tolist() == ["east", "north"]
    assert_array_equal(model.predict(frame), model.labels_)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["north", "east"]])


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_grid_search_finds_the_number_of_clusters(metric):
    classes = np.arange(120) % 3
    X = blobs(120, 2, 1)[0] + 30 * classes[:, None]
    X = dense.distances(X) if metric == "precomputed" else X
    search = GridSearchCV(
        DensityPeaks(percent=10, metric=metric), {"n_clusters": [2, 3, 6]}, scoring="adjusted_rand_score", cv=2
    )
    assert search.fit(X, classes).best_params_ == {"n_clusters": 3}
    assert silhouette_score(X, search.best_estimator_.labels_, metric=metric) > 0.9
