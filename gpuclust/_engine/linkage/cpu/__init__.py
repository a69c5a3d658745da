"""The Numba code of hierarchical clustering."""
