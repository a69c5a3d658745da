"""The order of falling values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust._input import Arrays
from gpuclust._space.peaks import falling_order


@pytest.mark.kernels
@pytest.mark.parametrize(("n", "most_merged"), [(1, 9), (256, 256), (2049, 4096), (300, 0)])
def test_ties_go_to_the_higher_tie_break_and_then_the_lower_index(engine_backend, routes, n, most_merged):
    routes.rank_by_merging_up_to(most_merged)
    values, tie_breaks = np.random.default_rng(0).choice([-0.0, 0.0, 1e-300, 1, 2, np.inf], (2, n))
    arrays, move = Arrays(engine_backend.engine), engine_backend.asarray
    found = falling_order(arrays, move(values))
    assert_array_equal(engine_backend.to_host(found), np.argsort(-values, kind="stable"))
    found = falling_order(arrays, move(values), move(tie_breaks), 30)
    assert_array_equal(engine_backend.to_host(found), np.lexsort((-tie_breaks, -values))[:30])
