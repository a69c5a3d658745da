"""Fixtures that lead small inputs along the ways that only large ones take by themselves."""

import pytest

import gpuclust
from gpuclust._engine.linkage import cost_model
from gpuclust.hierarchy import linkage

SMALL_TABLE = 3 * 2**14  # about 60 clusters
FREE_ROUNDS = cost_model.CPU_COSTS._replace(
    round_seconds=0, slot_seconds=0, pair_seconds=0, few_clusters=1, bounded_features=999
)
# For each route: the cost model that leads to it, and whether sweeps prune.
ROUTES = {
    "rounds": (FREE_ROUNDS, False),
    "pruned rounds": (FREE_ROUNDS, True),
    "rounds over members": (FREE_ROUNDS._replace(bounded_features=0, table_bytes=SMALL_TABLE), False),
    "in turn": (FREE_ROUNDS._replace(round_seconds=1e9, few_clusters=20, table_bytes=SMALL_TABLE), True),
    "table": (FREE_ROUNDS._replace(few_clusters=10**6), False),
}


@pytest.fixture(params=ROUTES)
def route(request):
    """Every route, unless the test names its own."""
    return request.param


@pytest.fixture
def along(engine_backend, routes):
    """``along(route, X, method, ...)`` gives the linkage matrix on the host. ``changes`` alters the route's costs."""
    routes.hold_linkage_to_its_budget()

    def run(route, X, *args, memory=None, changes=None, **options):
        route_costs, pruned = ROUTES[route]
        route_costs = route_costs._replace(**changes or {})
        routes.set_linkage_costs(route_costs._replace(dear_table_bytes=route_costs.table_bytes))
        routes.prune(pruned)
        with gpuclust.config_context(memory=memory):
            return engine_backend.to_host(linkage(engine_backend.asarray(X), *args, **options))

    return run


@pytest.fixture
def small_matrices(routes):
    routes.split_on_small_matrices()


@pytest.fixture
def watch(monkeypatch):
    """``watch(module, name, note)`` returns a list that gets ``note(*arguments)`` after each call of that function."""

    def start(owner, name, note=lambda *_: None):
        notes, function = [], getattr(owner, name)

        def watched(*args, **kwargs):
            result = function(*args, **kwargs)
            notes.append(note(*args, **kwargs))
            return result

        monkeypatch.setattr(owner, name, watched)
        return notes

    return start
