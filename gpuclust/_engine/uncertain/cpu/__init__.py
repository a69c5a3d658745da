"""The Numba code of uncertain objects."""
