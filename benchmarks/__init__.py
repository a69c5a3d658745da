"""Check gpuclust, then time it against the installed peers: ``python -m benchmarks --help``.

- ``jobs/``: what is run, one module per topic. A new module there is found without being listed.
- ``inputs``: the seeded data sets. ``reference``: float64 versions to check results against.
- ``peers/``: the fastest known form of each job in other libraries, which ``requirements-*.txt`` list.
- ``harness``: jobs, targets and how a job is run. ``devices``: clocks, memory and profiles. ``report``: the table.
"""
