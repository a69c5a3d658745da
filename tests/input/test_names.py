"""What is matched by name, what counts as a label, and what a model of a table remembers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import DBSCAN, AgglomerativeClustering, KMeans, KMedoids, metrics
from gpuclust.distance import pairwise_distances
from tests.support.datasets import blobs

X, LABELS = blobs(60, 3)
FRAME = pd.DataFrame(X * [1, 30, 1000], columns=list("abc"))
PEOPLE = pd.DataFrame(
    {
        "age": X[:, 0],
        "home": np.array(["owner", "rent", "Zürich"])[LABELS],
        "email": [f"person{number}@example.org" for number in range(60)],
        "phone": 5550000.0 + np.arange(60),
    }
)
GOWER_MODELS = [
    KMedoids(3, metric="gower"),
    DBSCAN(0.5, metric="gower"),
    AgglomerativeClustering(3, metric="gower", linkage="single"),
]


def gower(table, **options):
    return pairwise_distances(table, metric="gower", **options)


@pytest.mark.parametrize("convert", [pd.Series, dict])
@pytest.mark.parametrize(("metric", "option"), [("seuclidean", "V"), ("euclidean", "w")])
def test_a_vector_of_options_is_matched_to_the_columns_by_name(metric, option, convert):
    expected = pairwise_distances(FRAME, metric=metric, **{option: FRAME.var().to_numpy()})
    given = {option: convert(FRAME.var()[["c", "a", "b"]])}
    assert_array_equal(pairwise_distances(FRAME, metric=metric, **given), expected)
    model = KMedoids(3, metric=metric, metric_params=given).fit(pl.from_pandas(FRAME))
    assert_allclose(model.transform(FRAME), expected[:, model.medoid_indices_], atol=1e-9)
    with pytest.raises(ValueError, match=rf"{option} is labelled \['a', 'b', 'd'\]"):
        pairwise_distances(FRAME, metric=metric, **{option: convert({"a": 1, "b": 1, "d": 1})})


def test_a_covariance_and_starting_centres_are_matched_by_name():
    shuffled = FRAME[["c", "a", "b"]]
    expected = pairwise_distances(FRAME, metric="mahalanobis")
    for V in shuffled.cov(), shuffled.cov().reset_index(drop=True), shuffled.cov().sort_index():
        assert_allclose(pairwise_distances(FRAME, metric="mahalanobis", V=V), expected, rtol=1e-9)
    centres = KMeans(3, init=FRAME[:3].to_numpy(), max_iter=1).fit(FRAME).cluster_centers_
    for init in shuffled[:3], pl.from_pandas(shuffled[:3]):
        assert_array_equal(KMeans(3, init=init, max_iter=1).fit(FRAME).cluster_centers_, centres)


def test_columns_or_rows_in_another_order_are_refused():
    numbered = pd.DataFrame(X)
    with pytest.raises(ValueError, match="different orders"):
        KMeans(3).fit(numbered).predict(numbered[[2, 1, 0]])
    with pytest.raises(ValueError, match="different orders"):
        pairwise_distances(FRAME, FRAME.set_axis(list("bad"), axis=1))
    labels = pd.Series(LABELS)
    with pytest.raises(ValueError, match="labels has the index of X in another order"):
        metrics.inertia(FRAME, labels[::-1])
    with pytest.raises(ValueError, match="sample_weight has the index of X in another order"):
        KMeans(3).fit(FRAME, sample_weight=labels[::-1] + 1)
    with pytest.raises(ValueError, match="labels_pred has the index of labels_true in another order"):
        metrics.adjusted_rand_score(labels, labels[::-1])
    with pytest.raises(ValueError, match="needs the latitude first"):
        pairwise_distances(pd.DataFrame({"pickup_lng": [0.1], "Lat": [0.8]}), metric="haversine")
    assert metrics.inertia(FRAME[::-1], labels) == metrics.inertia(FRAME[::-1], LABELS)


def test_a_list_of_masked_rows_keeps_its_mask():
    masked = np.ma.masked_equal([[20, 0], [30, 1], [60, -9]], -9)
    assert_array_equal(gower(list(masked)), gower(masked))
    assert_array_equal(gower([list(row) for row in masked]), gower(masked))
    with pytest.raises(ValueError, match="masked"):
        pairwise_distances(list(masked))


@pytest.mark.parametrize("model", [KMeans(3), KMedoids(3, metric="gower")], ids=repr)
def test_a_list_of_dicts_is_matched_by_key(model):
    records = FRAME[["c", "a", "b"]].to_dict("records")
    assert_array_equal(model.fit(FRAME).predict(records), model.labels_)
    assert_array_equal(model.fit(FRAME.to_dict("records")).predict(records), model.labels_)
    assert_array_equal(model.predict([row[::-1] for _, row in FRAME.iterrows()]), model.labels_)
    with pytest.raises(ValueError, match="key 'A'"):
        model.predict([{"A": 1, "b": 2, "c": 3}])


def test_periods_are_dates():
    months = pd.DataFrame({"month": pd.PeriodIndex(["2024-01", "2024-02", None, "2024-12"], freq="M"), "x": 0})
    assert_array_equal(gower(months), gower(months.assign(month=months["month"].dt.to_timestamp())))


@pytest.mark.parametrize("convert", [lambda labels: labels[:, None], pd.DataFrame, pl.DataFrame])
def test_labels_and_weights_may_be_one_column(convert):
    expected = metrics.inertia(X, LABELS, sample_weight=LABELS + 1)
    assert metrics.inertia(X, convert(LABELS), sample_weight=convert(LABELS + 1)) == expected


@pytest.mark.parametrize("kind", [str, bytes, "string", "category"])
def test_noise_is_seen_as_text_too(kind):
    labels = np.where(np.arange(60) < 9, -1, LABELS)
    text = labels.astype(kind) if isinstance(kind, type) else pd.Series(labels.astype(str), dtype=kind)
    assert metrics.inertia(X, text, noise="drop") == pytest.approx(metrics.inertia(X[9:], LABELS[9:]))


def test_measurements_are_not_labels(backend):
    for values in backend.asarray(X[:, 0].copy()), X[:, 0].astype(object), X[:4, 0].tolist():
        with pytest.raises(ValueError, match="continuous values"):
            metrics.adjusted_rand_score(values, values)
    assert metrics.adjusted_rand_score(backend.asarray(LABELS + 0.5), LABELS) == 1
    assert metrics.adjusted_rand_score(np.arange(60.0), np.arange(60)) == 1


@pytest.mark.parametrize("level", ["Owner", "owner ", "Zu\u0308rich"])
@pytest.mark.parametrize("model", GOWER_MODELS, ids=repr)
def test_a_respelt_level_is_an_error_after_a_fit_and_a_warning_within_one(model, level):
    table = PEOPLE[["age", "home"]]
    changed = table.assign(home=[level, *table["home"][1:]])
    with pytest.raises(ValueError, match=r"Column 'home' of X has the level .*, where the fit had '(owner|Z)"):
        model.fit(table).predict(changed)
    with pytest.warns(UserWarning, match="Column 'home' of X has the levels .* differ only in case"):
        model.fit(changed)
    assert_array_equal(model.predict(changed), model.labels_)


@pytest.mark.parametrize(
    ("cell", "kind"), [("{}", "numbers"), ("$1,{}00.50", "numbers"), ("2024-01-{}", "dates"), ("{} Mar 2024", "dates")]
)
def test_numbers_and_dates_that_are_stored_as_text_get_a_warning(cell, kind):
    table = pd.DataFrame({"value": ["?", *map(cell.format, range(1, 20))]})
    with pytest.warns(UserWarning, match=rf"Column 'value' .* look like {kind}.* not '\?'"):
        undeclared = gower(table)
    assert_array_equal(gower(table, types=["nominal"]), undeclared)
    assert_array_equal(gower(table.astype("category")), undeclared)


@pytest.mark.parametrize("model", GOWER_MODELS, ids=repr)
def test_a_model_keeps_nothing_of_a_column_without_weight(model):
    model = type(model)(**model.get_params() | {"metric_params": {"weights": {"email": 0, "phone": 0}}})
    stored = pickle.dumps(model.fit(PEOPLE))
    assert b"example.org" not in stored
    assert not any(np.array(number, kind).tobytes() in stored for number in PEOPLE["phone"] for kind in ("<f8", ">f8"))
    assert_array_equal(pickle.loads(stored).predict(PEOPLE.assign(email=None, phone="?")), model.labels_)


def test_medoids_keep_no_names_but_their_own():
    model = KMedoids(3, metric="gower").fit(PEOPLE)
    assert pickle.dumps(model).count(b"example.org") == 3
    assert_allclose(model.transform(PEOPLE), gower(PEOPLE)[:, model.medoid_indices_], atol=1e-15)
