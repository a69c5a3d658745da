"""KL divergence between uncertain objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Arrays, arrays_for, check_flag, check_number, public_call
from gpuclust._space.uncertain import Divergences, Settings, compare_both_ways, learn_and_compare
from gpuclust.uncertain._objects import Kind, UncertainObjects, as_objects, check_alike, numbered_like, samples_on

DISCRETE_SMOOTHING = 0.1
CONTINUOUS_SMOOTHING = 1e-6


@public_call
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
        Whether to evaluate the densities on a grid, where that is quicker. It serves up to 4 features and needs a
        positive ``smoothing``. Every entry whose estimated error is over 10% is computed exactly. The error of an entry
        is ``|approximate - exact| / max(exact, 0.1)``. Discrete objects are always compared exactly.
    return_error : bool
        Whether to return the error too.
    n_jobs : int, optional
        CPU threads; by default all.

    Returns
    -------
    matrix : array of shape (n, m)
        On the samples' device; float32 for float32 samples and float64 otherwise.
    error : float
        Only with ``return_error``. The estimate of the largest error of any entry, which is at most 0.1, and 0.0 for an
        exact matrix.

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
    rows = as_objects(objects)
    columns = None if others is None else as_objects(others)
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
    """Checks the three settings, and returns the matrix of ``kl_divergence`` on the device of a call."""
    settings = _read_settings(objects.discrete, smoothing, leave_one_out)
    if check_flag("approximate", approximate) and settings.smoothing == 0:
        raise ValueError("approximate=True needs a positive smoothing; got 0.")
    if others is None:
        rows = columns = samples_on(arrays, objects)
    else:
        check_alike(Kind.of(objects), Kind.of(others), "objects", "the others")
        rows = samples_on(arrays, numbered_like(objects, others))
        columns = samples_on(arrays, others)
    found = learn_and_compare(arrays.backend, rows, columns, settings, approximate)
    return found._replace(matrix=arrays.backend.leave(found.matrix))


def divergences_to_fitted(
    arrays: Arrays,
    new: UncertainObjects,
    fitted: UncertainObjects,
    constants: np.ndarray,
    *,
    smoothing: float | None = None,
    leave_one_out: bool = True,
) -> tuple[Any, Any]:
    """Returns the exact KL(new i || fitted j) and KL(fitted j || new i), both of shape (new, fitted).

    ``fitted`` may be any subset of the objects that gave the constants, and ``new`` is ``numbered_like`` it. Row i
    depends on no other new object.
    """
    settings = _read_settings(fitted.discrete, smoothing, leave_one_out)
    backend = arrays.backend
    there, back = compare_both_ways(backend, samples_on(arrays, new), samples_on(arrays, fitted), settings, constants)
    return backend.leave(there), backend.leave(back)


def _read_settings(discrete: bool, smoothing: Any, leave_one_out: Any) -> Settings:
    default = DISCRETE_SMOOTHING if discrete else CONTINUOUS_SMOOTHING
    share = check_number("smoothing", default if smoothing is None else smoothing)
    if not 0 <= share < 1 or (discrete and share == 0):
        bounds = "above 0 and below 1 for discrete" if discrete else "at least 0 and below 1 for continuous"
        raise ValueError(f"smoothing must be {bounds} objects; got {smoothing!r}.")
    return Settings(discrete, share, check_flag("leave_one_out", leave_one_out))
