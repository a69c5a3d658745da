"""A Dask cluster of worker processes on this machine, and a record of what passes through it. The tests use both."""

from contextlib import contextmanager
from typing import NamedTuple

import distributed


@contextmanager
def local_client(n_workers, cluster=distributed.LocalCluster, **options):
    """One thread each, on the loopback address and without a dashboard."""
    web = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        cluster(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", **web, **options) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


class Piece(NamedTuple):
    worker: str
    letter: tuple[str, int]  # the key and size of what the worker was sent for this round
    tables: dict[str, int]  # the same of what it was sent for the whole call


class Traffic(distributed.SchedulerPlugin):
    """The scheduler's view of the pieces of work inside a ``with`` block. ``on_start`` is called with each."""

    name = "traffic"

    def __init__(self, client, on_start=lambda piece: None):
        self.scheduler, self.on_start = client.cluster.scheduler, on_start
        self.pieces, self.returned = [], []

    def __enter__(self):
        self.scheduler.add_plugin(self)
        return self

    def __exit__(self, *_):
        self.scheduler.remove_plugin(self.name)

    def transition(self, key, start, finish, *args, **kwargs):
        if not str(key).startswith("gpuclust_piece"):
            return
        task = self.scheduler.tasks[key]
        if finish == "memory":
            self.returned.append(task.nbytes)
        elif finish == "processing":
            tables = {data.key: data.nbytes for data in task.dependencies}
            letter = next(name for name in tables if name.startswith("Letter"))
            self.pieces.append(Piece(task.processing_on.address, (letter, tables.pop(letter)), tables))
            self.on_start(self.pieces[-1])

    def letters(self, worker):
        """The size of each round's."""
        return list(dict(piece.letter for piece in self.pieces if piece.worker == worker).values())

    def tables(self, worker):
        found = {key: size for piece in self.pieces if piece.worker == worker for key, size in piece.tables.items()}
        return list(found.values())
