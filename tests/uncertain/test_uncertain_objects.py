"""Every way into ``UncertainObjects`` gives the same objects, or an error that names the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust._input import Arrays
from gpuclust.uncertain import UncertainObjects

NAN = np.nan
BLOCK = np.array([[[0, 1], [2, 5], [NAN, NAN]], [[7, 7], [3, NAN], [9, 9]], [[1, 1], [4, 0], [6, 2]]])
WEIGHTS = np.array([[1, 3, NAN], [2, 5, 0], [1, 1, 2]])
ORDER = [6, 0, 3, 7, 4, 1, 2, 8, 5]
TABLE = {"id": np.repeat(["a", "b", "c"], 3), "x": BLOCK[..., 0], "y": BLOCK[..., 1], "w": WEIGHTS}
TABLE = {name: [None if v != v else v for v in column.ravel()[ORDER].tolist()] for name, column in TABLE.items()}


def assert_is_the_example(objects, to_host=np.asarray):
    assert_array_equal(to_host(objects.samples), [[0, 1], [2, 5], [7, 7], [1, 1], [4, 0], [6, 2]])
    assert_allclose(to_host(objects.weights), [0.25, 0.75, 1, 0.25, 0.25, 0.5])
    assert (len(objects), objects.n_features, objects.counts.tolist(), objects.n_dropped) == (3, 2, [2, 1, 3], 3)


def test_a_block_a_list_and_a_table_agree(backend):
    move, values, weights = backend.asarray, BLOCK.reshape(-1, 2)[ORDER], WEIGHTS.ravel()[ORDER]
    for objects in (
        UncertainObjects(move(BLOCK), weights=move(WEIGHTS)),
        UncertainObjects(move(np.asfortranarray(BLOCK)), weights=WEIGHTS * [[1e-300], [1], [8e307]]),
        UncertainObjects([move(x) for x in BLOCK], weights=move(WEIGHTS)),
        UncertainObjects([move(x) for x in BLOCK], weights=[move(w) for w in WEIGHTS]),
        UncertainObjects.from_table(move(values), TABLE["id"], weights=weights),
        UncertainObjects.from_table(move(values), move(np.array(ORDER) // 3 * 10**12), weights=move(weights)),
    ):
        assert_is_the_example(objects, backend.to_host)
    assert objects.ids.tolist() == [0, 10**12, 2 * 10**12]
    assert_allclose(backend.to_host(objects.means), [[1.5, 4], [7, 7], [4.25, 1.25]])
    assert_allclose(backend.to_host(objects.variances), [[0.75, 3], [0, 0], [4.1875, 0.6875]])


def test_lists_masks_and_series_of_arrays():
    masked = np.ma.masked_array(np.nan_to_num(BLOCK).astype(int), np.isnan(BLOCK))
    for samples in masked, masked.tolist(), pd.Series(list(BLOCK)), [pd.DataFrame(x) for x in BLOCK]:
        assert_is_the_example(UncertainObjects(samples, weights=WEIGHTS.tolist()))


@pytest.mark.parametrize("kind", ["pandas", "nullable", "categorical", "polars"])
def test_columns_of_data_frames(kind):
    frame = pytest.importorskip("polars").DataFrame(TABLE) if kind == "polars" else pd.DataFrame(TABLE, index=ORDER)
    if kind == "nullable":
        frame = frame.convert_dtypes()
    if kind == "categorical":
        frame["id"] = pd.Categorical(frame["id"], ["unused", "c", "b", "a"])
    objects = UncertainObjects.from_table(frame[["x", "y"]], frame["id"], weights=frame["w"])
    assert_is_the_example(objects)
    assert objects.ids.tolist() == ["a", "b", "c"] and objects.feature_names.tolist() == ["x", "y"]
    assert UncertainObjects.from_table(frame["x"], frame["id"]).counts.tolist() == [2, 3, 3]
    with pytest.raises(ValueError, match="column 'id'"):
        UncertainObjects.from_table(frame, frame["id"])


@pytest.mark.parametrize("discrete", [False, True])
def test_every_kind_of_gap_is_dropped(discrete):
    entries = [1, pd.NA, None, NAN, pd.NaT, 2]
    for values in entries, pd.Series(entries, dtype=object), pd.DataFrame({"a": entries, "b": 0}), pd.Index(entries):
        assert UncertainObjects.from_table(values, [0] * 6, discrete=discrete).samples[:, 0].tolist() == [1, 2]


def test_discrete_samples_may_be_text():
    table = {"item": ["tea", "jam", None, "tea", "egg"], "size": [1, 2, 2, 1, 7]}
    ids, rows = [0, 0, 1, 1, 1], [list(row) for row in zip(*table.values(), strict=True)]
    frame, padded = pd.DataFrame(table), np.array([[*rows[:2], rows[2]], rows[2:]], object)
    tables = frame, frame.astype("category"), frame.convert_dtypes(), frame.astype(object), rows
    tables += (pytest.importorskip("polars").DataFrame(table),)
    built = [UncertainObjects.from_table(values, ids, discrete=True) for values in tables]
    built += [UncertainObjects(x, discrete=True) for x in ([rows[:2], rows[2:]], [frame[:2], frame[2:]], padded)]
    for objects in built:
        assert objects.samples.tolist() == [[0, 1], [1, 2], [0, 1], [2, 7]] and objects.counts.tolist() == [2, 2]
        assert {feature: list(texts) for feature, texts in objects.categories.items()} == {0: ["tea", "jam", "egg"]}
    masked = np.ma.masked_array([[["a"], ["?"], ["b"]]], [0, 1, 0])
    for samples in masked, [pd.Categorical(["a", None, "b"])]:
        assert UncertainObjects(samples, discrete=True).categories[0].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "ids", [[2**63 + 1, -1, 2**63], np.array([3, 1, 2], "M8[D]"), [2.5, -1, 0], np.uint8([9, 0, 4])]
)
def test_ids_keep_their_values(ids):
    objects = UncertainObjects.from_table([30, 10, 20], ids)
    assert list(objects.ids) == sorted(ids) and objects.samples.ravel().tolist() == [10, 20, 30]


@pytest.mark.parametrize(("given", "kept"), [("f2", "f4"), ("f4", "f4"), (">f8", "f8"), ("i1", "f8"), ("?", "f8")])
def test_precision_follows_the_input_which_is_copied(given, kept):
    X = np.ones((2, 3, 1), given)
    objects = UncertainObjects(X)
    assert objects.samples.dtype == kept and not np.shares_memory(objects.samples, X)


def test_take_keeps_ids_and_weights(backend):
    objects = UncertainObjects(backend.asarray(BLOCK), weights=WEIGHTS)
    for indices in [0, -1], (0, 2), slice(None, None, 2), backend.asarray([True, False, True]):
        subset = objects.take(indices)
        assert subset.ids.tolist() == [0, 2] and subset.offsets.tolist() == [0, 2, 5]
        assert_array_equal(backend.to_host(subset.means), backend.to_host(objects.means)[::2])
    with pytest.raises(ValueError, match="no object"):
        objects.take([])


def test_a_pickle_holds_only_host_arrays(backend):
    stored = pickle.dumps(UncertainObjects(backend.asarray(BLOCK), weights=WEIGHTS, discrete=True))
    assert b"cupy" not in stored and b"array_api_strict" not in stored and b"gpuclust._" not in stored
    assert_is_the_example(pickle.loads(stored))
    assert pickle.loads(stored).discrete


@pytest.mark.parametrize(
    ("value", "weight", "fault"),
    [(np.inf, 1, "infinite"), *[(1, w, "weight") for w in (-1, NAN, np.inf)]],
)
def test_an_error_names_the_object(backend, value, weight, fault):
    values, weights = backend.asarray([[0.0, 0], [0, value], [0, 0]]), [1, weight, 1]
    with pytest.raises(ValueError, match=f"Object 'Perth' .*{fault}"):
        UncertainObjects.from_table(values, ["Alice", "Perth", "Alice"], weights=weights)


@pytest.mark.parametrize(("value", "weight"), [(NAN, 1), (1, 0)])
def test_a_table_leaves_out_and_names_an_object_without_a_sample(backend, value, weight):
    values, ids = backend.asarray([[0.0, 1], [0, value], [2, 3], [4, 5]]), ["Alice", "Cooma", "Alice", "Perth"]
    with pytest.warns(UserWarning, match="left out: 'Cooma'"):
        objects = UncertainObjects.from_table(values, ids, weights=[1, weight, 3, 2])
    assert (objects.ids.tolist(), objects.dropped_ids.tolist(), objects.n_dropped) == (["Alice", "Perth"], ["Cooma"], 1)
    assert backend.to_host(objects.means).tolist() == [[1.5, 2.5], [4, 5]]


@pytest.mark.filterwarnings("error")
def test_a_table_keeps_the_objects_with_enough_samples():
    values, ids = [NAN, 1, 2, 3, 4, NAN, 5, 6], [0, 1, 1, 2, 3, 3, 4, 4]
    objects = UncertainObjects.from_table(values, ids, min_samples=2)
    assert (objects.ids.tolist(), objects.dropped_ids.tolist(), objects.n_dropped) == ([1, 4], [0, 2, 3], 4)
    assert objects.means.tolist() == [[1.5], [5.5]]
    with pytest.raises(ValueError, match=r"No object has 3 or more samples .* the most is 2"):
        UncertainObjects.from_table(values, ids, min_samples=3)


def test_ids_in_another_row_order_are_refused_and_two_spellings_named():
    frame = pd.DataFrame(TABLE, index=ORDER)
    with pytest.raises(ValueError, match=r"object_ids has the index .* in another order"):
        UncertainObjects.from_table(frame[["x", "y"]], frame["id"].sort_values(ascending=False))
    with pytest.warns(UserWarning, match="'tea' and 'Tea '"):
        UncertainObjects([["tea"], ["Tea "]], discrete=True)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([[1], [NAN]], {}, "Object 1 is empty"),
        ([], {}, "no objects"),
        ([[1], []], {}, "Object 1 is empty"),
        (np.zeros((2, 0, 1)), {}, "Object 0 is empty"),
        (np.zeros((2, 3, 0)), {}, "0 features"),
        (np.zeros((0, 3, 1)), {}, "0 objects"),
        (np.zeros((2, 3)), {}, "from_table"),
        (pd.DataFrame(TABLE)[["x", "y"]], {}, "from_table"),
        ([1, 2], {}, "Object 0 must have shape"),
        ([[[1, 2]], [[1]]], {}, "Object 1 has 1 features"),
        ([[1], ["a"]], {}, "Object 1 must hold numbers"),
        ([pd.DataFrame({"a": [0]}), pd.DataFrame({"b": [0]})], {}, "Object 1 has the columns"),
        ([[1], [1, 2]], {"weights": [[1], [1]]}, "weights of object 1"),
        ([[1], [1, 2]], {"weights": [1, 1, 1]}, "each of the 2 objects"),
        (BLOCK, {"weights": [1, 1, 1]}, r"shape \(3, 3\)"),
        ([[0], [2**53 + 1]], {"discrete": True}, "Object 1 .* smaller codes"),
        ([[0], [2**53 + 1, None]], {"discrete": True}, "Object 1 .* smaller codes"),
        ([pd.DataFrame({"a": [2**53 + 1], "b": [0.5]})], {"discrete": True}, "Object 0 .* smaller codes"),
        ([["a"], [0]], {"discrete": True}, "both text and numbers"),
        ([[["a", "b"], ["c"]]], {"discrete": True}, "rectangular"),
        ([[0]], {"discrete": "yes"}, "discrete"),
    ],
)
def test_bad_input_is_refused(samples, options, message):
    with pytest.raises(ValueError, match=message):
        UncertainObjects(samples, **options)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        *[(ids, "missing") for ids in (["a", None], ["a", NAN], np.array([1, NAN]), np.array([1, "NaT"], "M8[D]"))],
        (pd.Series(["a", pd.NA], dtype="string"), "missing"),
        (["a", 1], "all numbers or all text"),
        ([1], "each of the 2 rows"),
        ("station", "each of the 2 rows"),
    ],
)
def test_bad_ids_are_refused(ids, message):
    with pytest.raises(ValueError, match=message):
        UncertainObjects.from_table([0, 1], ids)


def test_minima_per_group_keep_every_bit(backend):
    values, groups = backend.asarray([1 + 2e-16, 1e300, -1e-300, 0, 3]), backend.asarray([0, 0, 2, 2, 0])
    minima = Arrays(backend.engine).group_minima(values, groups, 3)
    assert backend.to_host(minima).tolist() == [1 + 2e-16, np.inf, -1e-300]
