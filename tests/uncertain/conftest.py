import pytest


@pytest.fixture
def always_a_grid(routes):
    """Makes ``approximate=True`` use a grid even for so few samples that the exact route would be quicker."""
    routes.take_a_grid()
