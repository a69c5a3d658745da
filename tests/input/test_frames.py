"""Data frames of pandas, Polars and Arrow: as numbers, and as mixed tables under Gower."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform

import gpuclust
from gpuclust import HDBSCAN, KMeans, KMedoids, hierarchy, metrics
from gpuclust.distance import pairwise_distances
from tests.support.dense_gower import plain_gower

NAN = np.nan
SIZES = ["S", "M", "L", "XL"]
CELLS = {
    "age": [20, 30, None, 60, 45, 31],
    "spend": [1.5, None, 7.0, 2.0, 9.5, 0.5],
    "town": ["Oslo", "Rome", "Oslo", None, "Lima", "Rome"],
    "size": ["S", "XL", None, "M", "S", "M"],  # nobody takes L, which keeps its place
    "member": [True, False, True, None, False, False],
    "joined": [None if day is None else dt.datetime(2024, 1, day) for day in (1, 11, 21, 5, None, 2)],
    "wait": [dt.timedelta(hours=hours) for hours in (1, 2, 3, 5, 8, 1)],
}
CODES = np.array(
    [
        [20, 30, NAN, 60, 45, 31],
        [1.5, NAN, 7, 2, 9.5, 0.5],
        [0, 1, 0, NAN, 2, 1],
        [0, 3, NAN, 1, 0, 1],
        [1, 0, 1, NAN, 0, 0],
        [1, 11, 21, 5, NAN, 2],
        [1, 2, 3, 5, 8, 1],
    ]
).T
TYPES = ["numeric", "numeric", "nominal", "ordinal", "nominal", "numeric", "numeric"]


def in_pandas():
    return pd.DataFrame(CELLS).astype({"size": pd.CategoricalDtype(SIZES, ordered=True)})


def in_polars():
    return pl.DataFrame(CELLS, schema_overrides={"size": pl.Enum(SIZES)})


def in_arrow():
    sizes = pa.DictionaryArray.from_arrays([0, 3, None, 1, 0, 1], SIZES, ordered=True)
    return pa.table(CELLS | {"size": sizes, "town": pa.array(CELLS["town"]).dictionary_encode()})


MIXED = {
    "pandas": in_pandas,
    "nullable": lambda: in_pandas().convert_dtypes(),
    "objects": lambda: in_pandas().astype(dict.fromkeys(CELLS.keys() - {"size"}, object)),
    "arrow dtypes": lambda: in_arrow().to_pandas(types_mapper=pd.ArrowDtype),
    "categories": lambda: in_pandas().astype({"town": "category", "member": "category"}),
    "polars": in_polars,
    "polars, other types": lambda: in_polars().cast(
        {"town": pl.Categorical, "joined": pl.Date, "spend": pl.Decimal(5, 1)}
    ),
    "arrow": in_arrow,
}
each_mixed = pytest.mark.parametrize("make", MIXED.values(), ids=MIXED)


def gower(X, Y=None, **options):
    return pairwise_distances(X, Y, "gower", **options)


def medoids(X, k=2, **options):
    return KMedoids(k, metric="gower", metric_params=options).fit(X)


@each_mixed
def test_the_types_are_read_from_the_columns(make):
    assert_allclose(gower(make()), plain_gower(CODES, TYPES), rtol=1e-14)


@each_mixed
def test_a_model_predicts_from_any_kind_of_frame_and_from_single_rows(make):
    model = pickle.loads(pickle.dumps(medoids(in_pandas())))
    expected, frame = plain_gower(CODES, TYPES)[:, model.medoid_indices_], make()
    assert model.feature_names_in_.tolist() == list(CELLS)
    assert_allclose(np.vstack([model.transform(frame[i : i + 1]) for i in range(6)]), expected, rtol=1e-14)


def test_types_and_weights_may_name_columns():
    found = gower(in_polars(), types={"member": "asymmetric", "age": "nominal"}, weights={"town": 3, "wait": 0})
    types = ["nominal", *TYPES[1:4], "asymmetric", *TYPES[5:]]
    assert_allclose(found, plain_gower(CODES, types, [1, 1, 3, 1, 1, 1, 0]), rtol=1e-14)


@pytest.mark.parametrize("convert", [list, lambda rows: np.array(rows, object), pd.DataFrame])
def test_rows_of_mixed_cells(convert):
    rows = convert([[20, "red"], [Decimal(30), "blue"], [np.float32(60), None]])
    assert squareform(gower(rows)).tolist() == [0.625, 1, 0.75]
    assert hierarchy.linkage(rows, metric="gower", min_present=0)[:, 2].tolist() == [0.625, 0.75]


def test_masked_entries_are_gaps():
    masked = np.ma.masked_equal([[20, 0], [30, 1], [60, -9]], -9)
    assert squareform(gower(masked, types={1: "nominal"})).tolist() == [0.625, 1, 0.75]


def test_time_zones_and_units_do_not_matter_and_large_identifiers_stay_apart():
    times = pd.DataFrame({"at": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-05"], utc=True)})
    elsewhere = pd.DataFrame({"at": times["at"].dt.tz_convert("Etc/GMT-9").dt.as_unit("s")})
    assert_array_equal(gower(times, elsewhere), [[0, 0.25, 1], [0.25, 0, 0.75], [1, 0.75, 0]])
    assert_array_equal(gower(times, elsewhere.astype(object)), gower(times))
    assert squareform(gower(pl.DataFrame({"id": [2**60, 2**60 + 1, 2**60]}), types=["nominal"])).tolist() == [1, 0, 1]


def test_two_tables_share_their_levels_and_ranges():
    assert_allclose(gower(in_pandas()[3:], in_polars()[:3]), plain_gower(CODES, TYPES)[3:, :3], rtol=1e-14)
    with pytest.raises(ValueError, match="level 'XXL'"):
        gower(in_pandas(), in_pandas().assign(size="XXL"))


def test_an_unseen_category_differs_from_all_and_an_unseen_level_is_a_gap():
    model, new, codes = medoids(in_pandas()), in_pandas().assign(town="Kyiv", size="XXL", age=100), CODES.copy()
    codes[:, [0, 2, 3]] = 100, 9, NAN
    assert_allclose(
        model.transform(new), plain_gower(codes, TYPES, Y=CODES[model.medoid_indices_], fitted=CODES), rtol=1e-14
    )


def test_after_a_fit_on_numbers_a_category_counts_by_its_values():
    frame = pd.DataFrame({"grade": [1, 2, 10]})
    model = medoids(frame, types=["ordinal"])
    assert model.cluster_centers_.dtype == np.float64
    assert_array_equal(model.transform(frame.astype(pd.CategoricalDtype(ordered=True))), model.transform(frame))


def test_a_column_without_weight_need_not_have_a_clear_type():
    assert_array_equal(gower(in_pandas().assign(note=[1, "a"] * 3), weights={"note": 0}), gower(in_pandas()))


def test_the_medoids_are_rows_of_the_table():
    model = medoids(in_polars(), 6)
    assert model.cluster_centers_.tolist() == [list(row) for row in zip(*CELLS.values(), strict=True)]
    assert model.predict(pd.DataFrame(model.cluster_centers_, columns=list(CELLS))).tolist() == list(range(6))


def test_a_pickle_holds_nothing_of_the_frame_library():
    frame = in_pandas().assign(band=pd.cut(range(6), 3), day=in_pandas()["joined"].astype(object))
    model = medoids(frame, types={"day": "nominal"})
    stored = pickle.dumps(model)
    assert b"pandas" not in stored
    assert_array_equal(pickle.loads(stored).predict(frame), model.labels_)


def test_other_methods_take_a_mixed_table():
    frame, D = in_pandas(), gower(in_pandas())
    model = HDBSCAN(2, metric="gower", store_centers="medoid", allow_single_cluster=True).fit(frame)
    assert_array_equal(model.predict(frame), model.labels_)
    assert set(model.medoids_[:, 2]) <= set(CELLS["town"])
    chosen = gpuclust.select_n_clusters(KMedoids(metric="gower"), frame, [2, 3])
    assert chosen.scores == pytest.approx(gpuclust.select_n_clusters(KMedoids(metric="precomputed"), D, [2, 3]).scores)
    with pytest.raises(ValueError, match="store_centers='medoid'"):
        model.set_params(store_centers="centroid").fit(frame)


@pytest.mark.parametrize(
    ("X", "types", "message"),
    [
        (pd.DataFrame({"a": [1, "n/a", 3]}), None, "Column 'a' of X has no clear type"),
        (np.array([[20, "red"], [30, "blue"]]), None, "Column 0 of X has no clear type"),
        (pl.DataFrame({"a": [[1], [2]]}), None, "Column 'a' of X must hold single values"),
        (pl.DataFrame({"a": ["low", "high"]}), ["ordinal"], "Column 'a' .* ordered category"),
        (pl.DataFrame({"a": ["1", "2"]}), ["numeric"], "Column 'a' of X holds text"),
        (pl.DataFrame({"a": ["yes", "no"]}), ["asymmetric"], "Column 'a' .* booleans or 0 and 1"),
        (pl.DataFrame({"a": [1, 2]}), {"b": "nominal"}, "types names the column 'b'"),
        (pl.DataFrame({"a": [1, 2]}).lazy(), None, "collect"),
        (pd.DataFrame({"a": []}), None, "X is empty"),
        ([[1, "a"], [2]], None, "2-D"),
    ],
)
def test_ambiguous_columns_are_refused(X, types, message):
    with pytest.raises(ValueError, match=message):
        gower(X, types=types)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(joined="2024-01-01"), "'joined' of X holds text, but dates at the fit"),
        (lambda frame: frame.assign(town=1), "'town' of X holds numbers, but text at the fit"),
        (lambda frame: frame.iloc[:, ::-1], "same order"),
        (lambda frame: frame.drop(columns="age"), "age"),
    ],
)
def test_predict_checks_the_columns(change, message):
    with pytest.raises(ValueError, match=message):
        medoids(in_pandas()).predict(change(in_pandas()))


NUMBERS = {"a": [1, 5, 2, 9, 7], "b": [0.5, 1.0, 4.0, 2.5, 3.0], "c": [True, False, True, True, False]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(NUMBERS),
        pd.DataFrame(NUMBERS).convert_dtypes(),
        pd.DataFrame(NUMBERS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(NUMBERS).astype({"a": "category", "b": pd.SparseDtype(float), "c": object}),
        pl.DataFrame(NUMBERS),
        pa.table(NUMBERS),
    ],
    ids=["pandas", "nullable", "arrow dtypes", "unusual dtypes", "polars", "arrow"],
)
def test_a_frame_of_numbers_gives_the_result_of_its_array(frame):
    X = np.array(list(NUMBERS.values()), float).T
    assert_array_equal(pairwise_distances(frame), pairwise_distances(X), strict=True)
    model = KMeans(2, random_state=0).fit(frame)
    assert model.feature_names_in_.tolist() == list(NUMBERS)
    assert_array_equal(model.predict(frame), KMeans(2, random_state=0).fit_predict(X))
    assert metrics.inertia(frame, frame["c"], sample_weight=frame["a"]) == metrics.inertia(
        X, X[:, 2], sample_weight=X[:, 0]
    )


@pytest.mark.parametrize("frame", [pd.DataFrame(NUMBERS, dtype="Float32"), pl.DataFrame(NUMBERS).cast(pl.Float32)])
def test_single_precision_columns_stay(frame):
    assert pairwise_distances(frame).dtype == np.float32


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "cause"), [("town", "holds text"), ("joined", "holds dates"), ("age", "contains NaN")]
)
def test_another_metric_names_the_column_and_suggests_gower(library, name, cause):
    with pytest.raises(ValueError, match=f"olumn '{name}' .*{cause}.*metric='gower'"):
        KMeans(2).fit(library({"first": list(range(6)), name: CELLS[name]}))


def test_repeated_names_are_fine_in_functions_but_another_order_is_not():
    frame = pd.DataFrame(NUMBERS).convert_dtypes()
    assert_array_equal(pairwise_distances(frame.set_axis(list("aab"), axis=1)), pairwise_distances(frame))
    with pytest.raises(ValueError, match="different orders"):
        pairwise_distances(frame, pl.DataFrame(NUMBERS).select("b", "a", "c"))
