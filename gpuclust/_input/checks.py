"""Checks of scalar parameters, and warnings that point at the caller."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_integer(name: str, value: Any, low: int, high: float = math.inf, limit: str = "") -> int:
    """Returns the value as an ``int``. ``limit`` tells the user where the bound ``high`` comes from."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high} ({limit})"
        raise ValueError(f"{name} must be an integer {bounds}; got {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, *, above: float = -math.inf, at_least: float = -math.inf, at_most: float = math.inf
) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and above < number and at_least <= number <= at_most):
        limits = {"above": above, "of at least": at_least, "and at most": at_most}
        bounds = "".join(f" {words} {limit:g}" for words, limit in limits.items() if math.isfinite(limit))
        raise ValueError(f"{name} must be a finite number{bounds}; got {value!r}.")
    return number


def check_flag(name: str, value: Any) -> bool:
    """Returns the value as a ``bool``. The numbers 0 and 1 also serve."""
    if not (isinstance(value, Real | np.bool_) and value in (0, 1)):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def read_metric_params(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ValueError(f"metric_params must be a dict or None; got {value!r}.")
    return value or {}


def check_radius(name: str, value: Any) -> float:
    """Returns a length as a ``float``. Unlike other numbers, it may be inf."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number of at least 0, or inf; got {value!r}.")
    return float(value)


def read_random_state(random_state: Any) -> np.random.RandomState:
    if not isinstance(random_state, np.random.RandomState | None):
        check_integer("random_state", random_state, 0, 2**32 - 1, "or a RandomState, or None")
    return check_random_state(random_state)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the line of the user's program, however deep in the library the cause lies."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("gpuclust.", "contextlib")):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
