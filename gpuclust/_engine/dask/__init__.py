"""Runs heavy work on the workers of a Dask cluster, while the ``client`` setting holds one.

The caller's process still runs the algorithm. Each sweep (``sweeps``) or set of batches (``batches``) is one *job*,
which consists of numbered *units*. ``cost_model`` decides whether a job is worth sending and deals its units into
*pieces*. ``cluster`` submits each piece as a Dask task, and ``serialize`` turns the job into bytes for them.

Dask moves the data, repeats the tasks of a lost worker and passes over a paused one. ``session`` is the way in, and
imports Dask only if there is a client.
"""
