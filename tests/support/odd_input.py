"""Making unusual input, and expecting its refusal."""

import numpy as np
import pytest


def refused(argument, cause=""):
    """Expect a ValueError that names the argument and matches the cause, in either order."""
    return pytest.raises(ValueError, match=rf"(?s)(?=.*\b(?:{argument})\b)(?=.*(?i:{cause}))")


def changed(array, where, value):
    array = np.array(array, dtype=np.float64)
    array[where] = value
    return array


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array
