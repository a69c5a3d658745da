"""Another letter case of a metric, or a list of dicts in place of a frame, changes no result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from gpuclust import DBSCAN, HDBSCAN, describe_clusters, hierarchy, select_parameters
from gpuclust.selection import stability
from tests.support.datasets import blobs

X, LABELS = blobs(60, 3)
GRAPH = kneighbors_graph(X, 12, mode="distance")
CALLS = {
    "graph": lambda metric: HDBSCAN(metric=metric, metric_params={"max_distance": 99}).fit(GRAPH).labels_,
    "parameters": lambda metric: select_parameters(HDBSCAN(metric=metric), cdist(X, X), {"alpha": [1, 2]}).scores,
    "stability": lambda metric: stability(DBSCAN(3, metric=metric), cdist(X, X), n_resamples=2, random_state=0).jaccard,
}


@pytest.mark.parametrize("call", CALLS)
def test_precomputed_in_capitals(call):
    assert_array_equal(CALLS[call]("Precomputed"), CALLS[call]("precomputed"))


def test_minkowski_in_capitals_keeps_its_p():
    found, expected = (DBSCAN(1.5, metric=name, p=1).fit(X).core_sample_indices_ for name in ("Minkowski", "manhattan"))
    assert_array_equal(found, expected)


def test_a_list_of_dicts_is_a_table():
    records = pd.DataFrame(X, columns=["a", "b", "c"]).to_dict("records")
    assert_array_equal(hierarchy.linkage(records, "average"), hierarchy.linkage(X, "average"))
    description = describe_clusters(records, LABELS)
    assert description.columns == ["a", "b", "c"]
    assert_allclose(description.effects, describe_clusters(X, np.asarray(LABELS)).effects)
