"""A cached attribute that is safe across ``fork``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """Like ``functools.cached_property``, but without a lock.

    Python 3.11's version holds one lock for all instances, and a child that is forked while another thread holds it
    waits for ever. Here two threads may both compute the value, and both get the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
