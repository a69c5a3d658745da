"""Submits the pieces of a job to Dask, and runs them on its workers.

The data of a job is part of the task graph, and is not scattered. The scheduler can therefore make it again after any
worker is lost, and repeats that worker's pieces by itself.
"""

from __future__ import annotations

import hashlib
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol

import distributed
import numpy as np

from gpuclust import _progress
from gpuclust._config import config_context
from gpuclust._engine.dask import cost_model
from gpuclust._engine.dask.serialize import code_digest, from_frames, to_frames
from gpuclust._engine.device.backend import Backend

CHUNK_BYTES = 2**23
"""The most data in one task. Dask warns that a graph of more than 10 MB holds up its scheduler."""
PATIENCE_SECONDS = 60
"""How long a job waits for a cluster that has no worker, as when its only one is being restarted."""
STEP_SECONDS = 0.5
"""About how long a worker goes on with a piece after Ctrl-C or an error has ended its job."""


class Job(Protocol):
    @property
    def backend(self) -> Backend: ...

    def compute(self, spans: list[range], steps: Iterator[range]) -> Any:
        """Runs on a worker, and returns host arrays. The steps cover the spans of units a little at a time."""


class Work(NamedTuple):
    """A job, and what the client needs to share it out."""

    job: Job
    units: np.ndarray  # The rising numbers of the units that are left to run.
    strips_each: int  # See `cost_model.deal`.
    seconds: float  # The estimated time of those units on one thread.
    result_bytes: int
    merge: Callable[[list[range], Any], None]  # It gets the spans and the result of each piece once, in any order.
    what: str  # The name on the progress bar.


class Piece(NamedTuple):
    """The settings of one task."""

    spans: list[range]
    n_threads: int
    memory: int
    wanted: distributed.Event  # It is set for as long as the client waits for the job.


class Cluster:
    """One public call's use of a Dask client."""

    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self._salt = uuid.uuid4().bytes
        self._data: list[distributed.Future] = []

    def close(self) -> None:
        _release(self._data)

    def run_if_it_pays(self, work: Work) -> bool:
        """Returns whether the workers did the work. They do not if the transfers would outlast it."""
        frames = to_frames(work.job)
        n_bytes = sum(frame.nbytes for frame in frames) + work.result_bytes // 2
        if not cost_model.pays(work.job.backend, work.seconds, n_bytes):
            return False
        threads = self._threads_by_worker()
        n_workers = cost_model.worker_limit(work.seconds, n_bytes, sum(threads.values()) / len(threads))
        threads = dict(sorted(threads.items())[:n_workers])
        n_pieces = min(cost_model.piece_count(work.seconds, n_bytes, threads.values()), len(work.units))
        pieces = cost_model.deal(work.units, n_pieces, work.strips_each)
        self._run(work, self._upload(frames), [cost_model.spans_of(units) for units in pieces], threads)
        return True

    def _threads_by_worker(self) -> dict[str, int]:
        if self.client.status in ("closing", "closed"):
            raise RuntimeError("The Dask client in gpuclust's settings is closed. Set a new one, or client=None.")
        while not (threads := self.client.nthreads()):
            self.client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        return threads

    def _upload(self, frames: list[memoryview]) -> list[list[distributed.Future]]:
        """Returns the chunks of each frame as futures.

        A chunk's key is a hash of its content, and Dask sends no task whose key it holds. The chunks of the last job
        are released only afterwards, so rows that one job after another reads travel once.
        """
        n_earlier = len(self._data)
        uploaded = []
        for frame in frames:
            first = len(self._data)
            for begin in range(0, frame.nbytes, CHUNK_BYTES):
                chunk = bytes(frame[begin : begin + CHUNK_BYTES])
                digest = hashlib.sha256(self._salt)
                digest.update(chunk)
                self._data.append(self.client.submit(bytes, chunk, key=f"gpuclust_data-{digest.hexdigest()[:32]}"))
            uploaded.append(self._data[first:])
        _release(self._data, n_earlier)
        return uploaded

    def _run(self, work: Work, data: list[list[Any]], waiting: list[list[range]], threads: dict[str, int]) -> None:
        """Keeps one piece in flight for each worker.

        A piece runs on all of its worker's threads, which then share one copy of the rows and one set of outputs. The
        worker is named only as a preference, because Dask would otherwise queue every piece where the data is.
        """
        wanted = distributed.Event(client=self.client)
        ended = distributed.as_completed(loop=self.client.loop)
        running: dict[distributed.Future, tuple[list[range], str]] = {}
        n_merged = 0

        def submit(address: str) -> None:
            if waiting:
                piece = Piece(waiting.pop(), threads[address], work.job.backend.budget(), wanted)
                future = self.client.submit(
                    gpuclust_piece, code_digest(), piece, data, pure=False, workers=address, allow_other_workers=True
                )
                running[future] = piece.spans, address
                ended.add(future)

        with _progress.stage(work.what, lambda: n_merged, len(waiting)), _seceded(), ExitStack() as cleanup:
            cleanup.callback(wanted.clear)
            cleanup.callback(lambda: _release(list(running)))
            wanted.set()
            for address in threads:
                submit(address)
            for future in ended:
                spans, address = running[future]
                submit(address)  # The worker need not wait for the merge.
                work.merge(spans, future.result())
                future.release()
                del running[future]
                n_merged += 1


def _release(futures: list[distributed.Future], count: int | None = None) -> None:
    """Frees the first futures of a list at once, since a traceback could keep them alive for long."""
    for future in futures[:count]:
        future.release()
    del futures[:count]


@contextmanager
def _seceded() -> Iterator[None]:
    """Lets a caller that is itself a Dask task give up its thread while it waits, since a piece may need the thread."""
    try:
        distributed.secede()
        seceded = True
    except (ValueError, KeyError):  # The caller is no task, or has seceded already.
        seceded = False
    try:
        yield
    finally:
        if seceded:
            distributed.rejoin()


def gpuclust_piece(client_code: str, piece: Piece, data: list[list[bytes]]) -> Any:
    """The task that runs a piece on a worker. Dask's dashboard shows it under this name."""
    if client_code != code_digest():
        raise RuntimeError(
            f"The Dask worker at {distributed.get_worker().address} has other code of gpuclust ({code_digest()}) than "
            f"the client ({client_code}). Install the same one on the client, the scheduler and every worker."
        )
    job: Job = from_frames([bytearray().join(chunks) for chunks in data])
    settings = config_context(client=None, n_threads=piece.n_threads, memory=piece.memory, progress=False)
    with settings, job.backend.activated():
        return job.compute(piece.spans, _steps(job.backend, piece))


def _steps(backend: Backend, piece: Piece) -> Iterator[range]:
    """Yields the spans a little at a time. Dask cannot interrupt a task, so this asks whether it is still wanted."""
    length = 1
    last_asked = time.monotonic()
    for span in piece.spans:
        while span:
            if time.monotonic() - last_asked > STEP_SECONDS:
                if not piece.wanted.is_set():
                    raise CancelledError
                last_asked = time.monotonic()
            started = time.monotonic()
            yield span[:length]
            backend.synchronize()
            elapsed = time.monotonic() - started
            span = span[length:]
            if span:  # A step that the end of its span cut short says little about the pace.
                length = max(int(length * min(STEP_SECONDS / (elapsed + 1e-6), 8)), 1)
