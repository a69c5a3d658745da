"""Density peaks on a precomputed matrix that has inf for its unknown pairs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import make_moons

from gpuclust import DensityPeaks
from gpuclust.metrics import adjusted_rand_score

MOONS, SIDES = make_moons(300, noise=0.04, random_state=0)
D = cdist(MOONS, MOONS)


@pytest.mark.parametrize("radius", [0.2, 0.6])
def test_the_short_distances_are_enough_for_the_default(backend, radius):
    short = np.where(radius >= D, D, np.inf)
    model = DensityPeaks(metric="precomputed").fit(backend.asarray(short))
    labels = backend.to_host(model.labels_)
    assert adjusted_rand_score(SIDES, labels) == 1
    assert np.isfinite(backend.to_host(model.gamma_)).all()
    new = backend.asarray(np.vstack([short[:1], np.full(len(D), np.inf)]))
    assert backend.to_host(model.predict(new)).tolist() == [labels[0], -1]


@pytest.mark.parametrize("settings", [{"cutoff": 5.0}, {"percent": 90}, {"density": "cutoff", "halo": True}])
def test_an_unknown_pair_adds_no_density(settings):
    within_sides = np.where(SIDES[:, None] == SIDES, D, np.inf)
    model = DensityPeaks(2, metric="precomputed", **settings).fit(squareform(within_sides))
    assert adjusted_rand_score(SIDES, model.cut(2, inplace=True)) == 1
    assert model.cutoff_ <= 5
    terms = within_sides < model.cutoff_ if "density" in settings else np.exp(-((within_sides / model.cutoff_) ** 2))
    np.testing.assert_allclose(model.rho_, terms.sum(axis=1) - 1, rtol=1e-10)


def test_a_parent_at_an_unknown_distance_is_reported():
    with pytest.warns(UserWarning, match="no known distance to a denser row"):
        DensityPeaks(2, cutoff=0.1, metric="precomputed").fit(np.where(D <= 0.2, D, np.inf))
