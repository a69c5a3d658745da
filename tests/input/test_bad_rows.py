"""The tools that judge or draw a clustering take the rows with NaN or inf that HDBSCAN has set aside."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import HDBSCAN, KMedoids, describe_clusters, metrics, plot, select_parameters
from tests.support.datasets import blobs

X, LABELS = blobs(90, 3)
BAD = np.vstack([[np.nan, 0, 0], [0, np.inf, 0], X])
MARKED = np.append([-3, -2], LABELS)


def drawn(ax):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == "o"])


@pytest.mark.parametrize("index", [metrics.silhouette_score, metrics.davies_bouldin_score, metrics.dbcv_score])
def test_an_index_leaves_them_out(backend, index):
    assert_allclose(index(backend.asarray(BAD), backend.asarray(MARKED)), index(X, LABELS), rtol=1e-10)
    with pytest.raises(ValueError, match="X must be finite"):
        index(backend.asarray(BAD), np.append([0, -2], LABELS))


def test_their_labels_are_no_clusters():
    assert_allclose(
        metrics.dbcv_score(BAD, MARKED, per_cluster=True)[1], metrics.dbcv_score(X, LABELS, per_cluster=True)[1]
    )
    assert metrics.evaluate(BAD, MARKED) == pytest.approx(metrics.evaluate(X, LABELS))


@pytest.mark.parametrize("score", ["dbcv", "silhouette"])
def test_parameters_are_chosen_as_without_them(score):
    found, expected = (
        select_parameters(HDBSCAN(), rows, {"min_cluster_size": [3, 9]}, score=score) for rows in (BAD, X)
    )
    assert found.params == expected.params
    assert_array_equal(found.labels[2:], expected.labels)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, lambda rows: rows[:, :2]])
def test_a_plot_counts_them(convert):
    ax = plot.clusters(convert(BAD), MARKED)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["0", "1", "2", "mean", "2 with NaN or inf\nnot drawn"]
    assert len(drawn(ax)) == len(X) and "Gower" not in ax.get_xlabel()


@pytest.mark.parametrize("convert", [np.asarray, np.ma.masked_invalid, np.ndarray.tolist])
def test_clustered_rows_with_gaps_are_drawn_in_any_kind_of_table(convert):
    gappy = np.where(np.arange(X.size).reshape(X.shape) % 10 == 0, np.nan, X)
    model = KMedoids(3, metric="nan_euclidean").fit(gappy)
    assert_allclose(drawn(plot.clusters(convert(gappy), model)), drawn(plot.clusters(pd.DataFrame(gappy), model)))


def test_a_description_takes_their_inf_for_a_gap():
    as_gaps = np.where(np.isinf(BAD), np.nan, BAD)
    assert_array_equal(describe_clusters(BAD, MARKED).effects, describe_clusters(as_gaps, MARKED).effects)
