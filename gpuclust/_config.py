"""Process-wide settings, and overrides that last for one ``with`` block in one thread."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral, Real
from typing import Any

import joblib


@dataclasses.dataclass(frozen=True)
class Config:
    n_threads: int | None = None
    memory: int | None = None
    progress: bool = False
    client: Any = None


MIN_MEMORY = 2**16

_defaults = Config()
_overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("gpuclust_overrides", default=())


def current() -> Config:
    """The settings in force in this thread."""
    overrides = _overrides.get()
    return dataclasses.replace(_defaults, **dict(overrides)) if overrides else _defaults


def _forget_client() -> None:
    """A client's threads do not survive a fork, so the child would wait for them for ever."""
    set_config(client=None)
    _overrides.set(tuple(entry for entry in _overrides.get() if entry[0] != "client"))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_client)


@cache
def n_cores() -> int:
    """The cores that affinity and container limits leave to this process."""
    return joblib.cpu_count()


def n_threads() -> int:
    return current().n_threads or n_cores()


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    known = [field.name for field in dataclasses.fields(Config)]
    for name in settings.keys() - known:
        raise ValueError(f"{name!r} is not a setting; the settings are {', '.join(known)}.")
    n_threads, memory = settings.get("n_threads"), settings.get("memory")
    if n_threads is not None and not (isinstance(n_threads, Integral) and int(n_threads) >= 1):
        raise ValueError(f"n_threads must be a positive integer, or None for all cores; got {n_threads!r}.")
    if memory is not None and not (isinstance(memory, Real) and MIN_MEMORY <= float(memory) < float("inf")):
        raise ValueError(f"memory is in bytes and must be at least {MIN_MEMORY}, or None; got {memory!r}.")
    if settings.get("progress") not in (None, False, True):
        raise ValueError(f"progress must be True or False; got {settings['progress']!r}.")
    client, distributed = settings.get("client"), sys.modules.get("distributed")
    if client is not None and not (distributed and isinstance(client, distributed.Client) and not client.asynchronous):
        raise ValueError(f"client must be a dask.distributed.Client that is not asynchronous, or None; got {client!r}.")
    return {name: value if value is None or name == "client" else int(value) for name, value in settings.items()}


def set_config(**settings: Any) -> None:
    """Change settings for the whole process. Settings that are not named stay as they are.

    Parameters
    ----------
    n_threads : int or None
        CPU threads. None, the default, uses every core this process may run on. Results do not depend on it.
    memory : int or None
        Budget in bytes for work space beyond the input, the result and a few copies of each. None, the default,
        is an eighth of the device's memory. A smaller budget is slower and changes nothing but rounding.
    progress : bool
        Show a progress bar on standard error during every call. The default is False.
    client : dask.distributed.Client or None
        Spread heavy work over this client's workers. None, the default, keeps it in this process.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.set_config(n_threads=1)
    >>> gpuclust.set_config(n_threads=None)
    """
    global _defaults
    _defaults = dataclasses.replace(_defaults, **_checked(settings))


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change the settings of :func:`set_config` inside a ``with`` block, for the current thread only.

    Examples
    --------
    >>> import gpuclust
    >>> with gpuclust.config_context(n_threads=2, memory=256 * 2**20):
    ...     gpuclust.metrics.silhouette_score([[0], [0], [4], [4]], [0, 0, 1, 1])
    1.0
    """
    token = _overrides.set((*_overrides.get(), *_checked(settings).items()))
    try:
        yield
    finally:
        _overrides.reset(token)
