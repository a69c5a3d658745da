"""The memory budget changes no bit of a tree, on tied data too."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust._engine.linkage import by_table, links
from gpuclust._engine.linkage.cost_model import CPU_COSTS
from gpuclust._engine.linkage.reducers import LINK_ROOT
from gpuclust._input import Arrays, Source, arrays_holding
from gpuclust.hierarchy import diana, linkage
from tests.support.datasets import grid

LEAST = 2**16


@pytest.mark.parametrize("method", ["average", "weighted", "complete"])
def test_a_table_with_missing_lines_gives_the_bits_of_the_whole_one(along, watch, route, method):
    X = grid(200, 3, 7)
    weights = np.random.default_rng(0).choice([0.3, 1, 3], len(X))
    whole = along(route, X, method, sample_weight=weights, changes={"table_bytes": 2**18})
    loads = watch(by_table, "whole_lines")
    assert_array_equal(
        along(route, X, method, sample_weight=weights, changes={"table_bytes": 2**18}, memory=LEAST), whole
    )
    assert loads or route != "table"  # The other routes leave few clusters for a table.


@pytest.mark.kernels
def test_a_link_has_the_cpus_bits_in_any_batch(engine_backend, routes):
    X = np.random.default_rng(0).normal(size=(330, 3)).astype(np.float32)
    bounds = np.cumsum([0, 1, 70, 3, 129, 64, 2, 61])
    shares = np.repeat(1 / np.diff(bounds), np.diff(bounds)).astype(np.float32)

    def members(engine, move):
        return links.Members(Source(Arrays(engine), move(X)).space().items, move(shares), bounds)

    with arrays_holding() as host:
        triangle = np.tril(links.lower_triangle(members(host.backend, np.asarray), LINK_ROOT, 7), -1)
    routes.cut_links_short()
    chosen = np.array([5, 1, 3, 0])
    lines = links.whole_lines(members(engine_backend.engine, engine_backend.asarray), chosen, LINK_ROOT, 7)
    others = np.arange(7) != chosen[:, None]
    assert_array_equal(engine_backend.to_host(lines)[others], (triangle + triangle.T)[chosen][others])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["average", "weighted", "ward"])
def test_the_tree_of_a_grid_does_not_follow_the_budget(method, dtype):
    X = grid(2600, 3, 24, dtype=dtype)  # Its 2,400 different rows take rounds, and then a table of over 4 MB.
    with gpuclust.config_context(memory=LEAST):
        found = linkage(X, method)
    assert_array_equal(found, linkage(X, method))


@pytest.mark.parametrize("kind", ["cosine", "hamming", "matrix", "sparse", "callable"])
def test_no_kind_of_input_follows_the_budget(routes, kind):
    routes.hold_linkage_to_its_budget()
    X = grid(110, 5, 3) + np.eye(5)[0]
    given, metric = {
        "matrix": (cdist(X, X), "precomputed"),
        "sparse": (scipy.sparse.csr_array(X), "euclidean"),
        "callable": (X, lambda u, v: np.abs(u - v).sum() ** 0.5),
    }.get(kind, (X, kind))
    with gpuclust.config_context(memory=LEAST):
        found = linkage(given, "average", metric)
    assert_array_equal(found, linkage(given, "average", metric))


def test_diana_does_not_follow_the_budget():
    X = grid(700, 3, 12)
    with gpuclust.config_context(memory=LEAST):
        found = diana(X)
    assert_array_equal(found, diana(X))


def test_a_table_that_does_not_fit_advises_a_lower_budget(monkeypatch, routes):
    monkeypatch.setattr("gpuclust._engine.device.cpu.memory.HostMemory.has_room", lambda *_: False)
    routes.set_linkage_costs(CPU_COSTS._replace(few_clusters=3000))
    with pytest.raises(MemoryError, match="lower memory") as caught:
        linkage(np.random.default_rng(0).normal(size=(3000, 3)), "average")
    assert "average" not in str(caught.value)
