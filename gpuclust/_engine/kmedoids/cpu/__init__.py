"""The Numba code of k-medoids."""
