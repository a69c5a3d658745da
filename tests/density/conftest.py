import pytest


@pytest.fixture
def set_pruning(monkeypatch):
    """Returns a function that makes a back end use its box tree, or not, whatever the size of the input."""

    def set_for(backend, is_pruned):
        monkeypatch.setattr(type(backend.engine), "ordering_pays", lambda *_: bool(is_pruned))
        monkeypatch.setattr("gpuclust._engine.reductions.spanning.PROBE_STEP", 4)

    return set_for
