import numpy as np
import pytest

from gpuclust._engine.uncertain import kl_grid


@pytest.fixture
def always_a_grid(monkeypatch):
    """Makes ``approximate=True`` use a grid even for so few samples that the exact route would be quicker."""
    monkeypatch.setattr(kl_grid, "GREATEST_COST", np.finfo(np.float32).max.item())
