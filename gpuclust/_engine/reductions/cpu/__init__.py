"""The Numba code of the general reductions."""
