"""Hypothesis strategies that tests of several features draw from."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays


def integers(shape, low, high):
    return arrays(np.int64, shape, elements=st.integers(low, high), fill=st.nothing())


@st.composite
def tables(draw):
    """Small whole numbers, whose squared distances are exact in either precision; not all rows are equal."""
    X = draw(integers((draw(st.integers(4, 40)), draw(st.integers(1, 3))), -6, 6))
    assume(np.ptp(X, axis=0).any())
    return X.astype(draw(st.sampled_from([np.float32, np.float64])))
