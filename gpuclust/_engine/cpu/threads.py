"""Work on threads. A pool lasts no longer than one call, which keeps it safe after ``fork``."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gpuclust._config import n_threads

INLINE_WORK = 2**23
"""Pairs times (features + 4) below which starting threads costs more than it saves."""


class Pool(ThreadPoolExecutor):
    """Also waits for a thread whose start Ctrl-C cut short, of which the plain executor keeps no record."""

    def __init__(self, count: int) -> None:
        self._prefix = f"gpuclust {id(self):x} "
        super().__init__(count, self._prefix)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        deadline = time.monotonic() + 1  # a thread can be listed and yet never start
        while wait and (strays := [thread for thread in threading.enumerate() if thread.name.startswith(self._prefix)]):
            if strays[-1].is_alive():
                strays[-1].join()
            elif time.monotonic() > deadline:
                return
            else:
                time.sleep(0.001)


def on_threads(
    function: Callable[[Any], Any], pieces: list[Any], count: int, stop: Callable[[], None] = lambda: None
) -> list[Any]:
    """The caller only waits, so Ctrl-C reaches it. ``stop`` tells the pieces that are running to end."""
    pool = Pool(count)
    try:
        futures = [pool.submit(contextvars.copy_context().run, function, piece) for piece in pieces]
        return [future.result() for future in futures]
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


def mapped(function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
    pieces = list(pieces)
    if min(len(pieces), n_threads()) <= 1:
        return [function(piece) for piece in pieces]
    return on_threads(function, pieces, n_threads())


def in_ranges(function: Callable[[int, int], Any], n: int, width: int) -> list[Any]:
    """Calls ``function(begin, end)`` on ranges of rows that do not depend on the threads."""
    step = max(2**19 // width, 1)
    return mapped(lambda begin: function(begin, min(begin + step, n)), range(0, n, step))
