"""``dynamic_cut``, against the labels of R's dynamicTreeCut."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

import gpuclust
from gpuclust.hierarchy import dynamic_cut, optimal_leaf_ordering


def heavy_tails(seed, n=100):
    rng = np.random.default_rng(seed)
    return 3 * rng.normal(size=(5, 3))[rng.integers(5, size=n)] + rng.standard_t(3, size=(n, 3))


# The labels are those of cutreeDynamic(hclust(d, method), distM = as.matrix(d), ...) in dynamicTreeCut 1.63.1, with
# d = dist(heavy_tails(seed)). Each is one digit in base 36, and 0 stands for no cluster.
FROM_R = [
    (
        0,
        "average",
        {"min_size": 10},
        "4324131133313111321221344412414221413243113324143121112331211411222124321124112131434221211341412341",
    ),
    (
        1,
        "average",
        {"min_size": 5, "deep_split": 0},
        "4154112111134111122243512133511110132653621431221443321225121132234452433424221616123222016123231612",
    ),
    (
        2,
        "average",
        {"min_size": 3, "deep_split": 4},
        "175b6h11341g6i83546jba10iecb23a12a2c6527hjd9d27919d64f357734814c31132528e516j54g7282bff9gea3i3424h43",
    ),
    (
        3,
        "complete",
        {"min_size": 5, "deep_split": 2},
        "6521126245523151353427173273128113228541661182122114463214185214137421481316256531773132436332361754",
    ),
    (
        4,
        "ward",
        {"min_size": 8, "deep_split": True},
        "5126343232173311223333551441112367526571332437231142226273615751532521622213167541411174262624447161",
    ),
    (
        5,
        "single",
        {"min_size": 5, "deep_split": 3},
        "3121323332121111221321112111123332221211011121201302033121232212113211121121112111123113231332111302",
    ),
    (
        6,
        "average",
        {"min_size": 5, "deep_split": 2, "assign_strays": False},
        "2621033554543211424431241342223325235131265132523120311051245055233415451134621114420363436131156242",
    ),
    (
        7,
        "average",
        {"min_size": 4, "deep_split": 3, "height": 3.5},
        "05da21bc3243b1a4b78705272ab650ed3e24310c99607a8a6183221da2c4065438c0691eb0711e03043b8949675681519d50",
    ),
    (
        8,
        "single",
        {"min_size": 4, "deep_split": 4, "height": 1.8},
        "1023064178014213100042570310342103221300230011110221215102036501632003068405511388321065723712133444",
    ),
    (
        9,
        "average",
        {"min_size": 60},
        "1111111111111111111111111111111111111111111111111111111111111111111111111111111111111111111111011111",
    ),
    (
        10,
        "average",
        {},
        "2232323013213321231121112221331221231211121311312223232122111111212212311021332313112311213123312323",
    ),
]


def labels_of(digits):
    return [int(digit, 36) - 1 for digit in digits]


@pytest.mark.parametrize(("seed", "method", "options", "digits"), FROM_R, ids=range(len(FROM_R)))
def test_the_labels_are_those_of_r(backend, seed, method, options, digits):
    X = heavy_tails(seed)
    labels = dynamic_cut(backend.asarray(linkage(X, method)), backend.asarray(X), **options)
    assert_array_equal(backend.to_host(labels), np.array(labels_of(digits)), strict=True)


def test_the_form_of_the_input_the_leaf_order_and_the_budget_change_nothing():
    seed, method, options, digits = FROM_R[2]
    X = heavy_tails(seed)
    Z = linkage(X, method)
    assert dynamic_cut(Z.tolist(), pdist(X), **options).tolist() == labels_of(digits)
    assert dynamic_cut(Z, squareform(pdist(X)), "precomputed", **options).tolist() == labels_of(digits)
    with gpuclust.config_context(memory=2**16):
        assert dynamic_cut(optimal_leaf_ordering(Z, X), X, **options).tolist() == labels_of(digits)


def test_falling_heights_still_give_the_groups():
    groups = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 3)) + 20 * np.eye(3)[groups]
    assert gpuclust.metrics.adjusted_rand_score(groups, dynamic_cut(linkage(X, "centroid"), X)) == 1


@pytest.mark.parametrize("n", [1, 2, 30])
def test_few_or_equal_rows_are_in_no_cluster(n):
    X = np.ones((n, 3))
    assert dynamic_cut(gpuclust.hierarchy.linkage(X, "average"), X).tolist() == [-1] * n


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_size", 0), ("deep_split", 5), ("deep_split", 1.5), ("height", -1), ("assign_strays", "no")],
)
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        dynamic_cut(linkage(np.eye(3)), np.eye(3), **{name: value})


def test_a_tree_of_other_rows_is_refused():
    with pytest.raises(ValueError, match="tree of 3 rows, but X has 4"):
        dynamic_cut(linkage(np.eye(3)), np.eye(4))
