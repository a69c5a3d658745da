"""How models and results are pickled, so that every later release opens them.

A pickle holds the public name of its class, the number of its format, and NumPy arrays. It therefore opens without a
GPU, PyTorch or JAX, and wherever the class has moved within the package.
"""

from __future__ import annotations

import pickle
import pkgutil
from typing import Any

from gpuclust._input import on_host
from gpuclust._version import __version__

FORMAT = 2
"""The format that this release writes. Pickles of format 1 carry no number."""


class Stored:
    """The base of every class whose instances users pickle."""

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        package, is_private, _ = cls.__module__.partition("._")
        if is_private and package.partition(".")[0] == __package__:
            return restore, (f"{package}:{cls.__qualname__}", FORMAT), self.__getstate__()
        return restore, (cls, FORMAT), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return _on_host(self._state_to_store()) | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        format = state.pop("_format", 1)
        _check_format(type(self).__name__, format)
        vars(self).update(state)
        if format < FORMAT:
            self._migrate(format)

    def _state_to_store(self) -> dict[str, Any]:
        return vars(self)

    def _migrate(self, format: int) -> None:
        """Brings the attributes that were just loaded from an older format up to the current one."""


def restore(cls: type | str, format: int) -> Any:
    """Returns an empty instance for ``pickle`` to fill. Pickles name this function, so it must never move."""
    _check_format(cls.rpartition(":")[2] if isinstance(cls, str) else cls.__name__, format)
    return object.__new__(pkgutil.resolve_name(cls) if isinstance(cls, str) else cls)


def _check_format(class_name: str, format: int) -> None:
    if format > FORMAT:
        raise pickle.UnpicklingError(
            f"This {class_name} was saved in format {format} by a later release of gpuclust, and version "
            f"{__version__} reads formats up to {FORMAT}. Upgrade gpuclust to open it."
        )


def _on_host(value: Any) -> Any:
    if type(value) is dict:
        return {key: _on_host(entry) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    return on_host(value)
