"""The Numba code of k-means."""
