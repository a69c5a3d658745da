"""k-means, against a plain dense Lloyd and scikit-learn."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gpuclust import KMeans, config_context, select_n_clusters
from tests.support.datasets import blobs, column, grid

# Each width and precision is compiled anew for CUDA: rows in registers, four or two to a thread, and rows in memory.
SHAPES = [(2, np.float32), (16, np.float32), (17, np.float64)]


def dense_lloyd(X, centres, max_iter=300):
    """(centres, labels, iterations), for runs in which no cluster is ever empty."""
    for count in range(1, max_iter + 1):  # noqa: B007
        labels, before = cdist(X, centres).argmin(axis=1), centres
        centres = np.array([X[labels == c].mean(axis=0, dtype=np.float64) for c in range(len(centres))], X.dtype)
        if np.array_equal(centres, before):
            break
    return centres, cdist(X, centres).argmin(axis=1), count


def fit(backend, X, k, weights=None, **settings):
    """The model, with its arrays on the host."""
    model = KMeans(k, **settings).fit(backend.asarray(X), sample_weight=weights)
    model.cluster_centers_, model.labels_ = backend.to_host(model.cluster_centers_), backend.to_host(model.labels_)
    return model


def assert_same(a, b):
    assert_array_equal(a.cluster_centers_, b.cluster_centers_, strict=True)
    assert_array_equal(a.labels_, b.labels_, strict=True)
    assert (a.inertia_, a.n_iter_) == (b.inertia_, b.n_iter_)


@pytest.mark.parametrize(("d", "dtype"), SHAPES)
@pytest.mark.parametrize(("n", "k"), [(1, 1), (33, 33), (63, 2), (128, 1), (129, 5), (700, 32), (2100, 70)])
@pytest.mark.parametrize("pruned", [False, True])
def test_runs_equal_a_dense_lloyd(backend, routes, pruned, n, k, d, dtype):
    routes.prune_centres(pruned)
    X = blobs(n, d, 5, dtype=dtype)[0]
    model, (centres, labels, count) = fit(backend, X, k, init=X[:k], tol=0), dense_lloyd(X, X[:k])
    assert_array_equal(model.labels_, labels.astype(np.int32), strict=True)
    assert_allclose(model.cluster_centers_, centres, rtol=1e-10, strict=True)
    assert_allclose(model.inertia_, np.square(X - centres[labels], dtype=np.float64).sum(), rtol=1e-6)
    assert model.n_iter_ == count


@pytest.mark.parametrize("max_iter", [1, 3, 12, 13])
def test_labels_belong_to_the_centres_when_iterations_run_out(backend, max_iter):
    X = blobs(2000, 2, 1, dtype=np.float32)[0]
    model = fit(backend, X, 20, init=X[:20], tol=0, max_iter=max_iter)
    assert_array_equal(model.labels_, dense_lloyd(X, X[:20], max_iter)[1])
    assert_array_equal(backend.to_host(model.predict(backend.asarray(X))), model.labels_, strict=True)
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "k", "tol"), [(300, 4, 1e-4), (1500, 25, 1e-2), (1500, 25, 0), (2000, 420, 0)])
def test_a_seed_gives_the_fit_of_scikit_learn(backend, n, k, tol, weighted):
    """The draws are taken in the same order. Where two trials tie, which is common if k is large, rounding decides."""
    X, weights = blobs(n, 17, 6)[0], np.random.default_rng(1).uniform(0.5, 2, n) if weighted else None
    model = fit(backend, X, k, weights, tol=tol, n_init=2, random_state=3)
    peer = cluster.KMeans(k, tol=tol, n_init=2, random_state=3).fit(X, sample_weight=weights)
    assert_allclose(model.inertia_, peer.inertia_, rtol=1e-10 if k < 100 else 1e-2)
    if k < 100:
        assert_array_equal(model.labels_, peer.labels_)
        assert_allclose(model.cluster_centers_, peer.cluster_centers_, atol=1e-10)
        assert model.n_iter_ == peer.n_iter_


def test_the_parameters_are_those_of_scikit_learn():
    assert KMeans().get_params() == cluster.KMeans().get_params() | {"n_jobs": None}


def test_transform_and_score_equal_those_of_scikit_learn(backend):
    (X, new), weights = np.split(blobs(300, 17)[0], 2), np.linspace(0, 2, 150)
    model, peer = KMeans(3, init=X[:3]), cluster.KMeans(3, init=X[:3])
    assert_allclose(backend.to_host(model.fit_transform(backend.asarray(X))), peer.fit_transform(X))
    assert_allclose(model.score(backend.asarray(new), sample_weight=weights), peer.score(new, sample_weight=weights))
    assert_allclose(model.score(backend.asarray(X)), -model.inertia_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), peer.predict(new), strict=True)
    assert_array_equal(model.get_feature_names_out(), peer.get_feature_names_out())


@pytest.mark.parametrize("seed", range(4))
def test_ties_and_duplicates_give_the_same_bits_on_every_path(engine_backend, routes, monkeypatch, seed):
    X, weights = grid(3000, 2, 12, dtype=np.float32, seed=seed), np.random.default_rng(seed).random(3000)
    start = grid(40, 2, 12, dtype=np.float32, seed=9)  # with copies, so that clusters start empty
    models = []
    for pruned in (False, True):
        routes.prune_centres(pruned)
        models.append(fit(engine_backend, X, 40, weights if seed % 2 else None, init=start, tol=0))
    assert_same(*models)
    assert_array_equal(models[0].labels_, models[0].predict(X))
    monkeypatch.undo()
    on_cpu = KMeans(40, init=start, tol=0).fit(X, sample_weight=weights if seed % 2 else None)
    assert_array_equal(models[0].cluster_centers_, on_cpu.cluster_centers_)
    assert len(set(on_cpu.labels_)) == 40


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(60))
def test_skipping_rows_and_centres_changes_no_bit(routes, seed):
    """On ties, offsets, squares that underflow, starts whose squares overflow, and clusters that fall empty."""
    rng, dtype = np.random.default_rng(seed), (np.float32, np.float64)[seed % 2]
    n, d, k = rng.integers(100, 3000), rng.choice([1, 2, 3, 20]), rng.choice([2, 3, 9, 33, 70])
    X = grid(n, d, 30, seed=seed) if seed % 3 == 0 else blobs(n, d, 4, seed=seed)[0] * rng.choice([1, 1e-22])
    X = (X + X.std() * rng.choice([0, 0, 1e6])).astype(dtype)
    start = X[:k] * rng.choice([1] * 5 + [1.5, 1e20], (k, 1))
    models = []
    for skip in (False, True):
        routes.prune_centres(skip and seed % 4 < 2)
        routes.skip_settled_rows(skip)
        models.append(KMeans(k, init=start, tol=0).fit(X))
    assert_same(*models)


@pytest.mark.needs_card("it is too large; the next test is its twin")
def test_threads_and_budget_change_no_bit(fast_backend):
    X, weights = blobs(40_000, 16, 10, dtype=np.float32)[0], np.random.default_rng(0).random(40_000)
    models = []
    for settings in {"n_threads": 1}, {"n_threads": 3}, {"n_threads": 5, "memory": 2**16}:
        with config_context(**settings):
            models.append(fit(fast_backend, X, 100, weights, max_iter=15, random_state=0))
    assert_same(models[0], models[1])
    assert_same(models[0], models[2])


def test_a_round_in_several_launches_gives_the_same_bits(engine_backend, routes):
    X = blobs(1000, 2, dtype=np.float32)[0]
    whole = fit(engine_backend, X, 5, random_state=0)
    routes.cut_rounds_into_launches()
    assert_same(fit(engine_backend, X, 5, random_state=0), whole)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_restarts_keep_the_best_run(backend, init):
    X, random = blobs(400, 2, 12, dtype=np.float32)[0], np.random.RandomState(0)
    singles = [fit(backend, X, 12, init=init, n_init=1, random_state=random) for _ in range(10)]
    best = fit(backend, X, 12, init=init, n_init="auto" if init == "random" else 10, random_state=0)
    assert len({model.inertia_ for model in singles}) > 1
    assert_same(best, min(singles, key=lambda model: model.inertia_))


def test_restarts_are_compared_whatever_the_scale_of_the_weights(backend):
    X = np.random.default_rng(0).random((300, 2)) * 2.0**-70
    light, plain = (fit(backend, X, 9, w, init="random", random_state=0) for w in np.outer([2.0**-1000, 2], [1] * 300))
    assert_array_equal(light.labels_, plain.labels_)


def test_a_callable_starts_each_run_and_cannot_change_the_input(capsys):
    def first_rows(rows, k, random_state):
        start, rows[:] = rows[:k].copy(), random_state.rand()
        return start

    X = blobs(60, 2)[0]
    assert_same(KMeans(3, init=first_rows, verbose=1).fit(X), KMeans(3, init=X[:3].tolist()).fit(X))
    assert len(capsys.readouterr().out.splitlines()) == 10
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(3, init=X[:3], n_init=4).fit(X)


def test_whole_weights_are_repeated_rows(backend):
    X, weights = blobs(300, 17)[0], np.random.default_rng(0).integers(0, 4, 300)
    X[weights == 0] += 1e6
    weighted = fit(backend, X, 7, weights, random_state=0)
    repeated = fit(backend, X.repeat(weights, axis=0), 7, random_state=0)
    assert_array_equal(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_allclose(weighted.inertia_, repeated.inertia_, rtol=1e-12)
    assert_array_equal(weighted.labels_, repeated.predict(X))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_means_keep_every_digit_beside_outliers_and_light_weights(backend, scale):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(50, 17)) * 1e-9, rng.normal(size=(50, 17)) + 1e9, np.full((1, 17), -1e30)])
    weights = np.r_[rng.random(50) * 1e-40, rng.random(51)] * scale
    model = fit(backend, X, 3, weights, init=X[[0, 50, 100]])
    for centre, rows in zip(model.cluster_centers_, np.split(np.arange(101), [50, 100]), strict=True):
        total = sum(Fraction(weights[i]) * Fraction(X[i, 3]) for i in rows)
        assert centre[3] == float(total / sum(map(Fraction, weights[rows])))


def test_an_empty_cluster_takes_the_farthest_row(backend):
    model = fit(backend, column([0, 1, 10, 14]), 3, init=column([0, 10, 1000]))
    assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([0.5, 10, 14], 0.5)
    X = blobs(200, 17)[0]
    start = np.vstack([X[:3], np.full(17, 500)])
    model, peer = fit(backend, X, 4, init=start), cluster.KMeans(4, init=start).fit(X)
    assert_array_equal(model.labels_, peer.labels_)
    assert model.n_iter_ == peer.n_iter_


def test_empty_clusters_are_found_without_a_histogram_per_thread_block(engine_backend, monkeypatch):
    """CuPy's unweighted ``bincount`` takes gigabytes for many bins."""
    asked, counts = [], engine_backend.engine.group_counts
    monkeypatch.setattr(engine_backend.engine, "group_counts", lambda groups, n: asked.append(n) or counts(groups, n))
    model = fit(engine_backend, column([0, 1, 10, 14]), 3, init=column([0, 10, 1000]))
    assert (asked, model.inertia_) == ([3], 0.5)


def test_an_empty_cluster_never_takes_a_row_without_weight(backend):
    model = fit(backend, column([0, 1, 10, 14, 900]), 3, [1, 1, 1, 1, 0], init=column([0, 10, 1000]))
    assert model.cluster_centers_.ravel().tolist() == [0.5, 10, 14]
    assert model.labels_.tolist() == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("weights", [None, [3, 0.7, 0, 0, 0.1]])
@pytest.mark.parametrize("init", ["k-means++", "random", column([-5, 0.2, 50])], ids=str)
@pytest.mark.parametrize("values", [[1, 1, 1, 4, 4], [0.1, 0.1, 0.1, 0.7, 0.7], [0] * 5], ids=str)
def test_more_clusters_than_distinct_rows_ends_with_a_warning(backend, values, init, weights):
    with pytest.warns(ConvergenceWarning, match="fewer distinct rows than clusters"):
        model = fit(backend, column(values), 3, weights, init=init, random_state=0)
    assert model.inertia_ == 0 and model.n_iter_ <= 3
    assert model.cluster_centers_[model.labels_].ravel().tolist() == values
    assert np.isfinite(model.cluster_centers_).all()


def test_near_rows_far_from_the_origin_are_told_apart(backend):
    X = np.array([[20000, 0], [20001, 0], [20005, 0]], np.float32)
    model = fit(backend, X, 2, init=X[[0, 2]])
    assert model.labels_.tolist() == [model.predict(row[None])[0] for row in X] == [0, 0, 1]
    assert model.inertia_ == 0.5


@pytest.mark.parametrize(("scale", "offset"), [(1e20, 0), (1e-20, 0), (1e-24, 0), (1, 1e6)])
def test_scale_and_offset_change_no_label(backend, scale, offset):
    X = (np.array([[0, 1, 4, 5, 11, 13], [0] * 6]).T * scale + offset).astype(np.float32)
    for init in ("k-means++", X[[0, 2, 4]]):
        model = fit(backend, X, 3, init=init, random_state=0)
        assert_allclose(model.cluster_centers_[model.labels_, 0], np.repeat([0.5, 4.5, 12], 2) * scale + offset, 1e-6)
        assert_allclose([model.inertia_, -model.score(X)], 3 * scale**2, rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_constant_column_does_not_end_a_run_early(backend, weighted):
    X = np.random.default_rng(0).random((600, 2))
    weights = np.append(0, np.linspace(1, 2, 599)) if weighted else None
    stamped = np.column_stack([X, np.full(600, 1e19 / 7)])  # a time in nanoseconds
    plain = np.column_stack([X, np.zeros(600)])
    model, expected = (fit(backend, rows, 8, weights, init=rows[:8]) for rows in (stamped, plain))
    assert model.n_iter_ == expected.n_iter_ > 5
    assert_array_equal(model.labels_, expected.labels_)


def test_float32_rows_too_wide_for_float32_keep_their_type(backend):
    X = column([0, 1e-30, 7e-30, 9e-30, 1e10], np.float32)
    model = fit(backend, X, 3, init=X[[0, 2, 4]])
    assert model.labels_.tolist() == [0, 0, 1, 1, 2] and model.cluster_centers_.dtype == np.float32
    assert_allclose(model.inertia_, -model.score(X), rtol=1e-14)


@pytest.mark.needs_card("it is too large; every weighted fit adds to the same integer totals")
def test_counts_do_not_stop_at_the_precision_of_float32(fast_backend):
    X = np.resize(np.float32([1, 3]), (17_000_000, 1))
    model = fit(fast_backend, X, 1, init=[[0]], tol=0, max_iter=1)
    assert (model.cluster_centers_.item(), model.inertia_) == (2, 17_000_000)


def test_layouts_and_integers_give_the_same_fit_and_stay_unchanged():
    X = grid(200, 3, 250)
    frozen = X.copy()
    frozen.flags.writeable = False
    for form in (X.astype(np.uint8), np.asfortranarray(X), X[::-1].copy()[::-1], X.tolist(), frozen):
        assert_same(KMeans(5, init=form[:5], copy_x=False).fit(form), KMeans(5, init=X[:5], algorithm="elkan").fit(X))
        assert_array_equal(form, frozen)


def test_a_distance_matrix_gets_a_warning():
    X = blobs(20, 2)[0]
    with pytest.warns(UserWarning, match="k-means needs coordinates"):
        KMeans(2).fit(cdist(X, X))


@pytest.mark.parametrize("d", [1, 15, 1025])
def test_any_width_gives_the_fit_of_scikit_learn(fast_backend, d):
    X = blobs(9000 if d < 100 else 200, d, 40)[0]
    model, peer = fit(fast_backend, X, 40, init=X[:40], max_iter=9), cluster.KMeans(40, init=X[:40], max_iter=9).fit(X)
    assert_array_equal(model.labels_, peer.labels_)


def test_select_n_clusters_refits_it(backend):
    X = blobs(90, 2, 1, dtype=np.float32)[0] + np.float32(20) * (np.arange(90, dtype=np.float32) % 3)[:, None]
    result = select_n_clusters(KMeans(random_state=0), backend.asarray(X), range(2, 6), score="calinski_harabasz")
    assert result.n_clusters == result.estimator.cluster_centers_.shape[0] == 3


@pytest.mark.parametrize(
    "settings",
    [
        *({"n_clusters": k} for k in (0, 11, 2.0, None)),
        *({"init": init} for init in ("build", None, np.zeros((3, 2)), np.zeros((2, 3)), [[0, 0], [np.nan, 1]])),
        {"init": [[0, 0], [1e300, 0]]},
        {"init": lambda X, k, random_state: X},
        *({"n_init": count} for count in (0, "many", 1.5)),
        {"max_iter": 0},
        {"tol": -1},
        {"algorithm": "full"},
        {"random_state": "seven"},
        {"n_jobs": 0},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_bad_parameters_are_refused_by_name(settings):
    model = KMeans(**{"n_clusters": 2} | settings)
    with pytest.raises(ValueError, match=next(iter(settings))):
        model.fit(blobs(10, 2, dtype=np.float32)[0])
    with pytest.raises(NotFittedError):
        model.predict([[0, 0]])
