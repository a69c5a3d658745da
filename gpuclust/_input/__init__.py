"""The input layer: any accepted input and a metric become a ``Space``, which is all that algorithms see."""

from gpuclust._input.arrays import Arrays, arrays_for, arrays_holding, on_host
from gpuclust._input.calls import public_call
from gpuclust._input.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_radius,
    read_random_state,
    warn,
)
from gpuclust._input.metrics import canonical_name
from gpuclust._input.names import matched_to_columns
from gpuclust._input.source import Source
from gpuclust._input.vectors import Labels, read_labels, read_weights

__all__ = [
    "Arrays",
    "Labels",
    "Source",
    "arrays_for",
    "arrays_holding",
    "canonical_name",
    "check_choice",
    "check_flag",
    "check_integer",
    "check_number",
    "check_radius",
    "matched_to_columns",
    "on_host",
    "public_call",
    "read_labels",
    "read_random_state",
    "read_weights",
    "warn",
]
