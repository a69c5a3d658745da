"""The engine: reductions over pairs of items, computed tile by tile and thrown away.

``metrics`` and ``contract`` declare the structs that both back ends implement, and ``sweep`` turns two sets of
``Items`` into tasks. ``reductions`` and ``merging`` drive it, once for both back ends, on NumPy or CuPy arrays.
``cpu`` and ``cuda`` hold what has to exist twice. ``docs/architecture.md`` maps the rest.
"""
