"""The approximate KL divergence: the grid, and the control of its errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust._engine.uncertain import error_control, grid, kl_grid
from gpuclust._input import arrays_for
from gpuclust.uncertain import UncertainObjects, kl_divergence
from tests.support import dense_divergence as dense
from tests.support.datasets import station_days
from tests.support.uncertain_objects import gaussian_objects, on_device


def errors(found, exact):
    return abs(found - exact) / np.maximum(exact, 0.1)


@pytest.fixture
def uncorrected(always_a_grid, monkeypatch):
    """Leaves every entry as the grid gave it. Among a few objects the probes alone would make most entries exact."""
    monkeypatch.setattr(kl_grid, "correct_entries", lambda *args, **options: 0.1)


@pytest.mark.parametrize(("d", "count", "limit"), [(1, 256, 0.001), (2, 128, 0.002), (3, 32, 0.01), (4, 18, 0.02)])
def test_the_grid_is_close(backend, uncorrected, routes, d, count, limit):
    routes.take_a_grid(count)
    objects = [x[: 50 + i] for i, x in enumerate(gaussian_objects(5, 60, d))]
    weights = [np.linspace(1, 3, len(x)) for x in objects]
    found = backend.to_host(kl_divergence(on_device(backend, objects, weights), approximate=True))
    misses = errors(found, dense.continuous(objects, weights))
    assert np.median(misses) < limit and 1e-5 < misses.max() < 30 * limit


@pytest.mark.parametrize("leave_one_out", [True, False])
def test_the_grid_is_exact_where_the_samples_are_its_nodes(engine_backend, uncorrected, leave_one_out):
    X = np.random.default_rng(0).integers(2, size=(35, 9, 3)).astype(np.float32)
    found = kl_divergence(engine_backend.asarray(X), approximate=True, leave_one_out=leave_one_out)
    assert_allclose(engine_backend.to_host(found), kl_divergence(X, leave_one_out=leave_one_out), rtol=1e-5, atol=1e-5)


def test_the_nodes_leave_few_gaussian_samples_in_wide_cells():
    values = np.random.default_rng(0).normal(size=(50_000, 1))
    with arrays_for() as arrays:
        (marginal,) = grid.marginals_of(arrays.backend, values, np.full_like(values, 0.3))
    nodes = grid.place_nodes(marginal, 32)
    cell_widths = np.diff(nodes)[np.searchsorted(nodes[1:-1], values)]
    assert np.mean(cell_widths > grid.WIDEST_CELL * 0.3) < 0.005


def test_the_shares_of_a_sample_reproduce_a_parabola():
    """The outer halves of the end cells are left out, as they have no node behind them."""
    nodes = np.array([[0, 1, 3, 4, 7.0], [-2, 0, 1, 2, 5]])
    x = np.random.default_rng(0).uniform(0.5, 3.4, (50, 2))
    with arrays_for() as arrays:
        axes = [grid.half_cells(nodes[0], 5), grid.half_cells(nodes[1], 1)]
        corners, shares = grid.shares_of(arrays.backend, axes, x, np.ones(50, np.float32))
    a, b = nodes[0, corners // 5], nodes[1, corners % 5]
    assert_allclose((shares * (a * a - 3 * b * b + a * b + 1)).sum(axis=0), x**2 @ [1, -3] + x.prod(1) + 1, atol=1e-4)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("kind", ["tight and far", "tight among the rest", "sentinel"])
def test_every_entry_is_within_the_reported_error(always_a_grid, d, kind):
    X = gaussian_objects(120, 60, d)
    if kind == "sentinel":
        X[1, 0] = -9999
    else:
        X[1:8] = X[1:8] / 10 + (60 if kind == "tight and far" else 0)
    found, error = kl_divergence(X, approximate=True, return_error=True)
    assert errors(found, kl_divergence(X)).max() <= error + 1e-4 and 0 < error <= 0.1


def test_two_sets_with_tight_objects_in_both(backend, always_a_grid):
    X = gaussian_objects(30, 20, 3)
    X[::7] = X[::7] / 10 + 60
    rows, columns = backend.asarray(X[:14]), backend.asarray(X[14:])
    found, error = kl_divergence(rows, columns, approximate=True, return_error=True)
    assert errors(backend.to_host(found), kl_divergence(X)[:14, 14:]).max() <= 0.1 and 0 < error <= 0.1


def test_the_errors_of_a_bad_row_and_a_bad_column_are_corrected(engine_backend):
    rng = np.random.default_rng(0)
    exact = rng.exponential(size=(40, 50))
    matrix = exact + 1e-4 * rng.normal(size=exact.shape)
    matrix[3] += 0.5
    matrix[:, 7] *= 2
    matrix[11, 20] += 9  # No probe need meet it, but its column is known to be unresolved.
    matrix = engine_backend.asarray(matrix)

    def exact_entries(rows, columns):
        return engine_backend.asarray(exact[rows, columns])

    is_unresolved = np.arange(50) == 20
    error = error_control.correct_entries(
        engine_backend.engine, matrix, exact_entries, is_unresolved, has_diagonal=False
    )
    assert errors(engine_backend.to_host(matrix), exact).max() <= error <= 0.1


def test_objects_that_no_grid_speeds_up_are_compared_exactly():
    X = gaussian_objects(30, 20, 4) + 300 * gaussian_objects(30, 1, 4, seed=1)
    found, error = kl_divergence(X, approximate=True, return_error=True)
    assert error == 0
    assert_array_equal(found, kl_divergence(X))


def test_every_entry_of_the_australian_stations_is_within_the_tolerance(always_a_grid):
    days = station_days("australia_2020").dropna()
    values = days[["tmax_c", "tmin_c", "prcp_mm"]].astype(np.float32)
    stations = UncertainObjects.from_table(values, days["station"], min_samples=100).take(slice(None, None, 8))
    found, error = kl_divergence(stations, approximate=True, return_error=True)
    misses = errors(found, kl_divergence(stations))
    assert np.median(misses) < 0.002 and misses.max() <= error <= 0.1
