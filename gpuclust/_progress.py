"""One progress line per public call.

Working code never draws. It opens a ``stage`` that can tell how far it is, and a thread asks a few times a second. So
the clock runs during compiled code, and the cost does not depend on how many steps there are.
"""

from __future__ import annotations

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from gpuclust._config import current

T = TypeVar("T")

TICK = 0.25
"""The seconds between two drawings."""
LONG_CALL = 2.0
"""After this many seconds a line appears without being asked for, and one that was asked for stays on the screen."""


class _Stage(NamedTuple):
    what: str
    done: Callable[[], float] | None
    total: float | None
    started: float

    def share(self) -> float:
        return min(self.done() / self.total, 1.0) if self.done and self.total else 0.0

    def __str__(self) -> str:
        if self.done is None:
            return self.what
        return f"{self.what} {self.share():.0%}" if self.total else f"{self.what} {self.done():,}"


class _Bar(tqdm):
    monitor_interval = 0  # Otherwise tqdm starts a thread of its own, which outlives the call.


class _Line:
    """The bar follows the outermost open stage that has a total. The other stages are given in words."""

    def __init__(self, *, was_asked_for: bool) -> None:
        self.was_asked_for = was_asked_for
        self.started = time.monotonic()
        self.stages: list[_Stage] = []
        self.is_over = threading.Event()
        self._bar = self._new_bar() if was_asked_for else None

    def _new_bar(self) -> _Bar:
        return _Bar(desc="working", total=1, bar_format="{desc}: {percentage:3.0f}%|{bar}|", dynamic_ncols=True)

    def keep_drawing(self) -> None:
        if self._bar is None:
            if self.is_over.wait(LONG_CALL):
                return
            self._bar = self._new_bar()
            self._describe_stages()
        while not self.is_over.wait(TICK):
            self._describe_stages()

    def _describe_stages(self) -> None:
        stages = self.stages.copy()
        lead = next((stage for stage in stages if stage.total), None)
        if lead is None:
            self._draw(list(map(str, stages)) or ["working"], 0.0, [])
            return
        place = stages.index(lead)
        notes = list(map(str, stages[place + 1 :]))
        share = lead.share()
        if share:
            seconds_left = (time.monotonic() - lead.started) * (1 - share) / share
            notes.insert(0, f"{tqdm.format_interval(seconds_left)} left")
        self._draw([*map(str, stages[:place]), lead.what], share, notes)

    def _draw(self, names: list[str], share: float, notes: list[str]) -> None:
        assert self._bar is not None
        elapsed = tqdm.format_interval(time.monotonic() - self.started)
        self._bar.n = share
        self._bar.set_description_str(", ".join(names), refresh=False)
        self._bar.bar_format = "{desc}: {percentage:3.0f}%|{bar}| " + ", ".join([elapsed, *notes])
        self._bar.refresh()

    def close(self, *, finished: bool) -> None:
        if self._bar is None:
            return
        if finished:
            self._draw(["done"], 1, [])
        self._bar.leave = self.was_asked_for and time.monotonic() - self.started >= LONG_CALL
        self._bar.close()


_line: ContextVar[_Line | None] = ContextVar("gpuclust_progress", default=None)


def _is_watched() -> bool:
    """Says whether this call writes to a terminal or a notebook. The lines of threads and workers would be jumbled."""
    if threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process() is not None:
        return False
    stream = sys.stderr
    is_notebook = type(stream).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(stream, "isatty") and not stream.closed and stream.isatty())


@contextmanager
def showing(verbose: object = False) -> Iterator[None]:
    """Goes around a public call. A call inside another one shares its line."""
    setting = current().progress
    is_asked_for = bool(verbose or setting)
    if _line.get() is not None or not (is_asked_for or (setting is None and _is_watched())):
        yield
        return
    line = _Line(was_asked_for=is_asked_for)
    painter = threading.Thread(target=line.keep_drawing, name="gpuclust progress", daemon=True)
    token = _line.set(line)
    finished = False
    try:
        painter.start()
        yield
        finished = True
    finally:
        _line.reset(token)
        line.is_over.set()
        if painter.is_alive():
            painter.join()
        line.close(finished=finished)


@contextmanager
def stage(what: str, done: Callable[[], float] | None = None, total: float | None = None) -> Iterator[None]:
    """Goes around a part of the work. Another thread calls ``done``, which must only read the host's memory."""
    line = _line.get()
    if line is None:
        yield
        return
    entry = _Stage(what, done, total, time.monotonic())
    line.stages.append(entry)
    try:
        yield
    finally:
        line.stages.remove(entry)


def each(steps: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    """Yields the steps, as a stage if there are several of them."""
    total = length_hint(steps) if total is None else total
    done = 0
    if total <= 1:
        yield from steps
        return
    with stage(what, lambda: done, total):
        for step in steps:
            yield step
            done += 1


def mapped(run: Callable[..., object], function: Callable[[T], object], steps: Iterable[T], what: str) -> None:
    """Calls ``run(function, steps)``, which may use threads, as a stage."""
    steps = list(steps)
    done: list[object] = []
    with stage(what, done.__len__, len(steps)):
        run(lambda step: done.append(function(step)), steps)


def say(text: str) -> None:
    """Prints a line above the bar."""
    _Bar.write(text)
