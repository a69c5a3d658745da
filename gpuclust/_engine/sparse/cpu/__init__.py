"""The Numba code of sparse rows."""
