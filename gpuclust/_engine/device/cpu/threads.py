"""The one scheduler of work on threads. No thread outlives the call that started it, which keeps ``fork`` safe."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from queue import SimpleQueue
from typing import Any, Self

from gpuclust._config import n_threads

INLINE_WORK = 2**23
"""Below this much work, in pairs times the cost of a pair, starting threads costs more than it saves."""
BRIEF_WORK = 2**32
"""The caller takes part in a step of less work than this. In a longer step it only waits, so that Ctrl-C reaches it."""
RANGE_VALUES = 2**19
"""``in_ranges`` cuts a table into ranges of this many values."""

Job = Callable[[], object]


class Team:
    """Helper threads that stay for a ``with`` block, because a step can be shorter than starting a thread.

    ``stop`` must make the running jobs return soon. It is called when the block ends, also by an error or by Ctrl-C.
    The standard library's executor cannot serve here: it refuses work once the main thread has ended.
    """

    def __init__(self, stop: Callable[[], object] = lambda: None) -> None:
        self._stop = stop
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[tuple[contextvars.Context, Job] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            if thread.is_alive():  # Ctrl-C may have cut its start short. It then has no job, and ends by itself.
                thread.join()

    def run(self, jobs: Sequence[Job], *, join_in: bool) -> None:
        """Runs the jobs at the same time, each on a thread of its own, and returns when all are done.

        A caller that joins in runs the first job. That saves a thread, but Ctrl-C then waits for compiled code.
        """
        for_helpers = jobs[1:] if join_in else jobs
        while len(self._threads) < len(for_helpers):
            self._threads.append(threading.Thread(target=self._serve, name="gpuclust", daemon=True))
            self._threads[-1].start()
        for job in for_helpers:
            self._jobs.put((contextvars.copy_context(), job))
        if join_in:
            jobs[0]()
        for _ in for_helpers:
            error = self._outcomes.get()
            if error is not None:
                raise error

    def _serve(self) -> None:
        for context, job in iter(self._jobs.get, None):
            try:
                context.run(job)
            except BaseException as error:
                self._outcomes.put(error)
            else:
                self._outcomes.put(None)


def on_threads(work: Job, count: int, stop: Callable[[], object], *, join_in: bool) -> None:
    """Calls ``work`` on ``count`` threads. They draw on one supply of tasks until it is empty. ``stop`` empties it."""
    with Team(stop) as team:
        team.run([work] * count, join_in=join_in)


def uninterrupted(function: Callable[[], Any]) -> Any:
    """Calls the function on another thread, where Ctrl-C cannot break into it. Ctrl-C takes effect afterwards."""
    results = []
    with Team() as team:
        team.run([lambda: results.append(function())], join_in=False)
    return results[0]


def mapped(function: Callable[[Any], Any], pieces: Iterable[Any], team: Team | None = None) -> list[Any]:
    """Returns ``function(piece)`` for every piece, computed on all threads. A ``team`` saves starting new ones."""
    waiting = deque(enumerate(pieces))
    count = min(len(waiting), n_threads())
    if count <= 1:
        return [function(piece) for _, piece in waiting]
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        try:
            while True:
                try:
                    place, piece = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(piece)
        finally:
            waiting.clear()  # An error on one thread ends the others too.

    if team is None:
        on_threads(work, count, waiting.clear, join_in=True)
    else:
        team.run([work] * count, join_in=True)
    return results


def in_ranges(function: Callable[[int, int], Any], n_rows: int, width: int) -> list[Any]:
    """Returns ``function(begin, end)`` for ranges of rows. The ranges do not depend on the number of threads."""
    step = max(RANGE_VALUES // width, 1)
    ranges = [(begin, min(begin + step, n_rows)) for begin in range(0, n_rows, step)]
    if len(ranges) <= 4:  # So few are over before a thread has started.
        return [function(*bounds) for bounds in ranges]
    return mapped(lambda bounds: function(*bounds), ranges)
