"""``describe_clusters`` against pandas and the definition of the effect, and what it prints."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust import describe_clusters
from tests.support.datasets import grid

LABELS = np.arange(60) % 3
CUSTOMERS = pd.DataFrame(
    {
        "age": np.array([22.0, 45, 70])[LABELS] + np.arange(60) % 5,
        "channel": np.array(["app", "shop", "shop"])[LABELS],
        "income": np.where((LABELS == 1) & (np.arange(60) < 45), np.nan, 1000),
        "member": LABELS == 2,
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * (LABELS == 0), "D"),
        "dice": np.arange(60) // 3 % 6,
    }
)


def by_definition(X, labels):
    """Returns the means inside and outside each cluster, and the mean sign over all pairs across."""
    sides = [[(column[labels == c], column[labels != c]) for column in X.T] for c in np.unique(labels)]
    measures = (
        lambda inside, outside: np.nanmean(inside),
        lambda inside, outside: np.nanmean(outside),
        lambda inside, outside: np.nanmean(np.sign(inside[:, None] - outside)),
    )
    return [[[measure(*pair) for pair in cluster] for cluster in sides] for measure in measures]


def figures(description):
    return np.array([description.inside, description.outside, description.effects])


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_tied_numbers_with_gaps_follow_the_definition(backend, dtype):
    X = grid(60, 9, 5, dtype=dtype)
    if dtype == np.float32:
        X[::7, 2] = np.nan
    with gpuclust.config_context(memory=2**16):
        found = describe_clusters(backend.asarray(X), backend.asarray(LABELS))
    means = np.equal(found.kinds, "numbers")
    assert_allclose(figures(found)[:, :, means], by_definition(X.astype(float), LABELS), atol=1e-12)
    assert_allclose(figures(found)[:, :, ~means].ravel()[:3], [3 / 20] * 3 if dtype == np.float32 else [])


def test_sparse_rows_give_the_figures_of_dense_ones():
    X = (grid(60, 9, 7) - 3) * (grid(60, 9, 3, seed=1) == 0)
    X[:, 0], X[:, 1] = 0, 1 + LABELS
    weights = np.arange(60) % 4 / 3
    expected = figures(describe_clusters(X, LABELS, sample_weight=weights))
    assert_allclose(
        figures(describe_clusters(scipy.sparse.csc_matrix(X), LABELS, sample_weight=weights)), expected, atol=1e-12
    )


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_each_cluster_of_a_frame_is_told_by_its_own_columns(form):
    assert str(describe_clusters(form(CUSTOMERS), LABELS, n_columns=3)).splitlines() == [
        "cluster  rows  share  trait                  inside     outside  effect",
        "      0    20    33%  channel = app            100%          0%   +1.00",
        "                      joined             2021-02-04  2020-01-01   +1.00",
        "                      age                      24.0        59.5   -1.00",
        "      1    20    33%  income is missing         75%          0%   +0.75",
        "                      channel = shop           100%         50%   +0.50",
        "                      member = False           100%         50%   +0.50",
        "      2    20    33%  age                      72.0        35.5   +1.00",
        "                      member = True            100%          0%   +1.00",
        "                      channel = shop           100%         50%   +0.50",
    ]


def test_the_frame_has_every_trait_of_every_cluster():
    frame = pickle.loads(pickle.dumps(describe_clusters(CUSTOMERS, LABELS))).to_frame()
    assert set(frame["column"]) == set(CUSTOMERS) and (frame["rows"] == 20).all()
    assert frame.query("column == 'age'")["inside"].tolist() == CUSTOMERS.groupby(LABELS)["age"].mean().tolist()
    assert frame.query("level == 'shop'")["outside"].tolist() == [1, 0.5, 0.5]
    assert frame.query("column == 'joined'")["inside"].iloc[1] == dt.datetime(2020, 1, 1)


def test_weights_are_repeated_rows():
    weights = np.arange(60) % 4
    rows = np.arange(60).repeat(weights)
    weighted = describe_clusters(CUSTOMERS, LABELS, sample_weight=weights)
    assert_allclose(figures(weighted), figures(describe_clusters(CUSTOMERS.iloc[rows], LABELS[rows])), atol=1e-12)


def test_an_outlier_changes_no_effect_and_no_mean_that_it_is_not_in():
    X = np.arange(6.0)[:, None]
    plain = describe_clusters(X, [0, 0, 1, 1, 2, 2])
    X[-1] = 1e20
    found = describe_clusters(X, [0, 0, 1, 1, 2, 2])
    assert found.effects.tolist() == plain.effects.tolist() and found.outside[2] == plain.outside[2]


def test_identifiers_are_neither_traits_nor_kept():
    towns = np.where(LABELS == 0, "Ulm", [f"town {row}" for row in range(60)])
    table = pd.DataFrame({"email": [f"user{row}@example.org" for row in range(60)], "town": towns})
    description = describe_clusters(table, LABELS)
    assert description.levels == ["Ulm"] and b"example.org" not in pickle.dumps(description)
    assert "nothing stands out" in str(describe_clusters(table[["email"]], LABELS))


def test_noise_comes_last_and_one_cluster_has_no_contrast():
    description = describe_clusters(CUSTOMERS, np.array([-1, 7, 3])[LABELS], n_columns=1)
    assert description.clusters == [3, 7, -1] and str(description).splitlines()[-1].split()[:2] == ["noise", "20"]
    assert "nothing stands out" in str(describe_clusters(CUSTOMERS, ["all"] * 60))


def test_a_pipeline_gives_its_labels_and_the_table_keeps_its_units():
    pipeline = make_pipeline(StandardScaler(), gpuclust.KMeans(3, random_state=0)).fit(CUSTOMERS[["age"]])
    assert sorted(describe_clusters(CUSTOMERS[["age"]], pipeline).inside[:, 0]) == [24, 47, 72]


def test_uncertain_objects_are_described_by_their_means():
    objects = gpuclust.uncertain.UncertainObjects.from_table(CUSTOMERS[["age"]], LABELS)
    description = describe_clusters(objects, [0, 1, 1])
    assert description.columns == ["age"] and description.inside[:, 0] == pytest.approx([24, 59.5])


def test_a_users_text_stays_text():
    table = pd.DataFrame({"<b>x</b>": np.array(["<script>", "two\nlines\x1b[2J", "東京"])[LABELS]})
    description = describe_clusters(table, LABELS)
    assert "&lt;b&gt;x&lt;/b&gt; = &lt;script&gt;" in description._repr_html_()
    header, first, second, third = str(description).splitlines()
    assert r"two\nlines\x1b[2J" in second and len(header) == len(first) == len(third) + 2


def test_values_get_the_digits_that_tell_them_apart():
    table = pd.DataFrame({"year": [2020.01, 2020.03], "wait": pd.to_timedelta([30, 300], "min")})
    assert str(describe_clusters(table, [0, 1])).split()[10:18] == [
        *("year", "2,020.010", "2,020.030", "-1.00"),
        *("wait", "30.0", "min", "5.00"),
    ]


def test_labels_in_another_order_than_the_frame_are_refused():
    with pytest.raises(ValueError, match="index of X in another order"):
        describe_clusters(CUSTOMERS, pd.Series(LABELS).sort_values())


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (CUSTOMERS[:59], {}, "60 entries, but there are 59 rows"),
        (CUSTOMERS.assign(age=np.inf), {}, "Column 'age' of X contains inf"),
        (CUSTOMERS["age"], {}, "must be 2-D"),
        (CUSTOMERS, {"feature_names": ["a"]}, "each of the 6 columns"),
        (CUSTOMERS, {"n_columns": 0}, "n_columns"),
        ("customers.csv", {}, "not a path"),
    ],
    ids=range(6),
)
def test_a_mistake_is_named(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        describe_clusters(X, LABELS, **arguments)
