"""One progress line per public call.

Working code never draws. It opens a ``stage`` that can tell how far it is, and a thread asks a few times a second. So
the clock runs during compiled code, and the cost does not depend on how many steps there are.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import NamedTuple, TypeVar

from gpuclust._config import current

T = TypeVar("T")

TICK = 0.25
"""Seconds between two drawings."""
MEMORABLE = 2.0
"""The line of a call that took this many seconds stays on the screen."""


class _Stage(NamedTuple):
    what: str
    done: Callable[[], float]
    total: float | None
    started: float

    def share(self) -> float:
        return min(self.done() / self.total, 1.0) if self.total else 0.0

    def __str__(self) -> str:
        return f"{self.what} {self.share():.0%}" if self.total else f"{self.what} {self.done():,}"


class _Line:
    """The bar follows the outermost open stage that has a total. The other stages are given in words."""

    def __init__(self) -> None:
        from tqdm.auto import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        self.bar = tqdm(desc="working", total=1, bar_format=layout, dynamic_ncols=True)
        self.stages: list[_Stage] = []
        self.over = threading.Event()

    def run(self) -> None:
        while not self.over.wait(TICK):
            stages = self.stages.copy()
            place = next((place for place, stage in enumerate(stages) if stage.total), len(stages))
            names, notes, share = list(map(str, stages[:place])), list(map(str, stages[place + 1 :])), 0.0
            if place < len(stages):
                lead = stages[place]
                names.append(lead.what)
                if share := lead.share():
                    left = (time.monotonic() - lead.started) * (1 - share) / share
                    notes.insert(0, f"{self.bar.format_interval(left)} left")
            self._write(names or ["working"], share, notes)
            self.bar.refresh()

    def _write(self, names: list[str], share: float, notes: list[str]) -> None:
        self.bar.n = share
        self.bar.set_description_str(", ".join(names), refresh=False)
        self.bar.set_postfix_str(", ".join(notes), refresh=False)

    def close(self, *, finished: bool) -> None:
        if finished:
            self._write(["done"], 1, [])
        self.bar.leave = self.bar.format_dict["elapsed"] >= MEMORABLE
        self.bar.close()


_line: ContextVar[_Line | None] = ContextVar("gpuclust_progress", default=None)


@contextmanager
def showing(verbose: object = False) -> Iterator[None]:
    """Around a public call. A call inside another one shares its line."""
    if _line.get() is not None or not (verbose or current().progress):
        yield
        return
    line, finished = _Line(), False
    token, painter = _line.set(line), threading.Thread(target=line.run, name="gpuclust progress", daemon=True)
    try:
        painter.start()
        yield
        finished = True
    finally:
        _line.reset(token)
        line.over.set()
        if painter.is_alive():
            painter.join()
        line.close(finished=finished)


@contextmanager
def stage(what: str, done: Callable[[], float], total: float | None = None) -> Iterator[None]:
    """A part of the work. Another thread calls ``done``, which must only read the host's memory."""
    if (line := _line.get()) is None:
        yield
        return
    line.stages.append(entry := _Stage(what, done, total, time.monotonic()))
    try:
        yield
    finally:
        line.stages.remove(entry)


def each(steps: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    """The steps, as a stage if there are several of them."""
    done, total = 0, length_hint(steps) if total is None else total
    if total <= 1:
        yield from steps
        return
    with stage(what, lambda: done, total):
        for step in steps:
            yield step
            done += 1


def mapped(run: Callable[..., object], function: Callable[[T], object], steps: Iterable[T], what: str) -> None:
    """``run(function, steps)``, which may use threads, as a stage."""
    steps, done = list(steps), list[object]()
    with stage(what, done.__len__, len(steps)):
        run(lambda step: done.append(function(step)), steps)


def say(text: str) -> None:
    """Prints a line above the bar."""
    from tqdm.auto import tqdm

    tqdm.write(text)
