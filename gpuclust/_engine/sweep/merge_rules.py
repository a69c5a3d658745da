"""How the outputs of a reducer that ran on some of the rows, elsewhere, join the whole.

Each output field of a reducer is annotated with one rule. A reducer without any stays in the caller's process. No rule
rounds, so the order in which pieces arrive changes nothing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from gpuclust._engine.device.structs import Array


class Rule(ABC):
    def seed(self, array: Array) -> Array | int:
        """What a piece starts from, to be broadcast to the array's shape."""
        return 0

    @abstractmethod
    def part(self, array: Array, rows: Array, reducer: Any) -> tuple[Array, ...]:
        """What a piece that swept these rows sends back."""

    @abstractmethod
    def merge(self, array: Array, rows: Array, reducer: Any, *part: Array) -> None: ...


@dataclass(frozen=True)
class OwnRows(Rule):
    """A task writes only at its own rows, which run along ``axis``, and reads nothing there but zeros."""

    axis: int = -1

    def _at(self, array: Array, rows: Array) -> tuple[Any, ...]:
        return *[slice(None)] * (self.axis % array.ndim), rows

    def part(self, array: Array, rows: Array, reducer: Any) -> tuple[Array, ...]:
        return (array[self._at(array, rows)],)

    def merge(self, array: Array, rows: Array, reducer: Any, *part: Array) -> None:
        array[self._at(array, rows)] = part[0]


class Continued(OwnRows):
    """The same, but a task goes on from what its rows hold."""

    def seed(self, array: Array) -> Array:
        while array.ndim and bool((array == array[0]).all()):  # most are one value, or one line repeated
            array = array[0]
        return array


class AddedAtOwnRows(OwnRows):
    """A task adds integers at its own rows."""

    def merge(self, array: Array, rows: Array, reducer: Any, *part: Array) -> None:
        array[self._at(array, rows)] += part[0]


class Added(Rule):
    """A task adds integers anywhere."""

    def part(self, array: Array, rows: Array, reducer: Any) -> tuple[Array, ...]:
        (places,) = array.ravel().nonzero()
        return places, array.ravel()[places]

    def merge(self, array: Array, rows: Array, reducer: Any, *part: Array) -> None:
        array.ravel()[part[0]] += part[1]


@dataclass(frozen=True)
class Appended(Rule):
    """A list in any order, void if it overflows. Its length is an entry of an earlier, ``Added`` field."""

    field: str
    entry: int

    def part(self, array: Array, rows: Array, reducer: Any) -> tuple[Array, ...]:
        return (array[: int(getattr(reducer, self.field)[self.entry])],)

    def merge(self, array: Array, rows: Array, reducer: Any, *part: Array) -> None:
        if (end := int(getattr(reducer, self.field)[self.entry])) <= len(array):
            array[end - len(part[0]) : end] = part[0]


@cache
def _declared(reducer: type) -> dict[str, Rule]:
    hints = get_type_hints(reducer, include_extras=True).items()
    return {name: tag for name, hint in hints for tag in getattr(hint, "__metadata__", ()) if isinstance(tag, Rule)}


def rules_of(reducer: Any) -> dict[str, Rule]:
    """The outputs that this instance has, in the order of its fields."""
    return {name: rule for name, rule in _declared(reducer.__class__).items() if getattr(reducer, name) is not None}
