"""The default finds the clusters that were planted, on the kinds of data that each need a step of their own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from gpuclust import DensityPeaks
from tests.support import datasets, dense

RING = 6 * np.c_[np.cos(np.arange(5) * 0.4 * np.pi), np.sin(np.arange(5) * 0.4 * np.pi)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def gaussians(rng, centres, n):
    planted = np.arange(n) % len(centres)
    return np.asarray(centres)[planted] + rng.normal(size=(n, len(centres[0]))), planted


def assert_finds(X, planted, least=0.95, **params):
    model = DensityPeaks(**params).fit(X)
    assert model.n_clusters_ == len(set(planted))
    assert adjusted_rand_score(planted, model.labels_) >= least
    assert (model.rho_[model.parent_] >= model.rho_)[model.parent_ >= 0].all()
    assert model.parent_[model.rho_.argmax()] == -1
    return model


def test_two_moons():
    assert_finds(*make_moons(500, noise=0.06, random_state=0))


@pytest.mark.parametrize("draw", ["normal", "uniform"])
@pytest.mark.parametrize(("n", "d"), [(60, 1), (300, 1), (3000, 1), (300, 2), (3000, 2), (1000, 10), (500, 50)])
def test_one_cloud_is_one_cluster(rng, n, d, draw):
    assert DensityPeaks().fit(getattr(rng, draw)(size=(n, d))).n_clusters_ == 1


@pytest.mark.parametrize("form", ["column", "constant feature", "matrix"])
def test_clouds_on_a_line_are_found_in_every_form(rng, form):
    X, planted = gaussians(rng, [[0], [7], [14]], 450)
    given = {"column": X, "constant feature": np.c_[X, np.ones(450)], "matrix": dense.distances(X)}[form]
    model = assert_finds(given, planted, metric="precomputed" if form == "matrix" else "euclidean")
    assert model.noise_level_ == pytest.approx(np.sqrt(7 * np.log(450)))


@pytest.mark.parametrize("counts", [[50, 50], [50, 50, 50], [900, 40, 7], [30] * 12])
def test_a_few_often_repeated_rows_are_that_many_clusters(rng, counts):
    planted = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = rng.normal(size=(len(counts), 2))[planted]
    assert_finds(X, planted, least=1)
    assert_finds(dense.distances(X), planted, least=1, metric="precomputed")


@pytest.mark.parametrize("step", [0.25, 1, 1.5])
def test_rounded_values_are_not_clusters(rng, step):
    X, planted = gaussians(rng, [[0], [8]], 3000)
    assert_finds(np.round(X / step), planted)
    assert DensityPeaks().fit(np.round(np.clip(X[planted == 0], -3, 3) / step)).n_clusters_ == 1


@pytest.mark.parametrize("copies", [3, 10, "some"])
@pytest.mark.parametrize("centres", [RING, RING[:1]], ids=["five", "one"])
def test_near_copies_are_no_evidence(rng, centres, copies):
    X, planted = gaussians(rng, centres, 400)
    source = np.repeat(np.arange(400), np.where(rng.random(400) < 0.3, 8, 1) if copies == "some" else copies)
    assert_finds(X[source] + rng.normal(scale=0.001, size=(len(source), 2)), planted[source])


def test_many_small_clusters_are_not_near_copies(rng):
    assert_finds(*gaussians(rng, 15 * np.indices((6, 6)).reshape(2, -1).T, 360))


def test_lumpy_paths_that_lie_far_apart_stay_whole(rng):
    paths = [np.cumsum(rng.normal([0.5, 0], 1, (1000, 2)), axis=0) + np.array([0, 300 * path]) for path in range(3)]
    assert_finds(np.concatenate(paths), np.repeat(np.arange(3), 1000), least=1)


def test_curves_beside_a_cloud_of_more_dimensions_stay_whole(rng):
    planted = rng.choice(3, 2000, p=[0.7, 0.15, 0.15])
    along = rng.uniform(size=2000) * (planted > 0)
    X = rng.normal(size=(2000, 5)) * np.where(planted, 0.02, 1)[:, None]
    X[:, :2] += np.c_[40 * along, 12 * planted + np.sin(9 * along)]
    assert_finds(X, planted, least=1)


@pytest.mark.parametrize(("count", "d", "apart", "least"), [(2, 40, 2.8, 0.65), (2, 100, 4, 0.85), (4, 50, 5, 0.9)])
def test_gaussians_that_overlap_in_many_features(rng, count, d, apart, least):
    X, planted = gaussians(rng, np.eye(d)[:count] * apart / np.sqrt(2), 1200)
    model = assert_finds(X, planted, least, halo=True)
    assert 0 < model.halo_.mean() < 1
    assert_array_equal(DensityPeaks(metric="precomputed").fit_predict(dense.distances(X)), model.labels_)
    assert len(set(model.cut(count + 3))) == count + 3


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential"])
def test_a_long_cloud_in_many_features_is_one_cluster(rng, draw):
    X = rng.normal(size=(1500, 30))
    X[:, 0] = getattr(rng, draw)(size=1500)
    X[:, 0] *= 1.8 / X[:, 0].std()
    assert DensityPeaks().fit(X).n_clusters_ == 1


@pytest.mark.parametrize("kind", ["line", "few rows", "near-copies", "two gaussians", "projection"])
def test_every_step_gives_the_labels_of_the_cpu(backend, rng, kind):
    X = {
        "line": datasets.on_a_line(gaussians(rng, [[0], [9]], 120)[0]),
        "few rows": np.repeat(RING, 10, axis=0),
        "near-copies": np.repeat(gaussians(rng, RING[:2], 80)[0], 3, axis=0) + rng.normal(0, 1e-4, (240, 2)),
        "two gaussians": gaussians(rng, np.eye(17)[:2] * 3, 200)[0],
        "projection": gaussians(rng, np.eye(17)[:3] * 4.2, 200)[0],
    }[kind]
    model, on_cpu = DensityPeaks(halo=True).fit(backend.asarray(X)), DensityPeaks(halo=True).fit(X)
    assert model.n_clusters_ > 1
    for name in ("labels_", "parent_", "halo_"):
        assert_array_equal(backend.to_host(getattr(model, name)), getattr(on_cpu, name), err_msg=name)


@pytest.mark.needs_card("it fits 57 sets of up to 10,000 rows")
def test_the_mean_score_on_published_shapes(fast_backend):
    paths = sorted((datasets.ROOT / "shapes").glob("*.csv.gz"))
    if not paths:
        pytest.skip("the labelled shapes are absent; set GPUCLUST_TEST_DATA to the folder that holds them")
    scores = []
    for path in paths:
        table = np.genfromtxt(path, delimiter=",", names=True)
        X = np.column_stack([table[name] for name in table.dtype.names if name.startswith("x")])
        labels = fast_backend.to_host(DensityPeaks().fit_predict(fast_backend.asarray(X)))
        references = [table[name] for name in table.dtype.names if name.startswith("label")]
        scores.append(max(adjusted_rand_score(classes[classes >= 0], labels[classes >= 0]) for classes in references))
    assert np.mean(scores) >= 0.8
