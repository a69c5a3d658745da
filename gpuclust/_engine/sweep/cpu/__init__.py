"""The Numba code of the sweep."""
