"""KL divergence between uncertain objects."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, arrays_for, check_flag, check_number, in_callers_type
from gpuclust._input.divergence import Settings, compare_both_ways, learn_and_compare
from gpuclust.uncertain._objects import UncertainObjects, as_objects, comparable


class Divergences(NamedTuple):
    matrix: Any  # (n, m), on the call's device: KL(row || column)
    constants: np.ndarray  # what was learned from all the objects together, as one small host array
    error: float  # the measured median error of the approximation; 0.0 if exact


@in_callers_type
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
    """The matrix of KL(objects[i] || others[j]), in nats: finite, not negative, and not symmetric.

    A continuous object stands for a Gaussian kernel density estimate with Silverman's bandwidths, and a discrete one
    for the frequencies of its values. Shifting or rescaling a feature changes nothing.

    Parameters
    ----------
    objects : UncertainObjects, array of shape (n, s, d), or list of n arrays of shape (s_i, d)
        An array or a list is continuous and unweighted.
    others : the same, with m objects, optional
        By default ``objects`` themselves, and then the diagonal is exactly zero. Otherwise the result is a block of
        the matrix of both sets together.
    smoothing : float, optional
        The share of each distribution that is spread widely, so that no outlier dominates. Continuous objects give it
        to a Cauchy tail: from 0 to below 1, by default 1e-6. Discrete ones give it to all values alike: above 0 and
        below 1, by default 0.1.
    leave_one_out : bool
        Whether a sample is left out when its own object's density is estimated at it. This removes a bias between
        like objects, many of which then lie at exactly zero. It has no effect on discrete objects.
    approximate : bool
        Whether to evaluate the densities on a grid, which is much quicker for many objects. It serves up to 4
        features and needs a positive ``smoothing``. The grid is refined until its measured error is at most 2%, or 5%
        for the finest. The result is exact where that is quicker than refining, where no grid serves (with a warning),
        and for discrete objects.
    return_error : bool
        Whether to return that error too.
    n_jobs : int, optional
        CPU threads; by default all.

    Returns
    -------
    matrix : array of shape (n, m)
        On the samples' device; float32 for float32 samples and float64 otherwise.
    error : float
        Only with ``return_error``. The median of ``|approximate - exact| / max(exact, 0.1)`` among up to 32 evenly
        spaced objects of each set, symmetrised if there is one set; 0.0 for an exact matrix.

    Raises
    ------
    MemoryError
        At once, if the result cannot fit.

    Examples
    --------
    >>> from gpuclust.uncertain import kl_divergence
    >>> kl_divergence([[0, 1, 2], [1, 3, 5, 7]]).round(3).tolist()
    [[0.0, 0.438], [5.612, 0.0]]
    """
    return_error = check_flag("return_error", return_error)
    rows, columns = as_objects(objects), None if others is None else as_objects(others)
    with arrays_for(rows.samples, (columns or rows).samples, n_jobs=n_jobs) as arrays:
        found = divergences(
            arrays, rows, columns, smoothing=smoothing, leave_one_out=leave_one_out, approximate=approximate
        )
    return (found.matrix, found.error) if return_error else found.matrix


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
    settings = _read_settings(objects.discrete, smoothing, leave_one_out)
    if check_flag("approximate", approximate) and settings.smoothing == 0:
        raise ValueError("approximate=True needs a positive smoothing; got 0.")
    if others is not None:
        objects = comparable(objects, others, "objects", "the others")
    rows, columns = objects._clouds(arrays), None if others is None else others._clouds(arrays)
    matrix, constants, error = learn_and_compare(arrays.backend, rows, columns, settings, approximate)
    return Divergences(arrays.backend.leave(matrix), constants, error)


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

    ``fitted`` may be any subset of the objects that gave the constants, and ``new`` is ``comparable`` with it. Row i
    depends on no other new object.
    """
    settings = _read_settings(fitted.discrete, smoothing, leave_one_out)
    both = compare_both_ways(arrays.backend, new._clouds(arrays), fitted._clouds(arrays), settings, constants)
    return arrays.backend.leave(both[0]), arrays.backend.leave(both[1])


def _read_settings(discrete: bool, smoothing: Any, leave_one_out: Any) -> Settings:
    share = check_number("smoothing", (0.1 if discrete else 1e-6) if smoothing is None else smoothing)
    if not 0 <= share < 1 or (discrete and share == 0):
        bounds = "above 0 and below 1 for discrete" if discrete else "at least 0 and below 1 for continuous"
        raise ValueError(f"smoothing must be {bounds} objects; got {smoothing!r}.")
    return Settings(discrete, share, check_flag("leave_one_out", leave_one_out))
