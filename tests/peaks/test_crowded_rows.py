"""The routes for many rows in few features: Gaussian sums through a lattice, and a cut-off from thinned rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import gpuclust
from gpuclust._engine.peaks import gaussian, lattice, quantile
from gpuclust._input import Arrays, Source
from tests.support import dense
from tests.support.hard_cases import HARD_CASES, hard_case


@pytest.fixture
def through_lattice(routes, monkeypatch):
    """Takes the lattice at any size. It gives the masks of the sums that the lattice was sure of."""
    masks = []

    def recorded(*args):
        sums, is_unsure = lattice.lattice_sums(*args)
        masks.append(~is_unsure)
        return sums, is_unsure

    routes.take_the_lattice()
    monkeypatch.setattr(gaussian, "lattice_sums", recorded)
    return masks


def check_sums(device, X, width, weights):
    terms = np.exp(-(np.minimum(cdist(X, X) / width, 26) ** 2))
    np.fill_diagonal(terms, 0)
    space = Source(Arrays(device.engine), device.asarray(X), "euclidean").space()
    found = device.to_host(space.gaussian_sums(width, device.asarray(weights)))
    assert_allclose(found, terms @ weights, rtol=dense.TOLERANCE[X.dtype.type] / 3, atol=1e-270)


@pytest.mark.parametrize("engine_backend", ["numpy"], indirect=True)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_lattice_keeps_its_bound_on_hard_data(engine_backend, routes, through_lattice, d, dtype):
    routes.prune()
    for name in HARD_CASES:
        X, _, weights = hard_case(name, 900, d, dtype)
        width = {"nested": 1e-3, "tiny": float(X.std(dtype=np.float64)), "offset": 2.0}.get(name, 1.0)
        check_sums(engine_backend, X, width, np.ceil(weights + 0.5))
        assert through_lattice.pop().mean() > (0.02 if name == "unequal weights" else 0.2), name


@pytest.mark.kernels
@pytest.mark.parametrize("pruned", [True, False])
def test_rows_ever_farther_from_a_crowd_keep_their_tiny_sums(engine_backend, routes, through_lattice, pruned):
    routes.prune(pruned)
    X = np.random.default_rng(0).normal(scale=0.3, size=(520, 2))
    steps = np.arange(1, 21)
    X[:20] = steps[:, None] * np.stack([np.cos(2.4 * steps), np.sin(2.4 * steps)], axis=1)
    check_sums(engine_backend, X.astype(np.float32), 1.0, np.where(np.arange(520) < 20, 1, 1e9))
    assert engine_backend.to_host(through_lattice[0])[:3].all()


@pytest.mark.parametrize("engine_backend", ["numpy"], indirect=True)
def test_a_crowd_too_far_out_for_exact_nodes_is_summed_directly(engine_backend, through_lattice):
    X = np.random.default_rng(0).normal(size=(900, 2))
    X[:300] += 3e6
    check_sums(engine_backend, X.astype(np.float32), 1.0, np.ones(900))
    assert not through_lattice[0][:300].any()


@pytest.mark.parametrize("margin", [4.0, 0.01])
@pytest.mark.parametrize("name", ["normal", "duplicates", "unequal weights"])
def test_thinning_finds_the_exact_distance_even_if_it_misses(engine_backend, routes, name, margin):
    routes.thin_for_the_cutoff(margin)
    X, _, weights = hard_case(name, 400, 2, np.float32)
    X = np.round(X * 256)  # The squares are exact in float32.
    weights = np.ceil(weights**0.25 + 0.5)
    first, second = np.triu_indices(len(X), 1)
    distances = np.append(0, pdist(X))
    order = np.argsort(distances, kind="stable")
    up_to = np.cumsum(np.append((weights * (weights - 1) / 2).sum(), weights[first] * weights[second])[order])
    rank = int(0.4 * up_to[-1])
    space = Source(Arrays(engine_backend.engine), engine_backend.asarray(X), "euclidean").space()
    expected = np.float32(distances[order[np.searchsorted(up_to, rank)]])
    assert space.pair_distance_at(rank, engine_backend.asarray(weights)) == expected


def test_a_large_fit_takes_both_routes_and_no_setting_changes_its_bits(monkeypatch):
    sizes = []
    histogram = quantile._histogram
    monkeypatch.setattr(
        quantile, "_histogram", lambda items, *rest: sizes.append(len(items)) or histogram(items, *rest)
    )
    monkeypatch.delattr(gaussian, "_sums_of_pairs")
    X = np.random.default_rng(0).normal(size=(64_000, 2)).astype(np.float32)
    X = np.unique(X, axis=0)
    model = gpuclust.DensityPeaks(2, density="gaussian").fit(X)
    assert sizes == [len(X) // quantile.THINNING, len(X)]
    with gpuclust.config_context(n_threads=1, memory=2**22):
        assert_array_equal(gpuclust.DensityPeaks(2, density="gaussian").fit(X).rho_, model.rho_)
    rows = np.argsort(model.rho_)[np.geomspace(1, len(X), 40).astype(int) - 1]
    terms = np.exp(-(np.minimum(cdist(X[rows], X) / model.cutoff_, 26) ** 2))
    terms[np.arange(40), rows] = 0
    assert_allclose(model.rho_[rows], terms.sum(axis=1), rtol=1e-5)
