"""The estimators for uncertain objects, their generator, and their examples."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy
import scipy.stats
import sklearn.cluster
import sklearn.metrics
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import gpuclust
from gpuclust.datasets import make_uncertain
from gpuclust.metrics import adjusted_rand_score
from gpuclust.uncertain import (
    DBSCANKL,
    FDBSCAN,
    FOPTICS,
    OPTICSKL,
    KMedoidsKL,
    UKMeans,
    UncertainObjects,
    kl_divergence,
)
from tests.support import dense_reaches as dense

ESTIMATORS = [
    UKMeans(3, random_state=0),
    KMedoidsKL(),
    KMedoidsKL(3, method="randomized", direction="directed", random_state=0),
    DBSCANKL(n_clusters=3),
    OPTICSKL(xi=0.5),
    FDBSCAN(n_clusters=3, n_draws=4, random_state=0),
    FOPTICS(xi=0.5, n_draws=4, random_state=0),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)


def apart(n, seed=0):
    """Objects around three far places, in turn."""
    return np.random.default_rng(seed).normal(size=(n, 12, 3)) + 20 * np.eye(3)[np.arange(n) % 3, None]


@cache
def overlapping():
    """Samples, and their divergences in each direction. No two objects are at 0, so only core distances tie."""
    samples = make_uncertain(36, 15, n_clusters=4, random_state=0)[0]
    D = kl_divergence(samples, leave_one_out=False)
    return samples, {"mean": (D + D.T) / 2, "max": np.maximum(D, D.T), "directed": D}


@each_estimator
def test_fit_predict_and_pickle(backend, estimator):
    model = clone(estimator).fit(backend.asarray(apart(24)))
    labels = backend.to_host(model.labels_)
    assert adjusted_rand_score(np.arange(24) % 3, labels) == 1
    assert_array_equal(backend.to_host(model.predict(backend.asarray(apart(6, seed=1)))), labels[:6])
    opened = pickle.loads(pickle.dumps(model))
    assert isinstance(opened.labels_, np.ndarray)
    assert_array_equal(opened.predict(apart(6, seed=1)), labels[:6])
    assert_array_equal(backend.to_host(opened.predict(backend.asarray(apart(6, seed=1)))), labels[:6])


@each_estimator
def test_every_form_of_input_and_any_batch_give_the_same_labels(estimator):
    X, new = overlapping()[0], make_uncertain(40, 9, random_state=1)[0]
    given, model = X.copy(), clone(estimator).fit(X)
    table = UncertainObjects.from_table(X.reshape(-1, 3), np.repeat(np.arange(36), 15))
    for form in list(X), table, np.pad(X, [(0, 0), (0, 2), (0, 0)], constant_values=np.nan):
        assert_array_equal(clone(estimator).fit_predict(form), model.labels_)
    assert_array_equal(X, given)
    whole = model.predict(new)
    with gpuclust.config_context(memory=2**16):
        assert_array_equal(model.predict(new[::-1]), whole[::-1])
    assert_array_equal(model.predict(new[7:8]), whole[7:8])


@each_estimator
def test_predict_refuses_objects_unlike_the_fitted_ones(estimator):
    with pytest.raises(NotFittedError):
        estimator.predict(apart(3))
    model = clone(estimator).fit(apart(24))
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(apart(3)[:, :, :2])
    with pytest.raises(ValueError, match="discrete=True"):
        model.predict(UncertainObjects(apart(3), discrete=True))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (UKMeans(25), "n_clusters must be an integer from 1 to 24"),
        (KMedoidsKL(0), "n_clusters"),
        (KMedoidsKL(max_clusters=1), "max_clusters"),
        (KMedoidsKL(method="clara"), "method must be one of 'pam', 'randomized'"),
        (DBSCANKL(), "give eps, or n_clusters"),
        (DBSCANKL(1, n_clusters=2), "not both"),
        (DBSCANKL(1, direction="directed"), "direction must be one of 'mean', 'max';"),
        (DBSCANKL(1, min_samples=25), "min_samples"),
        (OPTICSKL(min_samples=1), "min_samples must be an integer from 2"),
        (OPTICSKL(1, cluster_method="xi"), "no use for eps"),
        (FOPTICS(cluster_method="dbscan"), "needs a radius"),
        (FOPTICS(xi=2), "xi"),
        (FDBSCAN(-1), "eps"),
        (FDBSCAN(1, n_draws=0), "n_draws"),
    ],
)
def test_a_bad_parameter_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(apart(24))
    assert not hasattr(estimator, "labels_")


@pytest.mark.parametrize(
    "estimator",
    [
        DBSCANKL(n_clusters=3),
        OPTICSKL(n_clusters=3, cluster_method="xi"),
        FDBSCAN(n_clusters=3, n_draws=2),
        FOPTICS(n_draws=2),
        FOPTICS(1.5, n_draws=2),
    ],
    ids=repr,
)
def test_a_weight_counts_an_object_that_many_times(backend, estimator):
    """Single samples have the same draws in every copy, and the same unit however they are counted."""
    X, weights = apart(30)[:, :1] / [2, 1, 1], np.arange(30) // 3 % 4 * (1 + 2 * (np.arange(30) == 9))
    X[weights == 0] = X[weights == 1][:9] + 0.01
    present, firsts = np.flatnonzero(weights), (np.cumsum(weights) - weights)[weights > 0]
    model = clone(estimator).fit(backend.asarray(X), sample_weight=backend.asarray(weights))
    repeated, labels = clone(estimator).fit(X.repeat(weights, axis=0)), backend.to_host(model.labels_)
    assert_array_equal(labels[present], repeated.labels_[firsts])
    assert_array_equal(labels[weights == 0], repeated.predict(X[weights == 0]))
    assert_allclose(backend.to_host(model.core_distances_)[present], repeated.core_distances_[firsts], atol=1e-9)
    if hasattr(model, "ordering_"):
        assert_array_equal(backend.to_host(model.ordering_)[len(present) :], np.flatnonzero(weights == 0))
        assert_allclose(backend.to_host(model.reachability_)[present], repeated.reachability_[firsts], atol=1e-9)
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit(X, sample_weight=weights / 2)


@each_estimator
def test_an_object_of_weight_zero_changes_nothing(estimator):
    X = apart(24)
    model, plain = clone(estimator).fit([1e6 * X[0], *X], sample_weight=[0] + [1] * 24), clone(estimator).fit(X)
    assert adjusted_rand_score(model.labels_[1:], plain.labels_) == 1
    assert_array_equal(model.labels_[:1], model.predict([1e6 * X[0]]))
    for name in {"medoid_indices_", "core_sample_indices_"} & vars(plain).keys():
        assert_array_equal(getattr(model, name), getattr(plain, name) + 1)


def test_text_is_clustered_by_divergence_only():
    baskets = UncertainObjects([["tea", "jam"], ["egg", "ham"], ["jam", "tea", "tea"], ["ham"]], discrete=True)
    model = pickle.loads(pickle.dumps(KMedoidsKL(2).fit(baskets)))
    new = UncertainObjects([["oat", "ham", "egg"], ["jam", "rye"]], discrete=True)
    assert model.labels_[0] != model.labels_[1] and model.predict(new).tolist() == model.labels_[[1, 0]].tolist()
    for estimator in UKMeans(2), FDBSCAN(1, min_samples=2):
        with pytest.raises(ValueError, match="text"):
            estimator.fit(baskets)


def test_valleys_for_a_count_are_not_mere_dents():
    X, planted = make_uncertain(discrete=True, random_state=4)
    model = OPTICSKL(n_clusters=5, cluster_method="xi").fit(UncertainObjects(X, discrete=True))
    assert model.min_cluster_size_ > 5 and adjusted_rand_score(planted, model.labels_) > 0.75


def test_the_plot_shows_a_found_radius():
    model = FOPTICS(n_clusters=3, n_draws=4).fit(apart(24))
    assert gpuclust.plot.reachability(model, ax=Figure().subplots()).lines[-1].get_ydata()[0] == model.eps_


def test_ukmeans_costs_more_than_the_means_alone(backend):
    model = UKMeans(1).fit(backend.asarray(np.array([[[0.0], [2]], [[3], [7]]])))
    assert (backend.to_host(model.cluster_centers_).tolist(), model.inertia_) == ([[3]], 13)


def test_ukmeans_costs_the_expected_squared_distance():
    assert UKMeans(1).fit([[0, 2], [3, 7]]).inertia_ == 13
    X, weights = overlapping()[0], np.arange(36) % 3
    model = UKMeans(4, random_state=0).fit(X, sample_weight=weights)
    expected = ((X[:, :, None] - model.cluster_centers_) ** 2).sum(axis=3).mean(axis=1)
    assert_array_equal(model.labels_, expected.argmin(axis=1))
    assert_allclose(model.inertia_, weights @ expected.min(axis=1), rtol=1e-12)


@pytest.mark.parametrize("method", ["pam", "randomized"])
@pytest.mark.parametrize("direction", ["mean", "max", "directed"])
def test_no_swap_improves_the_medoids_in_any_direction(direction, method):
    X, S = overlapping()[0], overlapping()[1][direction]
    model = KMedoidsKL(4, method=method, direction=direction, leave_one_out=False, random_state=0).fit(X)
    costs = S[:, model.medoid_indices_]
    assert_allclose(model.inertia_, costs.min(axis=1).sum(), rtol=1e-12)
    assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    for slot in range(4):
        rest = np.delete(costs, slot, axis=1).min(axis=1)
        assert np.minimum(S, rest[:, None]).sum(axis=0).min() >= model.inertia_ * (1 - 1e-12)


def test_the_automatic_count_has_the_highest_medoid_silhouette():
    (X, matrices), weights = overlapping(), np.arange(36) % 3 + 0.5
    model, wanted = KMedoidsKL(max_clusters=6, leave_one_out=False).fit(X, sample_weight=weights), {}
    for k in range(2, 7):
        pam = gpuclust.KMedoids(k, metric="precomputed").fit(matrices["mean"], sample_weight=weights)
        nearest, second = np.sort(matrices["mean"][:, pam.medoid_indices_])[:, :2].T
        wanted[k] = np.average(1 - nearest / second, weights=weights)
    assert model.scores_ == pytest.approx(wanted, rel=1e-12)
    assert model.n_clusters_ == max(wanted, key=wanted.get) == len(model.medoid_indices_)


def test_the_automatic_count_among_equal_objects():
    assert KMedoidsKL().fit(np.tile(apart(3), (4, 1, 1))).n_clusters_ == 3
    with pytest.warns(ConvergenceWarning):
        assert KMedoidsKL().fit(np.ones((6, 4, 3))).scores_ == dict.fromkeys(range(2, 6), 0)
    with pytest.raises(ValueError, match="at least 3 objects"):
        KMedoidsKL().fit(apart(2))


@pytest.mark.parametrize("direction", ["mean", "max"])
def test_dbscan_kl_follows_the_rule(backend, direction):
    X, (c, R) = overlapping()[0], dense.by_divergence(overlapping()[1][direction], 4)
    model = DBSCANKL(min_samples=4, direction=direction, leave_one_out=False)
    for eps in [0, *np.quantile(c, [0.1, 0.4, 0.7]) * (1 + 1e-9), np.inf]:
        with gpuclust.config_context(memory=2**16):
            model.set_params(eps=eps).fit(backend.asarray(X))
        assert_array_equal(backend.to_host(model.labels_), dense.labels_at(c, R, eps))
        assert_array_equal(backend.to_host(model.core_sample_indices_), np.flatnonzero(c <= eps))
        assert_array_equal(backend.to_host(model.predict(backend.asarray(X))), backend.to_host(model.labels_))
    assert_allclose(backend.to_host(model.core_distances_), c, rtol=1e-10)


def test_dbscan_kl_finds_the_radius_and_ignores_the_order():
    X, (c, R) = overlapping()[0], dense.by_divergence(overlapping()[1]["mean"], 3)
    order = np.random.default_rng(0).permutation(36)
    for k in 1, 2, 30:
        model = DBSCANKL(n_clusters=k, min_samples=3, leave_one_out=False).fit(X)
        assert model.n_clusters_ == dense.nearest_count(c, R, k).max() + 1
        assert_array_equal(model.labels_, dense.labels_at(c, R, model.eps_ * (1 + 1e-12)))
        assert adjusted_rand_score(model.labels_[order], clone(model).fit(X[order]).labels_) == 1


def test_optics_kl_agrees_with_scikit_learn_and_with_dbscan_kl():
    X, S = overlapping()[0], overlapping()[1]["mean"]
    model = OPTICSKL(min_samples=3, leave_one_out=False).fit(X)
    peer = sklearn.cluster.OPTICS(min_samples=3, metric="precomputed").fit(S)
    for name in "ordering_", "predecessor_", "labels_", "cluster_hierarchy_":
        assert_array_equal(getattr(model, name), getattr(peer, name))
    assert_allclose(model.reachability_, peer.reachability_, rtol=1e-10)
    assert_array_equal(model.predict(X), model.labels_)

    model.set_params(n_clusters=2).fit(X)
    assert not hasattr(model, "xi_")
    assert_array_equal(model.labels_, DBSCANKL(model.eps_, min_samples=3, leave_one_out=False).fit(X).labels_)


@pytest.mark.parametrize(
    "estimator",
    [
        DBSCANKL(n_clusters=3),
        OPTICSKL(n_clusters=3),
        OPTICSKL(xi=0.5),
        FDBSCAN(n_clusters=3, random_state=0),
        FOPTICS(n_clusters=3, random_state=0),
        FOPTICS(xi=0.5, random_state=0),
    ],
    ids=repr,
)
def test_a_far_object_is_noise_in_the_fit_in_predict_and_with_weight_zero(estimator):
    X, new = apart(24), apart(2, seed=1) + np.array([0, 1e6])[:, None, None]
    model = clone(estimator).fit(X)
    assert model.predict(new).tolist() == [model.labels_[0], -1]
    assert clone(estimator).fit([*X, new[1]], sample_weight=[1] * 24 + [0]).labels_[-1] == -1
    labels = clone(estimator).fit([*X, new[1]]).labels_
    assert labels[-1] == -1 and adjusted_rand_score(labels[:-1], model.labels_) == 1


@pytest.mark.parametrize("sentinel", [-9999, 99, 1e20])
@pytest.mark.parametrize("estimator", [KMedoidsKL(3), DBSCANKL(n_clusters=3)], ids=repr)
def test_one_sentinel_changes_no_cluster(estimator, sentinel):
    X, planted = make_uncertain(60, n_clusters=3, random_state=0)
    X[0, 0] = X[4, 7, 1] = sentinel
    assert adjusted_rand_score(planted, estimator.fit_predict(X)) == 1


@each_estimator
def test_a_pickle_holds_no_id_and_only_the_samples_that_predict_needs(estimator):
    X = apart(24)
    X[0] += 1000  # It is an outlier, so it is neither a medoid nor a core.
    ids = np.repeat([f"patient {i:02}" for i in range(24)], 12)
    objects = UncertainObjects.from_table([*X.reshape(-1, 3), [np.nan] * 3], [*ids, "patient gone"], min_samples=1)
    stored = pickle.dumps(clone(estimator).fit(objects, sample_weight=[0] + [1] * 23))
    assert b"patient" not in stored and "patient".encode("utf-32-le") not in stored
    assert not any(value.tobytes() in stored for value in X[0].ravel())
    if not hasattr(estimator, "direction"):
        assert not any(samples.tobytes() in stored for samples in X)


def test_a_pickle_holds_only_the_texts_of_its_medoids():
    baskets = [["tea", "jam"]] * 3 + [["egg", "ham"]] * 3 + [["secret", "ham", "egg"]]
    objects = UncertainObjects(baskets[::-1], discrete=True)
    model = KMedoidsKL(2).fit(objects)
    assert b"secret" not in pickle.dumps(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(objects), model.labels_)
    with pytest.raises(ValueError, match="'Tea', where the fit had 'tea'"):
        model.predict(UncertainObjects([["Tea"]], discrete=True))


@pytest.mark.parametrize("estimator", [UKMeans(3), KMedoidsKL(3), DBSCANKL(0), FDBSCAN(5), FOPTICS()], ids=repr)
def test_a_model_of_format_one_forgets_its_spare_object(estimator):
    X = apart(24)
    objects = UncertainObjects.from_table(X.reshape(-1, 3), np.repeat([f"patient {i:02}" for i in range(24)], 12))
    model = clone(estimator).fit(objects)
    state = {name: value for name, value in vars(model).items() if name not in ("_discrete", "_text_features")}
    state["_objects"] = objects.take(getattr(model, "medoid_indices_", [0]))
    if getattr(model, "_objects", None) is not None:
        state["_objects"] = objects.take(getattr(model, "medoid_indices_", getattr(model, "_kept", None)))
    opened = object.__new__(type(model))
    opened.__setstate__(state)
    assert_array_equal(opened.predict(X), model.predict(X))
    assert "patient".encode("utf-32-le") not in pickle.dumps(opened) and b"patient" not in pickle.dumps(opened)
    assert (getattr(opened, "_objects", None) is None) == (getattr(model, "_objects", None) is None)


def test_ukmeans_matches_a_frame_of_centres_by_name():
    frames = [pd.DataFrame({"a": [0, 1], "b": [50, 51]}), pd.DataFrame({"a": [50, 51], "b": [0, 1]})]
    model = UKMeans(2, init=pd.DataFrame({"b": [50.0, 0], "a": [0.0, 50]})).fit(frames)
    assert model.labels_.tolist() == [0, 1]


def test_the_symmetrised_matrix_serves_hierarchies_and_the_silhouette(backend):
    X, planted = make_uncertain(30, 40, n_clusters=3, random_state=0)
    D = kl_divergence(backend.asarray(X))
    S = (D + D.T) / 2
    host = backend.to_host(S)
    assert (squareform(host) == 0).any()  # as is usual among like objects
    labels = gpuclust.AgglomerativeClustering(3, metric="precomputed", linkage="average").fit(S).labels_
    assert adjusted_rand_score(planted, backend.to_host(labels)) == 1
    Z = backend.to_host(gpuclust.hierarchy.linkage(S, "single", metric="precomputed"))
    assert_allclose(Z[:, 2], scipy.cluster.hierarchy.linkage(squareform(host))[:, 2], rtol=1e-12)
    wanted = sklearn.metrics.silhouette_score(host, planted, metric="precomputed")
    assert gpuclust.metrics.silhouette_score(S, labels, metric="precomputed") == pytest.approx(wanted, rel=1e-10)


@pytest.mark.parametrize("inverse", ["folded", "wald"])
def test_the_generator_draws_from_its_distributions(inverse):
    X, labels = make_uncertain(50, inverse=inverse, random_state=0)
    assert X.shape == (50, 100, 3) and labels.tolist() == [0, 1, 2, 3, 4] * 10
    laws = [scipy.stats.uniform]
    for sd in 0.1, 0.2:
        gaussian, shape = scipy.stats.norm(0.5, sd), 0.125 / sd**2
        laws += [gaussian, scipy.stats.invgauss(0.5 / shape, scale=shape) if inverse == "wald" else gaussian]
    for cluster, law in enumerate(laws):
        values = X[labels == cluster].ravel()
        values = (values + 0.5) % 1 if inverse == "folded" and cluster in (2, 4) else values
        assert scipy.stats.kstest((law.cdf(values) - law.cdf(0)) / (law.cdf(1) - law.cdf(0)), "uniform").pvalue > 1e-3
    rounded = make_uncertain(50, inverse=inverse, discrete=True, random_state=0)[0]
    assert np.unique(rounded).tolist() == [0.125, 0.375, 0.625, 0.875] and abs(rounded - X).max() <= 0.125
    assert make_uncertain(2, 1, 1, 1)[1].tolist() == [0, 0]


@pytest.mark.parametrize("discrete", [False, True])
def test_only_divergence_finds_the_generated_shapes(discrete):
    X, planted = make_uncertain(200 if discrete else 60, discrete=discrete, random_state=0)
    objects = UncertainObjects(X, discrete=discrete)
    by_shape = [KMedoidsKL(5), KMedoidsKL(5, method="randomized", random_state=0)]
    by_shape += [] if discrete else [KMedoidsKL(), KMedoidsKL(5, approximate=True), DBSCANKL(n_clusters=5)]
    by_shape += [] if discrete else [OPTICSKL(n_clusters=5, cluster_method="xi")]
    for model in by_shape:
        assert adjusted_rand_score(planted, model.fit_predict(objects)) == 1
    for estimator in UKMeans, FDBSCAN, FOPTICS:
        assert adjusted_rand_score(planted, estimator(n_clusters=5, random_state=0).fit_predict(objects)) < 0.25
