"""Heavy work on the workers of a Dask cluster, while the ``client`` setting holds one.

The caller's process still runs the algorithm. A *round* is one sweep (``sweeps``) or one table of independent lines
(``lines``). ``sharing`` decides whether it leaves, and cuts it into *pieces*. ``cluster`` gets the pieces computed, and
``outputs`` merges them. A worker gets each table of the ``ledger`` once a call, and one of the ``letters`` each round.

``sweeps``, ``cluster`` and ``letters`` need Dask, and are imported only when there is a client.
"""
