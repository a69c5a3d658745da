"""The Dask clusters of the benchmark: worker processes of one thread each, on this machine."""

import atexit
import os
from functools import cache
from itertools import cycle

import distributed
import psutil


@cache
def local_client(n_workers, is_gpu=False, memory_limit=0):
    """It lasts as long as the process, so that no timing includes its start. There is no dashboard."""
    start = distributed.LocalCluster
    if is_gpu:
        from dask_cuda import LocalCUDACluster as start
    web = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = start(n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", memory_limit=memory_limit, **web)
    atexit.register(cluster.close)
    client = distributed.Client(cluster, set_as_default=False)
    atexit.register(client.close)
    if hasattr(os, "sched_setaffinity") and not is_gpu:  # A busy machine may otherwise leave two on one core.
        for pid, core in zip(client.run(os.getpid).values(), cycle(sorted(os.sched_getaffinity(0)))):
            for thread in psutil.Process(pid).threads():
                os.sched_setaffinity(thread.id, {core})
    return client
