"""The engine: reductions over pairs of items, computed tile by tile and thrown away.

``metrics`` and ``contract`` declare the structs that both back ends implement. ``sweep`` turns two sets of
``Items`` into tasks, and the modules named after reductions drive it, once for both back ends, on NumPy or CuPy
arrays. ``cpu`` and ``cuda`` hold what has to exist twice.
"""
