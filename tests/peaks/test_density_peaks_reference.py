"""``DensityPeaks`` against R's densityClust, worked values and its accuracy on labelled data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.preprocessing import minmax_scale

from gpuclust import DensityPeaks
from gpuclust.metrics import clustering_accuracy
from tests.support import datasets

SEVEN_POINTS = np.array([[0, 0], [1, 0.1], [2.2, 0], [3.5, 0.2], [5, 0], [6.7, 0.3], [9, 0]])

# Scores are (accuracy, NMI, ARI) with the true number of clusters. name: (percent, scores)
GAUSSIAN = {
    "aggregation": (2, (0.999, 0.996, 0.998)),
    "flame": (3, (1, 1, 1)),
    "r15": (2, (0.997, 0.994, 0.993)),
    "jain": (1, (0.922, 0.645, 0.706)),
    "iris": (2, (0.887, 0.784, 0.720)),
    "seeds": (2, (0.900, 0.724, 0.734)),
    "wdbc": (2, (0.619, 0.002, -0.005)),
    "waveform": (2, (0.558, 0.221, 0.190)),
    "ecoli": (2, (0.497, 0.497, 0.309)),
    "ionosphere": (2, (0.519, 0.086, -0.032)),
    "sonar": (2, (0.510, 0.000, -0.004)),
    "orl": (2, (0.512, 0.788, 0.410)),
}
# name: (neighbours as a fraction of the rows, scores). Iris is left out: at its 3 neighbours, rounding decides ties.
OAS_WITH_FRACTION = {
    "aggregation": (0.02, (0.992, 0.980, 0.986)),
    "flame": (0.02, (0.971, 0.805, 0.886)),
    "r15": (0.03, (0.997, 0.994, 0.993)),
    "jain": (0.03, (1, 1, 1)),
    "seeds": (0.02, (0.881, 0.671, 0.684)),
    "wdbc": (0.02, (0.877, 0.472, 0.567)),
    "waveform": (0.02, (0.577, 0.317, 0.258)),
    "ecoli": (0.02, (0.795, 0.689, 0.704)),
    "ionosphere": (0.02, (0.632, 0.013, 0.042)),
    "sonar": (0.02, (0.510, 0.000, -0.004)),
    "orl": (0.02, (0.557, 0.794, 0.425)),
}
OAS_WITH_DEFAULTS = {
    "aggregation": (0.815, 0.888, 0.750),
    "flame": (0.988, 0.912, 0.950),
    "r15": (0.988, 0.985, 0.975),
    "jain": (1, 1, 1),
    "iris": (0.727, 0.703, 0.561),
    "seeds": (0.829, 0.649, 0.591),
    "wdbc": (0.916, 0.566, 0.689),
    "waveform": (0.555, 0.266, 0.264),
    "ecoli": (0.628, 0.608, 0.489),
    "ionosphere": (0.541, 0.066, -0.045),
    "sonar": (0.529, 0.000, -0.001),
    "orl": (0.550, 0.799, 0.391),
}
AUTOMATIC_COUNTS = {
    "gaussian": dict(zip(GAUSSIAN, [10, 6, 15, 8, 2, 3, 26, 2, 2, 2, 5, 10], strict=True)),
    "oas": dict(zip(GAUSSIAN, [5, 3, 15, 2, 2, 3, 2, 2, 3, 2, 2, 2], strict=True)),
}
UNSCALED = {"aggregation", "flame", "r15", "jain", "orl"}


def by_first_appearance(labels):
    names = {}
    return [names.setdefault(label, len(names)) for label in labels.tolist()]


def fit_labelled(backend, name, density="gaussian", **params):
    """A model with the automatic count, and its scores when cut at the true count."""
    X, classes = datasets.labelled(name)
    model = DensityPeaks(density=density, **params).fit(backend.asarray(X if name in UNSCALED else minmax_scale(X)))
    labels = backend.to_host(model.cut(len(set(classes))))
    scores = (clustering_accuracy, normalized_mutual_info_score, adjusted_rand_score)
    return model, [score(classes, labels) for score in scores]


@pytest.mark.parametrize("case", datasets.reference_cases("density_peaks"))
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_fit_matches_r(backend, case):
    X, _ = datasets.reference_data(case)
    params, expected = case["params"], case["expected"]
    model = DensityPeaks(params.get("k"), density=params["kernel"], cutoff=params["dc"], halo=True)
    model.fit(backend.asarray(X))
    assert_allclose(backend.to_host(model.rho_), expected["rho"], rtol=1e-9, atol=1e-11)

    # R counts neither of two equal densities as higher, so delta is comparable only where rho is unique.
    rho = np.array(expected["rho"])
    unique = np.isclose(rho[:, None], rho, rtol=1e-9, atol=0).sum(axis=1) == 1
    assert_allclose(backend.to_host(model.delta_)[unique], np.array(expected["delta"])[unique], rtol=1e-9, atol=1e-11)
    if "k" in params:
        assert sorted(backend.to_host(model.center_indices_)) == expected["centers"]
        assert by_first_appearance(backend.to_host(model.labels_)) == expected["labels"]
        assert np.flatnonzero(backend.to_host(model.halo_)).tolist() == expected["halo"]


@pytest.mark.parametrize("case", datasets.reference_cases("density_peaks"))
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_fit_matches_r_in_single_precision(fast_backend, case):
    X, _ = datasets.reference_data(case)
    params, expected = case["params"], case["expected"]
    model = DensityPeaks(params.get("k"), density=params["kernel"], cutoff=params["dc"])
    model.fit(fast_backend.asarray(X.astype(np.float32)))
    # Rounding the input to float32 moves the data itself; the reference values hold to 1e-3 under that.
    assert_allclose(fast_backend.to_host(model.rho_), expected["rho"], rtol=1e-3)
    if "k" in params and "labels" not in case["precision_dependent"]:
        assert by_first_appearance(fast_backend.to_host(model.labels_)) == expected["labels"]


def test_worked_gaussian_densities(backend):
    model = DensityPeaks(percent=20).fit(backend.asarray(SEVEN_POINTS))
    assert model.cutoff_ == pytest.approx(1.513275, abs=5e-7)
    rho = [0.768859, 1.240162, 1.154236, 0.918708, 0.674512, 0.379125, 0.096357]
    assert backend.to_host(model.rho_) == pytest.approx(rho, abs=5e-7)


def test_worked_oas_densities(backend):
    model = DensityPeaks(density="oas", n_neighbors=4).fit(backend.asarray(SEVEN_POINTS))
    rho = [1.996654, 3.223691, 5.260599, 5.303316, 4.954613, 3.220167, 1.394258]
    assert backend.to_host(model.rho_) == pytest.approx(rho, abs=5e-7)
    assert_array_equal(backend.to_host(model.parent_), [1, 2, 3, -1, 3, 4, 5])
    assert backend.to_host(model.delta_)[3] == pytest.approx(5.503635, abs=5e-7)


def test_worked_centers_and_halo_of_aggregation(backend):
    model = DensityPeaks(7, density="gaussian", halo=True).fit(backend.asarray(datasets.labelled("aggregation")[0]))
    assert model.cutoff_ == pytest.approx(1.8601075, abs=5e-8)
    assert_array_equal(backend.to_host(model.center_indices_), [319, 613, 59, 723, 768, 190, 555])
    assert backend.to_host(model.halo_).sum() == 85


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_accuracy_of_the_gaussian_density(fast_backend, name):
    percent, expected = GAUSSIAN[name]
    assert fit_labelled(fast_backend, name, percent=percent)[1] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(("name", "accuracy"), [("flame", 0.787), ("jain", 0.861)])
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_accuracy_of_the_gaussian_density_at_the_default_percent(fast_backend, name, accuracy):
    assert fit_labelled(fast_backend, name)[1][0] == pytest.approx(accuracy, abs=0.005)


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_automatic_count_of_the_gaussian_density(fast_backend, name):
    assert fit_labelled(fast_backend, name)[0].n_clusters_ == AUTOMATIC_COUNTS["gaussian"][name]


@pytest.mark.parametrize("name", OAS_WITH_FRACTION)
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_accuracy_of_the_oas_density_with_a_fraction_of_the_rows(fast_backend, name):
    fraction, expected = OAS_WITH_FRACTION[name]
    _, scores = fit_labelled(fast_backend, name, density="oas", n_neighbors=fraction)
    assert scores == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("name", OAS_WITH_DEFAULTS)
@pytest.mark.needs_card("some of the sets have thousands of rows")
def test_accuracy_and_automatic_count_of_the_oas_density_with_defaults(fast_backend, name):
    model, scores = fit_labelled(fast_backend, name, density="oas")
    assert scores == pytest.approx(OAS_WITH_DEFAULTS[name], abs=0.005)
    assert model.n_clusters_ == AUTOMATIC_COUNTS["oas"][name]
