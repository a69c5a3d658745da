"""Process-wide settings, and overrides that last for one ``with`` block in one thread."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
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
    progress: bool | None = None
    client: Any = None
    device: str | None = None


MIN_MEMORY = 2**16

_defaults = Config()
_overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("gpuclust_overrides", default=())


def current() -> Config:
    """Returns the settings in force in this thread."""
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
    """Counts the cores that affinity and container limits leave to this process."""
    return joblib.cpu_count()


def n_threads() -> int:
    return current().n_threads or n_cores()


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings as they are stored. None restores a default."""
    for name in settings:
        if name not in _READERS:
            raise ValueError(f"{name!r} is not a setting; the settings are {', '.join(_READERS)}.")
    return {name: None if value is None else _READERS[name](value) for name, value in settings.items()}


def _read_n_threads(value: Any) -> int:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"n_threads must be a positive integer, or None for all cores; got {value!r}.")
    return int(value)


def _read_memory(value: Any) -> int:
    if not (isinstance(value, Real) and MIN_MEMORY <= float(value) < math.inf):
        raise ValueError(f"memory is in bytes and must be at least {MIN_MEMORY}, or None; got {value!r}.")
    return int(float(value))


def _read_progress(value: Any) -> bool:
    if value not in (False, True):
        raise ValueError(f"progress must be True, False or None; got {value!r}.")
    return bool(value)


def _read_client(value: Any) -> Any:
    distributed = sys.modules.get("distributed")
    if not (distributed and isinstance(value, distributed.Client) and not value.asynchronous):
        raise ValueError(f"client must be a dask.distributed.Client that is not asynchronous, or None; got {value!r}.")
    return value


def _read_device(value: Any) -> str:
    """A ``torch.device`` also serves, since it prints as one of these names."""
    name = str(value).strip().lower()
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", name):
        raise ValueError(f"device must be 'cuda', a numbered card such as 'cuda:1', 'cpu' or None; got {value!r}.")
    return name


_READERS: dict[str, Callable[[Any], Any]] = {
    "n_threads": _read_n_threads,
    "memory": _read_memory,
    "progress": _read_progress,
    "client": _read_client,
    "device": _read_device,
}


def set_config(**settings: Any) -> None:
    """Change settings for the whole process. Settings that are not named stay as they are.

    Parameters
    ----------
    n_threads : int or None
        CPU threads. None, the default, uses every core this process may run on. Results do not depend on it.
    memory : int or None
        Budget in bytes for work space beyond the input, the result and a few copies of each. None, the default,
        is an eighth of the device's memory. A smaller budget is slower, and changes no label or tree.
    progress : bool or None
        Whether to show a progress bar on standard error. None, the default, shows one in a terminal or a notebook
        once a call has run for two seconds.
    client : dask.distributed.Client or None
        Spread heavy work over this client's workers. None, the default, keeps it in this process.
    device : str or None
        Where input that is on the host is computed: ``"cuda"`` for CuPy's current card, ``"cuda:1"`` for that card,
        or ``"cpu"``. Results come back as the input came. None, the default, computes where the input is, and an
        array that is on a card always stays there. A call raises ``RuntimeError`` if CuPy or the card is missing.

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
