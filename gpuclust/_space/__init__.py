"""The input layer: any accepted input and a metric become a ``Space``, which is all that algorithms see."""

from gpuclust._space.arrays import Arrays, arrays_for, on_host
from gpuclust._space.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_radius,
    read_random_state,
    warn,
)
from gpuclust._space.source import Source
from gpuclust._space.space import Space
from gpuclust._space.tensors import in_callers_type
from gpuclust._space.vectors import Labels, read_labels, read_weights

__all__ = [
    "Arrays",
    "Labels",
    "Source",
    "Space",
    "arrays_for",
    "check_choice",
    "check_flag",
    "check_integer",
    "check_number",
    "check_radius",
    "in_callers_type",
    "on_host",
    "read_labels",
    "read_random_state",
    "read_weights",
    "warn",
]
