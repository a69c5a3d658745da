"""Gets the pieces of a round computed by Dask, and survives the loss of workers.

Every worker has its own copies of the data, under keys of their own. Dask's memory manager drops the replicas of a
shared key between rounds, and the loss of the last holder would then end all pieces. So a piece names its worker, and
is submitted when that is free. It runs on all of the worker's threads, which then share one set of outputs.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import distributed
import numpy as np

from gpuclust import _progress
from gpuclust._config import config_context
from gpuclust._engine.dask import cost_model as sharing
from gpuclust._engine.dask.serialize import Letter, Writer
from gpuclust._engine.dask.worker_cache import Copies, Ledger, release
from gpuclust._engine.device.backend import Backend

PATIENCE = 60
"""Seconds to wait for a worker, such as one that is being restarted."""
PAUSE = 1
"""Seconds to wait for a worker that has paused for want of memory, before going on without it."""
MAX_LOSSES = 3
"""Workers that one piece may take down."""
STEP_SECONDS = 0.5
"""About how long a worker goes on with a piece that is no longer wanted."""


class Job(Protocol):
    def compute(self, spans: list[range], steps: Iterator[range]) -> Any:
        """On a worker: runs the steps, which cover the spans of units, and returns host arrays."""


class _Piece(NamedTuple):
    spans: list[range]
    losses: int = 0


class Round:
    """``n_returned`` is the size in bytes of what all pieces return."""

    def __init__(self, ledger: Ledger, backend: Backend, job: Job, seconds: float, n_returned: int) -> None:
        self.ledger, self.client, self.backend, self.seconds = ledger, ledger.client, backend, seconds
        self._writer = Writer(job, backend, ledger)
        self._n_bytes = self._writer.n_bytes() + n_returned // 2
        self._letters: Copies = {}
        self._refusals: dict[str, Exception] = {}
        self._waiting: deque[_Piece] = deque()
        self._running: dict[Any, tuple[_Piece, str]] = {}  # by future, with the worker's address
        self._ended = distributed.as_completed(loop=self.client.loop)
        self._last_news = time.monotonic()

    def pays(self) -> bool:
        return sharing.pays(self.backend, self.seconds, self._n_bytes)

    def _workers(self) -> dict[str, int]:
        """The threads of as many as are worth using, by address; the same ones from round to round."""
        if self.client.status in ("closing", "closed"):
            raise RuntimeError("The Dask client in gpuclust's settings is closed. Set a new one, or client=None.")
        while not (usable := sorted((threads := self.client.nthreads()).keys() - self._refusals.keys())):
            if time.monotonic() > self._last_news + PATIENCE:
                refusals = "".join(f" {address} gave {error!r}." for address, error in self._refusals.items())
                raise TimeoutError(f"For {PATIENCE} s the Dask cluster has had no worker that takes data.{refusals}")
            time.sleep(0.1)
            self._refusals.clear()  # a worker that had paused may be back
        limit = sharing.worker_limit(self.seconds, self._n_bytes, sum(threads.values()) / len(threads))
        return {address: threads[address] for address in usable[:limit]}

    def run(self, units: np.ndarray, strips_each: int, merge: Callable[[list[range], Any], None], what: str) -> None:
        """Calls ``merge(spans, result)`` once for each piece, in any order."""
        workers, letter, n_merged = self._workers(), self._writer.letter(), 0
        n_pieces = min(sharing.piece_count(self.seconds, self._n_bytes, workers.values()), len(units))
        self._waiting.extend(_Piece(sharing.spans_of(piece)) for piece in sharing.deal(units, n_pieces, strips_each))
        try:
            with _progress.stage(what, lambda: n_merged, n_pieces), _making_room():
                self._feed(letter, workers)
                while n_merged < n_pieces:
                    while not self._running:
                        self._feed(letter)
                    n_merged += self._collect(next(self._ended), letter, merge)
        finally:
            while self._running:
                self._running.popitem()[0].release()
            release(self._letters)

    def _collect(self, future: Any, letter: Letter, merge: Callable[[list[range], Any], None]) -> bool:
        """Merges a piece that has ended, or else queues it again because its worker is gone."""
        (piece, address), self._last_news = self._running.pop(future), time.monotonic()
        try:
            if future.status == "finished":  # its worker need not wait for the merge
                self._feed(letter)
            merge(piece.spans, future.result())
        except (CancelledError, distributed.KilledWorker) as error:
            if piece.losses + 1 == MAX_LOSSES:
                raise RuntimeError(
                    f"{MAX_LOSSES} Dask workers were lost on the same piece of work, the last at {address}. "
                    "They may be out of memory: give them more, or fewer threads."
                ) from error
            self._waiting.append(piece._replace(losses=piece.losses + 1))
            self._feed(letter)
            return False
        finally:
            future.release()
        return True

    def _feed(self, letter: Letter, workers: dict[str, int] | None = None) -> None:
        """Submits a waiting piece for each free worker."""
        if not self._waiting:
            return
        busy, budget = {address for _, address in self._running.values()}, self.backend.budget()
        for address in workers or self._workers():
            if self._waiting and address not in busy and (data := self._data_at(address, letter)):
                piece = self._waiting[0]  # it stays there if submitting fails
                place = {"workers": [address], "allow_other_workers": True}  # a worker that retires hands its data on
                future = self.client.submit(gpuclust_piece, budget, piece.spans, *data, pure=False, **place)
                self._running[future] = self._waiting.popleft(), address
                self._ended.add(future)

    def _data_at(self, address: str, letter: Letter) -> list[Any]:
        """The futures of the letter and the tables, which are sent if need be; none if the worker takes no data."""
        held = [(self._letters, letter), *((self.ledger.tables[id(table)], table) for table in self._writer.tables)]
        try:
            for copies, value in held:
                if address not in copies or copies[address].status != "finished":
                    copies[address] = self._send(letter if value is letter else self.backend.to_host(value), address)
        except (KeyError, OSError) as error:  # it has left, died or paused
            self._refusals[address] = error
            return []
        return [copies[address] for copies, _ in held]

    def _send(self, value: Any, address: str) -> Any:
        """On a thread that Ctrl-C does not reach. Data whose ``scatter`` is interrupted has no future to free it."""
        pool = ThreadPoolExecutor(1)
        sending = pool.submit(self.client.scatter, value, workers=[address], hash=False, timeout=PAUSE)
        try:
            return sending.result()
        except KeyboardInterrupt:
            sending.add_done_callback(lambda sent: sent.exception() or sent.result().release())
            raise
        finally:
            pool.shutdown(wait=False)


@contextmanager
def _making_room() -> Iterator[None]:
    """A caller that is itself a Dask task gives up its thread while it waits, since a piece may need that thread."""
    try:
        distributed.secede()
        seceded = True
    except (ValueError, KeyError):  # it is no task, or has seceded already
        seceded = False
    try:
        yield
    finally:
        if seceded:
            distributed.rejoin()


def gpuclust_piece(budget: int, spans: list[range], letter: Letter, *tables: np.ndarray) -> Any:
    """The task, by the name that Dask's dashboard shows."""
    backend, threads = letter.backend, distributed.get_worker().state.nthreads
    with config_context(client=None, n_threads=threads, memory=budget, progress=False), backend.activated():
        return letter.open(tables).compute(spans, _steps(backend, spans))


def _steps(backend: Backend, spans: list[range]) -> Iterator[range]:
    """The spans, a little at a time. Dask cannot interrupt a task, so this one looks whether it is still wanted."""
    worker, length = distributed.get_worker(), 1
    task = worker.state.tasks[worker.get_current_task()]
    for span in spans:
        while span:
            if task.state == "cancelled":
                raise CancelledError
            started = time.monotonic()
            yield span[:length]
            backend.synchronize()
            span, elapsed = span[length:], time.monotonic() - started
            if span:
                length = max(int(length * min(STEP_SECONDS / (elapsed + 1e-6), 8)), 1)
