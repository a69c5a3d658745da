"""The pictures of a model with the default density."""

import numpy as np
from numpy.testing import assert_array_equal

from gpuclust import DensityPeaks, plot

CENTRES = np.array([[0, 0], [5, 0], [40, 40]])
X = CENTRES[np.arange(300) % 3] + np.random.default_rng(0).normal(size=(300, 2))


def test_the_decision_graph_shows_prominence_the_noise_level_and_infinity_on_the_top_edge(backend):
    model = DensityPeaks().fit(X)
    ax = plot.decision_graph(DensityPeaks().fit(backend.asarray(X)))
    lines = {line.get_label(): line.get_xydata() for line in ax.lines}
    top = ax.get_ylim()[1]
    np.testing.assert_allclose(lines["3 centres"][:, 0], model.rho_[model.center_indices_])
    np.testing.assert_allclose(lines["3 centres"][:, 1], [top, top, model.prominence_[model.center_indices_[2]]])
    assert_array_equal(lines["noise level"][:, 1], model.noise_level_)
    assert ax.get_yticklabels()[-1].get_text() == "\N{INFINITY}"


def test_the_dendrogram_has_a_leaf_for_each_peak_and_the_colours_of_the_model():
    model = DensityPeaks().fit(X)
    ax = plot.dendrogram(model)
    assert sorted(int(name.get_text()) for name in ax.get_xticklabels()) == sorted(model.peak_indices_)
    assert ax.get_legend().get_texts()[0].get_text() == "3 clusters"


def test_a_lone_peak_can_be_drawn():
    model = DensityPeaks().fit(X[:3])
    assert len(plot.dendrogram(model).get_xticklabels()) == 1
    assert plot.decision_graph(model).get_ylabel() == "prominence"
