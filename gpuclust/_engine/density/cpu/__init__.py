"""The Numba code of DBSCAN, OPTICS and HDBSCAN."""
