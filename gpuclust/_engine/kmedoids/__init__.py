"""The engine's part of k-medoids: a set of medoids, and the price of each change to it.

``medoids.py`` prices a few candidates exactly. ``prices.py`` narrows all candidates down to those few, with the sums
of ``table.py``. Those carry rounding and only shortlist, so no decision depends on the device or on the tiles.
The choice of steps is sequential, so it is made on the host.
"""
