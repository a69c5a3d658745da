"""The engine's part of k-means.

``lloyd.py`` holds the loop. ``dense.py`` and ``sparse.py`` provide its rounds and the seeding, through the steps that
``structs.py`` and ``sparse_structs.py`` declare, and that ``cpu/`` and ``cuda/`` implement.
"""
