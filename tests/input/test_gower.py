"""Gower's dissimilarity on arrays: against its definition, and against R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

from gpuclust import AgglomerativeClustering, DivisiveClustering, KMedoids, hierarchy, metrics
from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support import datasets
from tests.support.dense_gower import plain_gower

NAN = np.nan
TYPES = ["asymmetric", "nominal", "numeric", "ordinal", "nominal", "numeric", "asymmetric"]


def table(n, seed=0, gappy=(0, 1, 3), share=0.3):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [2, 4, 1, 5, 3, 1, 2], (n, 7)) + rng.normal(size=(n, 7)) * [0, 0, 1, 0, 0, 50, 0]
    X[:, gappy] = np.where(rng.random((n, len(gappy))) < share, NAN, X[:, gappy])
    return X


def gower(backend, X, Y=None, **options):
    Y = None if Y is None else backend.asarray(np.asarray(Y))
    return backend.to_host(pairwise_distances(backend.asarray(np.asarray(X)), Y, "gower", **options))


def test_worked_examples(backend):
    rows = [[1, 0, 0, 0], [3, 1, 0, NAN], [5, 0, 1, 2]]
    found = gower(backend, rows, types=["numeric", "nominal", "asymmetric", "ordinal"])
    assert squareform(found).tolist() == [3 / 4, 3 / 4, 5 / 6]
    assert squareform(gower(backend, [[20, 0], [30, 1], [60, NAN]], types={1: "nominal"})).tolist() == [0.625, 1, 0.75]


def test_nan_is_a_gap_but_inf_is_refused(backend):
    assert squareform(gower(backend, [[0, 0], [1, NAN], [4, 1]])).tolist() == [1 / 4, 1, 3 / 4]
    with pytest.raises(ValueError, match=r"X.*inf"):
        gower(backend, [[0, 0], [1, NAN], [4, np.inf]])


def test_a_constant_column_counts_and_an_empty_one_does_not(backend):
    assert squareform(gower(backend, [[7, NAN, 0], [7, NAN, 1], [7, NAN, 4.0]])).tolist() == [1 / 8, 1 / 2, 3 / 8]


@pytest.mark.parametrize("n", [1, 33, 257])
@pytest.mark.parametrize("gappy", [(), (0, 1, 3)])
def test_the_matrix_follows_the_definition(backend, n, gappy):
    X, Y, weights = table(n, 0, gappy), table(5, 1), [1, 2, 0.3, 1, 0, 4, 1.5]
    found = gower(backend, X, types=TYPES, weights=weights)
    assert_allclose(found, plain_gower(X, TYPES, weights), rtol=1e-13)
    assert_array_equal(found, found.T)
    assert_allclose(gower(backend, X, Y, types=TYPES), plain_gower(X, TYPES, Y=Y), rtol=1e-13)


def test_single_precision_stays_and_survives_an_offset(engine_backend):
    X = (table(40) + np.array([0, 0, 1e6, 0, 0, 0, 0])).astype(np.float32)
    found = gower(engine_backend, X, types=TYPES)
    assert found.dtype == np.float32
    assert_allclose(found, plain_gower(X, TYPES), rtol=1e-6)


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1022])
def test_the_unit_of_a_column_changes_nothing(scale):
    X = np.array([[-3.0, 1], [0, 2], [3, 5], [1, NAN]])
    assert_array_equal(pairwise_distances(X * [scale, 1], metric="gower"), pairwise_distances(X, metric="gower"))


def test_equal_differences_tie_and_no_distance_exceeds_one():
    _, indices = nearest_neighbors(datasets.column(np.arange(50)), n_neighbors=1, metric="gower")
    assert indices[:, 0].tolist() == [1, *range(49)]
    rng = np.random.default_rng(0)
    assert (
        max(pairwise_distances(rng.random((2, 9)), metric="gower", weights=rng.random(9)).max() for _ in range(50)) == 1
    )


def test_a_pair_without_a_usable_column_is_nan_in_a_matrix_and_an_error_elsewhere(backend):
    X = np.array([[1, 1], [0, NAN], [2, 3], [NAN, 2]])
    with pytest.warns(RuntimeWarning, match="Rows 1 and 3 of X have no column"):
        assert_allclose(gower(backend, X), plain_gower(X, ["numeric"] * 2))
    with pytest.raises(ValueError, match="Rows 1 and 3 of X"):
        KMedoids(2, metric="gower", metric_params={"min_present": 0}).fit(backend.asarray(X))
    with pytest.raises(ValueError, match="Rows 1 and 3 of X"):
        metrics.silhouette_score(backend.asarray(X), [-1, 0, 1, 1], metric="gower", noise="drop", min_present=0)


@pytest.mark.parametrize("two_tables", [False, True])
def test_undefined_pairs_are_found_exactly_when_there_are_some(two_tables):
    outcomes, rng = set(), np.random.default_rng(0)
    for seed in range(150):
        columns = rng.permutation(7)[: rng.integers(1, 6)]
        X, Y = (table(n, seed + n, range(7), rng.choice([0, 0.2, 0.5]))[:, columns] for n in (4, 3))
        Y, types = Y if two_tables else None, [TYPES[k] for k in columns]
        outcomes.add(undefined := bool(np.isnan(expected := plain_gower(X, types, Y=Y)).any()))
        if undefined:
            with pytest.warns(RuntimeWarning, match="no column"):
                found = pairwise_distances(X, Y, "gower", types=types)
        else:
            found = pairwise_distances(X, Y, "gower", types=types)
        assert_allclose(found, expected, rtol=1e-13)
    assert outcomes == {False, True}


def test_a_single_row_of_zeros_can_be_clustered_under_asymmetric_columns():
    X = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1]])
    model = KMedoids(3, metric="gower", metric_params={"types": ["asymmetric"] * 3}).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 2] and model.inertia_ == 0


def test_predict_uses_the_ranges_of_the_fit(backend):
    X, new = table(60), table(20, 1) * [1, 1, 5, 1, 2, 1, 1]
    model = KMedoids(4, metric="gower", metric_params={"types": TYPES, "min_present": 0}).fit(backend.asarray(X))
    expected = plain_gower(new, TYPES, Y=X[backend.to_host(model.medoid_indices_)], fitted=X)
    assert_allclose(backend.to_host(model.transform(backend.asarray(new))), expected, rtol=1e-13)
    assert_array_equal(backend.to_host(model.predict(backend.asarray(new))), expected.argmin(axis=1))
    with pytest.raises(ValueError, match=r"Column 2 .* too far outside"):
        model.predict(backend.asarray(new * [1, 1, 1e300, 1, 1, 1, 1]))


def test_rows_without_weight_do_not_widen_the_ranges():
    X, weights = table(30), np.arange(30) % 3
    X[0, 2] = 1000
    model, repeated = (KMedoids(3, metric="gower", metric_params={"types": TYPES}) for _ in range(2))
    assert model.fit(X, sample_weight=weights).inertia_ == pytest.approx(repeated.fit(X.repeat(weights, 0)).inertia_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": ["numeric"]}, "types must .* 2 columns"),
        ({"types": "nominal"}, "types must"),
        ({"types": ["numeric", "binary"]}, "types must be one of"),
        ({"types": {2: "nominal"}}, "types names the column 2"),
        ({"types": {1: "asymmetric"}}, "Column 1 of X is 'asymmetric'"),
        ({"weights": [1, -1]}, "weights must be .* at least 0"),
        ({"weights": [1, NAN]}, "weights must be a finite"),
        ({"weights": [0, 0]}, "weights must have a positive"),
        ({"w": [1, 1]}, "takes: types, weights"),
        ({"Y": np.array([[0, np.inf]])}, "Column 1 of Y contains inf"),
        ({"Y": np.ones((1, 3))}, "X has 2 features, but Y has 3"),
    ],
)
def test_bad_options_and_values_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(np.array([[0.0, 1], [1, 2]]), metric="gower", **options)


def from_r(algorithm):
    return pytest.mark.parametrize("case", datasets.reference_cases(algorithm, gower=True))


def read(case):
    return datasets.reference_data(case)[0], {"types": datasets.reference_types(case), "min_present": 0}


def assert_agrees(found, case):
    for field in case["expected"].keys() - case["tie_dependent"]:
        assert_allclose(found[field], case["expected"][field], rtol=1e-9, atol=1e-11, err_msg=field)


@from_r("gower")
def test_the_matrix_equals_daisy(backend, case):
    X, options = read(case)
    D = gower(backend, X, weights=case["params"].get("weights"), **options)
    assert_agrees({"first_rows": D[: len(case["expected"]["first_rows"])], "row_sums": D.sum(axis=1)}, case)


@from_r("pam")
def test_pam_equals_r(case):
    X, options = read(case)
    start, end = (KMedoids(case["params"]["k"], metric="gower", metric_params=options, max_iter=m) for m in (0, None))
    labels = end.fit_predict(X).tolist()
    found = {"build_medoids": start.fit(X).medoid_indices_, "build_cost": start.inertia_}
    found |= {"medoids": end.medoid_indices_, "cost": end.inertia_}
    found["labels"] = list(map(list(dict.fromkeys(labels)).index, labels))
    assert_agrees(found | {"silhouette_mean": metrics.silhouette_score(X, labels, metric="gower", **options)}, case)


@pytest.mark.parametrize("case", [*from_r("linkage").args[1], *from_r("diana").args[1]])
def test_trees_equal_r(case):
    (X, options), method = read(case), case["params"].get("method")
    model = AgglomerativeClustering(linkage=method) if method else DivisiveClustering()
    Z = model.set_params(metric="gower", metric_params=options).fit(X).linkage_matrix_
    found = {"heights": Z[:, 2], "coefficient": model.coefficient_, "linkage": Z}
    found["cophenetic_row_sums"] = squareform(cophenet(Z)).sum(axis=1)
    assert_agrees(found | {f"cut_{k}": hierarchy.cut(Z, k) for k in case["params"]["cuts"]}, case)


@from_r("validity")
def test_indices_equal_r(case):
    (X, options), labels = read(case), case["params"]["labels"]
    scores = metrics.evaluate(X, labels, metric="gower", **options)
    found = {"silhouette_mean": scores["silhouette"], "dunn": scores["dunn"], "dunn2": scores["dunn_average"]}
    assert_agrees(
        found | {"silhouette_samples": metrics.silhouette_samples(X, labels, metric="gower", **options)}, case
    )
