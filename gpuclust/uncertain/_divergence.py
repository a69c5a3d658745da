"""KL divergence between uncertain objects."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._space import Arrays
from gpuclust.uncertain._objects import UncertainObjects


class Divergences(NamedTuple):
    matrix: Any  # (n, m), on the call's device: KL(row || column)
    constants: np.ndarray  # what was learned from all the objects together, as one small host array
    error: float  # the measured median error of the approximation; 0.0 if exact


def kl_divergence(
    objects: Any,
    others: Any = None,
    *,
    smoothing: float | None = None,
    leave_one_out: bool = True,
    approximate: bool = False,
    return_error: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """The matrix of KL(objects[i] || others[j]), in nats."""
    raise NotImplementedError


def divergences(
    arrays: Arrays,
    objects: UncertainObjects,
    others: UncertainObjects | None = None,
    *,
    smoothing: float | None = None,
    leave_one_out: bool = True,
    approximate: bool = False,
) -> Divergences:
    """``kl_divergence`` inside ``arrays_for(objects.samples)``. It checks the three settings."""
    raise NotImplementedError


def divergences_to_fitted(
    arrays: Arrays,
    new: UncertainObjects,
    fitted: UncertainObjects,
    constants: np.ndarray,
    *,
    smoothing: float | None = None,
    leave_one_out: bool = True,
) -> tuple[Any, Any]:
    """Exact KL(new i || fitted j) and KL(fitted j || new i), both of shape (new, fitted), under learned constants.

    ``fitted`` may be any subset of the objects that gave the constants. Row i depends on no other new object.
    """
    raise NotImplementedError
