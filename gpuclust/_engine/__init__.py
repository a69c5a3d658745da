"""The engine: reductions over pairs of items, computed tile by tile and thrown away.

Each folder imports only from those before it. ``device`` has memory, threads and compilers, and knows no feature.
``sweep`` cuts two sets of ``Items`` into tasks and runs a reducer over them. ``sparse`` adds sparse rows as a kind of
items. ``reductions`` has the reducers and drivers that several features share. Then comes a folder for each feature.

A driver is written once for NumPy and CuPy, and what must exist twice is in a ``cpu`` or ``cuda`` module beside it.
"""
