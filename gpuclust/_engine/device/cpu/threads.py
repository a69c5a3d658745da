"""Work on threads. A pool lasts no longer than one call, which keeps it safe after ``fork``."""

from __future__ import annotations

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gpuclust._config import n_threads

INLINE_WORK = 2**23
"""Pairs times (features + 4) below which starting threads costs more than it saves."""
BRIEF_WORK = 2**32
"""In a step below this the caller takes part; in a longer one it only waits, so that Ctrl-C reaches it."""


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


def on_threads(work: Callable[[], None], count: int, stop: Callable[[], None], *, join_in: bool) -> None:
    """Each thread calls ``work``, which draws on one supply of tasks until it is empty. ``stop`` empties it.

    A caller that joins in saves a thread, and starts at once; but Ctrl-C reaches it only outside compiled code.
    """
    pool = Pool(count)
    try:
        futures = [pool.submit(contextvars.copy_context().run, work) for _ in range(count - join_in)]
        if join_in:
            work()
        for future in futures:
            future.result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


def mapped(function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
    waiting = deque(enumerate(pieces))
    results: list[Any] = [None] * len(waiting)
    if (count := min(len(waiting), n_threads())) <= 1:
        return [function(piece) for _, piece in waiting]

    def work() -> None:
        try:
            while True:
                try:
                    place, piece = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(piece)
        finally:
            waiting.clear()  # an error on one thread ends the others

    on_threads(work, count, waiting.clear, join_in=True)
    return results


def in_ranges(function: Callable[[int, int], Any], n: int, width: int) -> list[Any]:
    """Calls ``function(begin, end)`` on ranges of rows that do not depend on the threads."""
    step = max(2**19 // width, 1)
    each: Any = mapped if n > 4 * step else map  # a few ranges are over before a thread has started
    return list(each(lambda begin: function(begin, min(begin + step, n)), range(0, n, step)))
