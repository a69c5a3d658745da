"""ARI, NMI, accuracy and the pair scores against R, scikit-learn and the definitions."""

from fractions import Fraction
from itertools import permutations
from math import comb

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris
from sklearn.metrics.cluster import contingency_matrix

from gpuclust import metrics
from tests.support import datasets


def scores(true, predicted):
    pair_scores = metrics.pair_precision_recall_f1(true, predicted)
    assert isinstance(pair_scores, tuple)
    found = {
        "ari": metrics.adjusted_rand_score(true, predicted),
        "nmi": metrics.normalized_mutual_info_score(true, predicted),
        "accuracy": metrics.clustering_accuracy(true, predicted),
        **dict(zip(["pair_precision", "pair_recall", "pair_f1"], pair_scores, strict=True)),
    }
    assert all(type(value) is float for value in found.values())
    return found


def related_labels(n, classes, clusters):
    rng = np.random.default_rng(0)
    true = rng.integers(0, classes, n)
    return true, np.where(rng.random(n) < 0.5, true % clusters, rng.integers(0, clusters, n))


def labels_of(table):
    """Returns the classes and the clusters of rows whose contingency table this is."""
    return [np.repeat(index.ravel(), table.ravel()) for index in np.indices(table.shape)]


@pytest.mark.parametrize("case", datasets.reference_cases("external"))
def test_scores_match_r(backend, case):
    _, classes = datasets.reference_data(case)
    found = scores(classes, backend.asarray(np.array(case["params"]["labels"])))
    assert {name: found[name] for name in case["expected"]} == pytest.approx(case["expected"], rel=1e-9)


def test_worked_iris_values(backend):
    X, species = load_iris(return_X_y=True)
    labels = fcluster(linkage(X, "complete", "correlation"), 3, "maxclust")
    expected = {
        "ari": 0.663433743503878,
        "nmi": 0.754001412969643,
        "accuracy": 128 / 150,
        "pair_precision": 3059 / 4159,
        "pair_recall": 3059 / 3675,
        "pair_f1": 2 * 3059 / (4159 + 3675),
    }
    assert scores(backend.asarray(species), backend.asarray(labels)) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("n", "classes", "clusters"), [(31, 2, 2), (129, 3, 9), (257, 9, 3), (513, 100, 130)])
def test_scores_match_scikit_learn_and_scipy(backend, n, classes, clusters):
    true, predicted = related_labels(n, classes, clusters)
    table = contingency_matrix(true, predicted)
    (_, joined), (split, both) = sklearn.metrics.pair_confusion_matrix(true, predicted)
    expected = {
        "ari": sklearn.metrics.adjusted_rand_score(true, predicted),
        "nmi": sklearn.metrics.normalized_mutual_info_score(true, predicted),
        "accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / n,
        "pair_precision": both / (both + joined),
        "pair_recall": both / (both + split),
        "pair_f1": 2 * both / (2 * both + joined + split),
    }
    assert scores(backend.asarray(true), backend.asarray(predicted)) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("method", ["arithmetic", "geometric", "min", "max"])
def test_nmi_averages_the_entropies_as_scikit_learn_does(method):
    for pair in (related_labels(200, 3, 7), ([0, 0, 0, 0], [0, 0, 1, 1]), ([0, 0, 0, 0], [1, 1, 1, 1])):
        expected = sklearn.metrics.normalized_mutual_info_score(*pair, average_method=method)
        assert_allclose(metrics.normalized_mutual_info_score(*pair, average_method=method), expected, rtol=1e-10)


@pytest.mark.parametrize(
    "table",
    [[[5, 4], [4, 0]], [[3, 3, 3]], [[3], [2], [4]], [[9, 1, 0], [8, 0, 0], [7, 0, 0], [0, 1, 1]], [[9, 1], [1, 0]]],
    ids=["greedy fails", "one class", "one cluster", "no full matching", "fewer matches win"],
)
def test_accuracy_uses_the_best_one_to_one_matching(table):
    table = np.array(table)
    true, predicted = labels_of(table)
    wide = table if table.shape[0] <= table.shape[1] else table.T
    best = max(wide[range(len(wide)), columns].sum() for columns in permutations(range(wide.shape[1]), len(wide)))
    assert metrics.clustering_accuracy(true, predicted) == pytest.approx(best / table.sum(), rel=1e-12)


@pytest.mark.parametrize(
    "labels", [[0], [4] * 9, list(range(9)), [0, 1, 1, 2, 0, 2, 2]], ids=["one row", "one cluster", "singletons", "any"]
)
def test_equal_partitions_score_one(backend, labels):
    true, renamed = np.array(labels), 50 - 3 * np.array(labels)
    assert_allclose(list(scores(backend.asarray(true), backend.asarray(renamed)).values()), 1, rtol=1e-12)


def test_one_cluster_against_singletons(backend):
    together, apart = backend.asarray(np.zeros(8, dtype=np.int64)), backend.asarray(np.arange(8))
    expected = {"ari": 0, "nmi": 0, "accuracy": 1 / 8, "pair_f1": 0}
    assert scores(together, apart) == pytest.approx(expected | {"pair_precision": 1, "pair_recall": 0}, abs=1e-12)
    assert scores(apart, together) == pytest.approx(expected | {"pair_precision": 0, "pair_recall": 1}, abs=1e-12)


@pytest.mark.parametrize(
    "names", [[7, -3, 10**12], [-1, 0, 1], [2**62, 2**62 + 1, 0], ["pear", "fig", "apple"], [2.0, 0.0, 5.0]], ids=str
)
def test_labels_are_names_and_minus_one_is_an_ordinary_one(names):
    true, predicted = related_labels(60, 3, 3)
    renamed = ([names[label] for label in labels] for labels in (true, predicted))
    assert scores(*renamed) == pytest.approx(scores(true, predicted), rel=1e-12)


def test_narrow_label_types_do_not_wrap_around(backend):
    true, predicted = related_labels(2000, 200, 250)
    found = scores(backend.asarray(true.astype(np.uint8)), backend.asarray(predicted.astype(np.uint8)))
    assert found == pytest.approx(scores(true, predicted), rel=1e-12)


def test_products_of_pair_counts_do_not_overflow(fast_backend):
    n = 400_000
    true, predicted = related_labels(n, 2, 3)
    table = contingency_matrix(true, predicted)
    both, joined, same = (sum(comb(int(m), 2) for m in sizes) for sizes in (table.ravel(), table.sum(0), table.sum(1)))
    chance = Fraction(joined * same, comb(n, 2))
    found = scores(fast_backend.asarray(true), fast_backend.asarray(predicted))
    assert_allclose(found["ari"], float((both - chance) / (Fraction(joined + same, 2) - chance)), rtol=1e-12)
    assert_allclose([found["pair_precision"], found["pair_recall"]], [both / joined, both / same], rtol=1e-12)
    assert_allclose(found["nmi"], sklearn.metrics.normalized_mutual_info_score(true, predicted), rtol=1e-10)


def test_64_bit_hashes_stay_distinct_beside_noise():
    assert metrics.adjusted_rand_score([2**63, 2**63 + 1, -1], [0, 1, 2]) == 1


@pytest.mark.parametrize("seed", range(40))
def test_accuracy_matches_the_dense_solver_on_sparse_tied_and_skewed_tables(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    table = rng.integers(1, rng.choice([2, 4, 50]), shape) * (rng.random(shape) < rng.choice([0.05, 0.2, 1]))
    table[0, 0] += 1
    best = table[linear_sum_assignment(table, maximize=True)].sum()
    assert metrics.clustering_accuracy(*labels_of(table)) == best / table.sum()


def test_accuracy_of_very_many_small_classes():
    """Classes and clusters of two rows form cycles. A cycle of m classes matches m rows, and both rows if m is 1."""
    true = np.arange(100_000) // 2
    predicted = np.random.default_rng(0).permutation(true)
    n_whole = np.count_nonzero(predicted[::2] == predicted[1::2])
    assert metrics.clustering_accuracy(true, predicted) == (50_000 + n_whole) / 100_000


@pytest.mark.parametrize(
    "name", ["adjusted_rand_score", "normalized_mutual_info_score", "clustering_accuracy", "pair_precision_recall_f1"]
)
def test_measurements_are_not_labels(name):
    measurements = np.random.default_rng(0).random(50)
    for pair in (measurements, np.arange(50) % 2), (np.arange(50) % 2, measurements):
        with pytest.raises(ValueError, match="labels_"):
            getattr(metrics, name)(*pair)
